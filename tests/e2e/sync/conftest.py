# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import contextlib

import pytest

from .databases import MYSQLD, Binlog, PostgreSql
from .kafka import Topic
from .rig import Region

collect_ignore = [] if MYSQLD else ["test_mysql.py"]


@pytest.fixture(scope="package")
def shared_primary():
    with Binlog.running() as database:
        yield database


@pytest.fixture
def primary(shared_primary):
    """A server that has a binary log, with an empty table, app.users."""
    shared_primary.reset()
    return shared_primary


@pytest.fixture
def replica(shared_primary):
    """A replica of `primary`. Ask for it first, so that it sees the table being made."""
    with Binlog.running(2) as database:
        # An incident that a test has left in the last file would stop the replica.
        shared_primary.sql("FLUSH LOGS")
        database.replicate(shared_primary)
        yield database


@pytest.fixture(scope="package")
def shared_postgresql():
    with PostgreSql.running() as database:
        yield database


@pytest.fixture
def postgresql(shared_postgresql):
    """The same table in PostgreSQL, and a publication of it."""
    shared_postgresql.reset()
    return shared_postgresql


@pytest.fixture(params=["mysql"] if MYSQLD else ["mariadb", "postgresql"])
def database(request):
    return request.getfixturevalue("postgresql" if request.param == "postgresql" else "primary")


@pytest.fixture
def topic():
    with contextlib.closing(Topic()) as made:
        yield made


@pytest.fixture
def region(store_path, tmp_path, spawn):
    return Region(tmp_path, spawn, store_path.parent)
