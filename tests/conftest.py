# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Fixtures for every end-to-end suite. Whatever they start or make ends with the test."""

import contextlib
import getpass
import itertools
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
from harness import Process, Server, free_port, program  # noqa: E402


@pytest.fixture
def store_path():
    """A path on tmpfs that no file has yet."""
    with tempfile.TemporaryDirectory(prefix="memlane-test-", dir="/dev/shm") as directory:
        yield Path(directory) / "store"


@pytest.fixture
def spawn(tmp_path):
    """spawn(*command, **popen_options) starts a Process."""
    numbers = itertools.count()
    with contextlib.ExitStack() as cleanups:
        def start(*command, kind=Process, **options):
            process = kind(command, tmp_path / f"process-{next(numbers)}.log", **options)
            cleanups.callback(process.finish)
            return process
        yield start


def _server_starter(spawn, *command):
    def start(*flags, udp=False, port=None, wrapper=(), **options):
        port = port or free_port()
        server = spawn(*wrapper, *command, "-l", Server.host, "-p", port,
                       *(("-U", port) if udp else ()), *flags, kind=Server, port=port, **options)
        server.wait_until_serving()
        return server
    return start


@pytest.fixture
def start_memlane(spawn):
    """start_memlane(*flags, udp=False, port=None, wrapper=()) starts memlane-control."""
    return _server_starter(spawn, program("memlane-control"))


@pytest.fixture
def start_memcached(spawn):
    """As start_memlane, for the memcached on PATH."""
    return _server_starter(spawn, "memcached", "-u", getpass.getuser())


@pytest.fixture
def server(start_memlane):
    """memlane-control with its defaults, on TCP and UDP."""
    return start_memlane(udp=True)


@pytest.fixture
def client(server):
    return server.connect()
