# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What the daemon finds in PostgreSQL's WAL, and what becomes of its slot."""

import re
import signal

import pytest

from harness import run, wait_until

from .rig import UPDATES, USERS

pytestmark = pytest.mark.sanitized

BY_ID = "[rule r]\ntable = app.t\nkey = t:${id}\n"


def mend(database, region):
    """Runs the statements that --check-config gives, and returns what it said."""
    said = run(*region.command, "--check-config", status=2).stderr
    database.sql(*re.findall("; run: (.*)", said))
    return said


def test_log_and_scan_show_each_type_alike(postgresql, region):
    cells = {"numeric(8,3)": "-1.5", "uuid": "gen_random_uuid()", "bool": "true", "text[]": "'{a}'",
             "timestamptz": "'2024-02-29 23:59:58.01+02'", "bytea": r"'\x00ff'", "float8": "0.1",
             "jsonb": """'{"a": "é"}'""", "interval": "'1 day'", "date": "NULL", "app.mood": "'ok'"}
    postgresql.sql("CREATE TYPE app.mood AS ENUM ('ok')",
                   "ALTER ROLE memlane_sync SET DateStyle = German")
    postgresql.add_table("t", '("Id" int, tag text, v int, PRIMARY KEY (tag, "Id"), ' + ", ".join(
        f"c{number} {kind}" for number, kind in enumerate(cells)) + ")")
    postgresql.sql("ALTER TABLE app.t REPLICA IDENTITY FULL")
    rule = ("[rule r]\ntable = app.t\naction = update\nversion = v\nvalue = "
            + "|".join(f"${{c{number}:json}}" for number in range(len(cells))) + "\n")
    region.follow(postgresql.section + rule + "key = log${id}\n")
    postgresql.sql(f"INSERT INTO app.t SELECT seq, 'it''s' || seq % 2, 1, "
                   f"{', '.join(cells.values())} FROM generate_series(1, 30) seq")
    region.drain()
    region.follow(postgresql.section + rule + "key = scan${id}\nbootstrap = yes\n")
    logged, scanned = ([region.held([f"{source}{number}"]).popitem()[1] for number in range(1, 31)]
                       for source in ("log", "scan"))
    assert logged == scanned and b'"t"|"{a}"|"2024-02-29 21:59:58.01+00"' in logged[0]


def test_long_value_that_an_update_leaves_is_stored_whole(postgresql, region):
    postgresql.sql("ALTER TABLE app.users ALTER name TYPE text, ALTER name SET STORAGE EXTERNAL",
                   "INSERT INTO app.users VALUES (1, repeat('x', 50000), 1)")
    region.follow(postgresql.section + UPDATES)
    postgresql.sql("UPDATE app.users SET revision = 2")
    region.drain()
    assert region.held(["user:1"]) == {b"user:1": b"x" * 50000}


