# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What holds for MariaDB, MySQL and PostgreSQL alike."""

import re

import pytest

from harness import program, run, wait_until

from .application import Application
from .databases import query
from .rig import UPDATES, USERS, running

ORDERS = "[rule orders]\ntable = app.orders\nkey = order:${id}\n"


@pytest.mark.sanitized
def test_rows_give_their_old_and_new_keys(database, region):
    database.add_users(4)
    region.follow(database.section + USERS + "key = by:${name}\n")
    keys = ["by:name1", "by:name2", "by:name3", "by:%25%20x", *(f"user:{n}" for n in range(1, 6))]
    region.plant(*keys)
    database.sql("UPDATE app.users SET name = '% x' WHERE id = 1",
                 "DELETE FROM app.users WHERE id = 2", "UPDATE app.users SET id = 5 WHERE id = 4",
                 "BEGIN", "DELETE FROM app.users WHERE id = 3", "ROLLBACK")
    assert "lost" not in region.drain()
    assert region.survivors(*keys) == ["by:name3", "user:3"]


@pytest.mark.sanitized
def test_values_follow_a_scan_and_then_the_log(database, region):
    database.add_users(1200)
    region.follow(database.section + UPDATES + "bootstrap = yes\n")
    assert region.differences(database, 1200) == ([], 1200)
    database.sql("UPDATE app.users SET name = 'new', revision = 2 WHERE id < 600",
                 "DELETE FROM app.users WHERE id > 1000")
    assert "scan finished" not in region.drain()
    assert region.differences(database, 1200) == ([], 1000)


@pytest.mark.sanitized
def test_statement_names_keys_of_its_own(database, region):
    database.add_users(1)
    region.follow(database.section)
    region.plant("a", "b", "undone")
    database.sql(database.naming("UPDATE app.users SET name = 'x'", "a\tb"), "BEGIN",
                 database.naming("UPDATE app.users SET name = 'y'", "undone"), "ROLLBACK")
    region.drain()
    assert region.survivors("a", "b", "undone") == ["undone"]


@pytest.mark.sanitized
def test_truncate_flushes_its_own_keys_and_stops_nothing(database, region):
    database.add_table("orders")
    database.add_users(1)
    region.follow(database.section + USERS + ORDERS)
    keys = ["order:1", "order:2", "session:1", "user:1", "user:2"]
    region.plant(*keys)
    daemon = region.start()
    database.sql("TRUNCATE app.users", "INSERT INTO app.orders VALUES (1)")
    daemon.wait_for(lambda: region.survivors(*keys) == ["order:2", "session:1"], "the flush")
    assert "the keys user:* will be flushed" in daemon.log and region.metrics()["losses_total"] > 0


@pytest.mark.sanitized
def test_values_that_alter_table_converts_are_a_loss(database, region):
    database.add_users(1)
    region.follow(database.section + USERS)
    region.plant("user:1", "bystander")
    database.sql("ALTER TABLE app.users ADD note TEXT", "CREATE INDEX i ON app.users (revision)")
    assert "lost" not in region.drain()
    database.sql(database.convert_names)
    region.expect_loss("app.users")
    assert region.survivors("user:1", "bystander") == ["bystander"]


def test_second_delete_removes_what_an_old_snapshot_loaded(database, region):
    """The daemon is killed in between, so the position file must have kept the second delete."""
    database.add_users(1)
    region.follow(database.section + USERS)
    defaults = run(program("memlane-sync"), "--config", region.directory / "sync.conf",
                   "--check-config").stdout
    assert "second delete 10 s, on loss flush" in defaults
    daemon = region.start("--second-delete", 3600)
    with Application(region, database) as application:
        def load_old_row(old, new):
            assert application.read(1) == old
            query(application.local, database.begin_snapshot)
            database.sql(f"UPDATE app.users SET name = '{new}'")
            wait_until(lambda: not region.survivors("user:1"), "the first delete")
            assert application.read(1) == old
            query(application.local, "COMMIT")

        load_old_row(b"name1", "second")
        assert application.read(1) == b"name1" and daemon.stop() == 0
        region.start("--second-delete", 2)
        wait_until(lambda: application.read(1) == b"second", "the change to be read again")
        region.wait_for_metric(f'delivered_total{{server="{region.servers[0].endpoint}"}}', 2)
        load_old_row(b"second", "third")
        wait_until(lambda: application.read(1) == b"third", "the second delete")


def test_delete_waits_until_the_commit_is_visible(database, region):
    database.add_users(1)
    region.follow(database.section + USERS)
    daemon = region.start()
    with Application(region, database) as application:
        with database.slow_commits(), \
                running(lambda _: database.sql("UPDATE app.users SET name = 'new'")):
            while database.users()[b"user:1"] != b"new":
                application.read(1)
        wait_until(lambda: application.read(1) == b"new", "the delete")
    assert "lost" not in daemon.log


@pytest.mark.sanitized
def test_daemon_waits_for_a_database_that_is_away(database, region):
    region.follow(database.section + USERS)
    region.plant("user:1", "bystander")
    database.crash()
    try:
        daemon = region.spawn(*region.command, "--metrics", region.metrics_port)
        daemon.wait_for_log("trying again")
        assert region.metrics()["source_up"] == 0
    finally:
        database.start()
    database.add_users(1)
    daemon.wait_for(lambda: region.survivors("user:1", "bystander") == ["bystander"], "the delete")


@pytest.mark.sanitized
def test_check_config_gives_the_statements_that_mend_an_account(database, region):
    database.add_account("newcomer")
    region.configure(database.section + "user = newcomer\n" + UPDATES + "bootstrap = yes\n")
    statements = re.findall("; run: (.*)", run(*region.command, "--check-config", status=2).stderr)
    assert len(statements) >= 3 and "mend what is named" in region.drain(status=2)
    database.sql(*statements)
    assert "is ready" in run(*region.command, "--check-config").stdout
    database.add_users(1)
    region.drain()
    assert region.held(["user:1"]) == {b"user:1": b"name1"}