def test_key_in_the_primary_key_needs_no_full_identity_and_another_does(postgresql, region):
    postgresql.add_table("t", "(id int PRIMARY KEY, email text)")
    postgresql.sql("INSERT INTO app.t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    region.follow(postgresql.section + BY_ID)
    keys = [f"t:{number}" for number in range(1, 6)]
    region.plant(*keys, "mail:x")
    postgresql.sql("UPDATE app.t SET email = 'x' WHERE id = 1", "DELETE FROM app.t WHERE id = 2",
                   "UPDATE app.t SET id = 4 WHERE id = 3")
    assert "lost" not in region.drain() and region.survivors(*keys) == ["t:5"]
    region.configure(postgresql.section + BY_ID + "key = mail:${email}\n")
    postgresql.sql("UPDATE app.t SET email = 'y' WHERE id = 1")
    region.expect_loss("REPLICA IDENTITY FULL")
    assert not region.survivors("mail:x")


def test_check_config_mends_a_partitioned_table_and_the_publication(postgresql, region):
    postgresql.sql("DROP PUBLICATION memlane_sync",
                   "CREATE TABLE app.t (id int) PARTITION BY RANGE (id)",
                   'CREATE TABLE app."low part" PARTITION OF app.t FOR VALUES FROM (0) TO (9)')
    region.configure(postgresql.section + BY_ID)
    assert 'app."low part" REPLICA IDENTITY FULL' in mend(postgresql, region)
    postgresql.sql("ALTER PUBLICATION memlane_sync SET (publish = 'insert', "
                   "publish_via_partition_root = false)")
    assert "leaves changes out" in mend(postgresql, region)
    postgresql.sql("INSERT INTO app.t VALUES (1), (2)")
    region.drain()
    region.plant("t:1", "t:2")
    postgresql.sql("DELETE FROM app.t WHERE id = 1")
    assert "lost" not in region.drain() and region.survivors("t:1", "t:2") == ["t:2"]
    postgresql.sql('TRUNCATE app."low part"')
    region.expect_loss("app.t was truncated, rewritten")
    assert not region.survivors("t:2")


@pytest.mark.parametrize("definition, message", [
    ("VIEW app.t AS SELECT 1 AS id", "not a logged table"), ("TABLE app.u ()", "no table app.t"),
    ("UNLOGGED TABLE app.t (id int)", "not a logged table"),
    ("TABLE app.t (a int, id int GENERATED ALWAYS AS (a) STORED)", "no column 'id'"),
    ("TABLE app.t (id int); CREATE TABLE app.u () INHERITS (app.t)", "inherits"),
    ("TABLE app.t (id int PRIMARY KEY); "
     "ALTER PUBLICATION memlane_sync ADD TABLE app.t WHERE (id > 5)", "only some rows")])
def test_table_that_cannot_be_followed_is_refused(postgresql, region, definition, message):
    postgresql.sql(f"CREATE {definition}")
    region.configure(postgresql.section + BY_ID)
    assert message in region.drain(status=2)


@pytest.mark.parametrize("statements", [
    ["ALTER PUBLICATION memlane_sync DROP TABLE app.users", "DELETE FROM app.users",
     "ALTER PUBLICATION memlane_sync ADD TABLE app.users"],
    ["DROP PUBLICATION memlane_sync", "DELETE FROM app.users",
     "CREATE PUBLICATION memlane_sync FOR TABLE app.users"],
    ["DROP TABLE app.users", "CREATE TABLE app.users (id int PRIMARY KEY)",
     "ALTER PUBLICATION memlane_sync ADD TABLE app.users"]])
def test_change_that_the_publication_missed_is_a_loss(postgresql, region, statements):
    postgresql.add_users(1)
    region.follow(postgresql.section + USERS)
    region.plant("user:1")
    postgresql.sql(*statements)
    assert "lost" in region.drain() and not region.survivors("user:1")
    assert "lost" not in region.drain()


def test_messages_of_others_and_outside_transactions(postgresql, region):
    region.follow(postgresql.section)
    region.plant("a", "b", "c")
    messages = "'memlane:delete', 'a'", "'other', 'b'", "'memlane:delet', 'c'"
    postgresql.sql("BEGIN", *(f"SELECT pg_logical_emit_message(false, {each})"
                              for each in messages),
                   "ROLLBACK", "CHECKPOINT")
    assert "expected delete" in region.drain()
    assert region.survivors("a", "b", "c") == ["b", "c"]


def write_wal(database, megabytes):
    database.sql("SELECT pg_logical_emit_message(true, 'other', repeat('x', 1 << 20)) "
                 f"FROM generate_series(1, {megabytes})")


def test_slot_follows_the_saved_position_and_shows_what_it_holds(postgresql, region):
    region.follow(postgresql.section + "messages = no\n" + USERS)
    region.servers[0].kill()
    daemon = region.start()
    postgresql.add_users(1)
    write_wal(postgresql, 4)
    region.wait_for_metric("retained_wal_bytes", 4 << 20)
    region.revive(0)
    (end,), = postgresql.sql("SELECT pg_current_wal_lsn()")
    daemon.wait_for(lambda: postgresql.sql("SELECT 1 FROM pg_replication_slots WHERE "
                                           f"confirmed_flush_lsn >= '{end}'"), "the slot to move")


def test_slot_without_a_limit_is_refused(postgresql, region):
    region.configure(postgresql.section)
    with postgresql.setting("max_slot_wal_keep_size", -1):
        assert "run: ALTER SYSTEM SET max_slot_wal_keep_size" in region.drain(status=2)
    assert not postgresql.sql("SELECT 1 FROM pg_replication_slots")


@pytest.mark.parametrize("fate", ["dropped", "invalidated"])
def test_slot_that_is_gone_is_a_loss_and_is_made_again(postgresql, region, fate):
    region.follow(postgresql.section + "messages = no\n" + USERS)
    region.plant("user:1", "bystander")
    postgresql.add_users(1)
    if fate == "dropped":
        postgresql.drop_slots()
    else:
        with postgresql.setting("max_slot_wal_keep_size", "'1MB'"):
            write_wal(postgresql, 4)
            wait_until(lambda: postgresql.sql("CHECKPOINT", "SELECT 1 FROM pg_replication_slots "
                                              "WHERE wal_status = 'lost'"))
    region.expect_loss("the slot memlane_sync no longer has")
    assert region.survivors("user:1", "bystander") == ["bystander"]
    region.plant("user:1", "user:2")
    postgresql.sql("DELETE FROM app.users")
    region.drain()
    assert region.survivors("user:1", "user:2") == ["user:2"]


def test_wal_of_another_server_is_a_loss(postgresql, region):
    region.follow(postgresql.section + USERS)
    region.plant("user:1")
    system_id = region.position()["mark"].split()[0]
    region.position_path.write_text(region.position_path.read_text().replace(system_id, "1"))
    region.expect_loss("promoted, restored or replaced")
    assert not region.survivors("user:1")


def test_server_shuts_down_while_a_cache_is_down(postgresql, region):
    """It waits for each reader to confirm all that it was sent, which the daemon cannot."""
    region.follow(postgresql.section + USERS)
    region.plant("user:1")
    daemon = region.start()
    postgresql.sql("INSERT INTO app.users VALUES (2, 'b', 1)")
    region.wait_for_metric("changes_total", 1)
    region.servers[0].kill()
    postgresql.add_users(1)
    region.wait_for_metric("changes_total", 2)
    assert postgresql.process.stop(signal.SIGINT) == 0
    postgresql.start()
    region.revive(0)
    daemon.wait_for(lambda: not region.survivors("user:1"), "the delete")


def test_wrong_password_is_named_and_not_quoted(postgresql, region):
    region.configure(postgresql.section)
    (region.directory / "password").write_text("s3cret, but wrong")
    log = region.drain(status=2)
    assert "password authentication failed" in log and "s3cret" not in log
    region.configure(postgresql.section + "tls-ca = authority.pem\n")
    assert "SSL was required" in region.drain(status=None)


@pytest.mark.parametrize("has_spare_slot", [True, False])
def test_backlog_is_read_in_bulk_if_a_slot_is_free_and_then_streamed(postgresql, region,
                                                                     has_spare_slot):
    region.follow(postgresql.section + UPDATES)
    if not has_spare_slot:
        postgresql.sql("SELECT pg_create_physical_replication_slot('other' || number) FROM "
                       "generate_series(2, current_setting('max_replication_slots')::int) number")
    postgresql.add_users(2000)
    write_wal(postgresql, 5)
    postgresql.sql("DELETE FROM app.users WHERE id > 1000")
    logged = len(postgresql.process.log)
    with postgresql.setting("log_statement", "'all'"):
        daemon = region.start()
        postgresql.sql("UPDATE app.users SET name = 'new', revision = 2 WHERE id = 1")
        daemon.wait_for(lambda: region.differences(postgresql, 2000) == ([], 1000), "all changes")
    assert ("get_binary_changes" in postgresql.process.log[logged:]) == has_spare_slot
    region.wait_for_metric("changes_total", 3001)
    assert region.metrics()["changes_total"] == 3001 and "lost" not in daemon.log
    wait_until(lambda: not postgresql.sql("SELECT FROM pg_replication_slots WHERE temporary"))


def test_backlog_that_cannot_be_read_in_bulk_is_streamed(postgresql, region):
    region.follow(postgresql.section + USERS)
    region.plant("user:1", "bystander")
    postgresql.add_users(1)
    write_wal(postgresql, 5)
    with postgresql.setting("temp_file_limit", 1):
        assert "lost" not in region.drain()
    assert "exceeds temp_file_limit" in postgresql.process.log
    assert region.survivors("user:1", "bystander") == ["bystander"]


def test_value_from_before_a_rewrite_does_not_outlive_its_flush(postgresql, region):
    """The check finds the rewrite while the reader, which may not connect, is still before it."""
    postgresql.add_users(1)
    region.follow(postgresql.section + UPDATES)
    postgresql.sql("UPDATE app.users SET name = 'ada', revision = 2", postgresql.convert_names,
                   "ALTER ROLE memlane_sync NOREPLICATION")
    try:
        daemon = region.spawn(*region.command, "--metrics", region.metrics_port)
        daemon.wait_for_log("rewritten")
        region.wait_for_metric(f'prefix_flushes_total{{server="{region.servers[0].endpoint}"}}', 1)
    finally:
        postgresql.sql("ALTER ROLE memlane_sync REPLICATION")
    region.wait_for_metric("changes_total", 1)
    daemon.wait_for(lambda: region.position()["tables"]["rule users"] > 1, "the last flush")
    assert not region.survivors("user:1")


def test_long_transaction_reports_its_truncate_once(postgresql, region):
    region.follow(postgresql.section + USERS)
    postgresql.sql("BEGIN", "TRUNCATE app.users",
                   "INSERT INTO app.users SELECT generate_series(1, 100000)", "COMMIT")
    assert len(re.findall("was truncated$", region.drain(), re.MULTILINE)) == 1


def test_dead_server_is_given_up_before_the_slot_is(postgresql, region):
    region.lay_out(clusters=2)
    region.follow(postgresql.section + USERS)
    region.plant("bystander")
    region.servers[1].kill()
    daemon = region.start()
    with postgresql.setting("max_slot_wal_keep_size", "'16MB'"):
        postgresql.add_users(1)
        write_wal(postgresql, 10)
        daemon.wait_for_log("that server will be flushed.*near max_slot_wal_keep_size")
        daemon.wait_for(lambda: postgresql.sql("CHECKPOINT", "SELECT FROM pg_replication_slots "
                                               "WHERE safe_wal_size > 12e6"), "the slot to move")
    assert region.survivors("bystander") and region.position()["servers"][1]["owes_flush"]


def test_second_daemon_is_refused_the_slot(postgresql, region):
    region.follow(postgresql.section + USERS)
    region.start()
    wait_until(lambda: postgresql.sql("SELECT FROM pg_replication_slots WHERE active"))
    assert "its own slot" in region.drain("--position", region.directory / "other", status=2)
