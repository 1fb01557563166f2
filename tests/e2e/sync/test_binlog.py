# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What the daemon finds in MariaDB's log, and what it refuses."""

import re
import signal

import pymysql
import pytest

from harness import wait_until

from .databases import PASSWORD
from .rig import UPDATES, USERS


@pytest.mark.parametrize("log_format", ["ROW", "STATEMENT"])
@pytest.mark.sanitized
def test_comments(primary, region, log_format):
    primary.add_users(1)
    region.follow(primary.section)
    spared = ["dashes", "double", "escaped", "hash", "rolled", "saved", "single"]
    deleted = ["a", "b", "c", "d", "plain"]
    region.plant(*spared, *deleted)
    rename = "UPDATE app.users SET name ="
    primary.sql(
        f"SET binlog_format = {log_format}",
        f"/*memlane:delete a\n\tb*/ {rename} 'it''s' /* MEMLANE: delete c */",
        f"{rename} '/* memlane:delete single */'", f'{rename} "/* memlane:delete double */"',
        rf"{rename} '\' /* memlane:delete escaped */ \''",
        f"{rename} -- /* memlane:delete dashes */\n # /* memlane:delete hash */\n 'x'",
        "BEGIN", f"{rename} 'r' /* memlane:delete rolled */", "ROLLBACK",
        "BEGIN", f"{rename} 'd' /* memlane:delete d */", "SAVEPOINT s",
        f"{rename} 's' /* memlane:delete saved */", "ROLLBACK TO s", "COMMIT",
        "SET sql_mode = 'NO_BACKSLASH_ESCAPES'", rf"{rename} 'x\' /* memlane:delete plain */")
    region.drain()
    assert region.survivors(*spared, *deleted) == spared


@pytest.mark.sanitized
def test_changed_key_column_gives_old_and_new_key(primary, region):
    primary.sql("CREATE TABLE app.pairs (a INT PRIMARY KEY, b INT)",
                "INSERT INTO app.pairs VALUES (1, 10), (2, 20), (3, NULL)")
    region.follow(primary.section + "[rule r]\ntable = app.pairs\nkey = a${a}\nkey = b${B}\n")
    keys = ["a1", "a2", "a3", "b", "b10", "b11", "b20"]
    region.plant(*keys)
    primary.sql("UPDATE app.pairs SET b = 11 WHERE a = 1", "FLUSH LOGS",
                "ALTER TABLE app.pairs ADD c TEXT FIRST", "DELETE FROM app.pairs WHERE a = 3")
    region.drain()
    assert region.survivors(*keys) == ["a2", "b", "b20"]


COLUMNS = {
    "YEAR": "2024, 0, 1901", "FLOAT": None, "TINYINT": "-128, 127, 0", "BIT(11)": None,
    "TINYINT UNSIGNED": "255, 0, NULL", "MEDIUMINT": "-8388608, 8388607, -1", "TIME(3)": None,
    "BIGINT UNSIGNED": "18446744073709551615, 1, 0", "BIGINT": "-9223372036854775808, -1, 7",
    "DECIMAL(30,11)": "-1234567890123456789.00000000001, 0, 0.5", "DECIMAL(4)": "-1, 9999, 10",
    "POINT": None, "CHAR(100) CHARSET utf8mb4": "'é ', '', 'a b'", "SET('a', 'b')": None,
    "TEXT COMPRESSED": None, "BINARY(4)": "X'0100', X'', X'ffffffff'", "UUID": None,
    "VARCHAR(300) CHARSET latin1": "'é', '', REPEAT('x', 300)", "LONGBLOB": "X'000d0a', '', NULL",
    "ENUM('x', 'yy')": "'yy', 'x', NULL", "DATE": "'2024-02-29', '0000-00-00', '9999-12-31'",
    "DATETIME(3)": "'2024-02-29 23:59:58.012', '1000-01-01', NULL",
    "TIMESTAMP(6) NULL": "'2038-01-01 01:02:03.000004', 0, NULL", "SMALLINT UNSIGNED": "65535,1,2",
}


@pytest.mark.parametrize("compress", [0, 1])
@pytest.mark.sanitized
def test_log_and_scan_show_each_type_alike(primary, region, compress):
    """The scan's values are SELECT's, so the server itself is the reference."""
    definitions = ", ".join(f"c{number} {kind}" for number, kind in enumerate(COLUMNS))
    used = {f"c{number}": values for number, values in enumerate(COLUMNS.values()) if values}
    primary.sql(f"CREATE TABLE app.t (id INT, {definitions}, tag VARCHAR(9) DEFAULT 'É''', "
                "v INT DEFAULT 1, PRIMARY KEY (tag, id))")
    rule = ("[rule r]\ntable = app.t\naction = update\nversion = v\nvalue = "
            + "|".join(f"${{{name}:json}}" for name in used) + "\n")
    region.follow(primary.section + rule + "key = log${id}\n")
    cells = [values.replace("'x', 300", "'x'; 300").split(",") for values in used.values()]
    with primary.setting("log_bin_compress", compress):
        for number, row in enumerate(zip(*cells)):
            primary.sql(f"INSERT INTO app.t (id, {', '.join(used)}, c1, c3, c6, c11, c13, c14, "
                        f"c16) VALUES ({number}, {', '.join(row).replace(';', ',')}, 1.5, 7, "
                        "'1:2:3', POINT(1, 2), 'b', REPEAT('z', 500), UUID())")
    region.drain()
    region.follow(primary.section + rule + "key = scan${id}\nbootstrap = on\nbootstrap-rate = 10\n")
    logged, scanned = ([region.held([f"{source}{number}"]).popitem()[1] for number in range(3)]
                       for source in ("log", "scan"))
    assert logged == scanned
    assert logged[0].startswith(b'"2024"|"-128"|"255"|"-8388608"|"18446744073709551615"|')


@pytest.mark.sanitized
def test_column_cannot_inject_a_command(primary, region):
    region.follow(primary.section + "[rule a]\ntable = app.users\nkey = a:${name}\n"
                  "[rule b]\ntable = app.users\nkey = b:${name}\nescape = none\n")
    keys = ["a:5%25%0D%0Aflush_all%20", "b:5%", "bystander"]
    region.plant(*keys)
    primary.sql(r"INSERT INTO app.users VALUES (1, '5%\r\nflush_all ', 1)",
                "INSERT INTO app.users VALUES (2, REPEAT('k', 249), 1)")
    assert "left out the key 'b:5%\\x0d\\x0aflush_all '" in region.drain()
    assert region.survivors(*keys) == ["b:5%", "bystander"]


@pytest.mark.sanitized
def test_only_committed_work_is_stored(primary, region):
    primary.sql("CREATE TABLE app.plain (a INT) ENGINE = MyISAM")
    region.follow(primary.section + UPDATES)
    for number in 1, 2:
        primary.sql(f"XA START 'x{number}'", f"INSERT INTO app.users VALUES ({number}, 'xa', 1)",
                    f"XA END 'x{number}'", f"XA PREPARE 'x{number}'")
    primary.sql("BEGIN", "INSERT INTO app.users VALUES (5, 'kept', 1)", "SAVEPOINT s",
                "INSERT INTO app.users VALUES (3, 'undone', 1)", "INSERT INTO app.plain VALUES (1)",
                "ROLLBACK TO s", "COMMIT", "INSERT INTO app.users VALUES (4, 'plain', 1)")
    keys = [f"user:{number}" for number in range(1, 5)]
    try:
        daemon = region.start()
        daemon.wait_for(lambda: region.held(keys), "the plain commit")
        daemon.stop()
        assert region.held(keys) == {b"user:4": b"plain"}
    finally:
        primary.sql("XA COMMIT 'x1'", "XA ROLLBACK 'x2'")
    region.drain()
    assert region.held(keys) == {b"user:1": b"xa", b"user:4": b"plain"}


def test_first_changes_of_a_large_transaction_become_deletes(primary, region):
    """The daemon queues them before it has read whether the transaction logs a rollback."""
    primary.sql("ALTER TABLE app.users MODIFY name LONGTEXT")
    region.follow(primary.section + UPDATES)
    region.plant("user:1")
    primary.sql("BEGIN", "INSERT INTO app.users VALUES (1, 'first', 1)",
                "INSERT INTO app.users SELECT seq, REPEAT('x', 1 << 20), 1 FROM app.seq_2_to_65",
                "INSERT INTO app.users VALUES (66, 'last', 1)", "COMMIT")
    region.drain()
    assert region.held(["user:1", "user:66"]) == {b"user:66": b"last"}


@pytest.mark.sanitized
def test_update_that_cannot_be_stored_becomes_a_delete(primary, region):
    primary.sql("ALTER TABLE app.users MODIFY name LONGTEXT")
    region.follow(primary.section + UPDATES)
    primary.sql("INSERT INTO app.users VALUES (1, 'a', 5), (2, 'b', 5), (3, 'c', 5)",
                "UPDATE app.users SET name = 'fell', revision = 4 WHERE id = 1",
                "UPDATE app.users SET name = REPEAT('x', 2000000), revision = 6 WHERE id = 2",
                "UPDATE app.users SET name = 'rose', revision = 6 WHERE id = 3")
    log = region.drain()
    assert "fell" in log and "will not store 'user:2'" in log
    assert region.held(["user:1", "user:2", "user:3"]) == {b"user:3": b"rose"}


@pytest.mark.parametrize("statements", [
    ["USE app", "RENAME TABLE `users` TO gone, gone TO users"],
    ["SET binlog_format = STATEMENT", "UPDATE app.users SET name = 'x'"],
    ["SET binlog_format = STATEMENT", "ANALYZE FORMAT = JSON UPDATE app.users SET name = 'x'"],
    ["CREATE VIEW app.v AS SELECT * FROM app.users", "SET binlog_format = STATEMENT",
     "UPDATE app.v SET name = 'x'"],
    ["CREATE FUNCTION app.f() RETURNS INT DETERMINISTIC BEGIN UPDATE users SET name = 'x'; "
     "RETURN 1; END", "SET binlog_format = STATEMENT", "DO app.f()"],
    ["ALTER ONLINE IGNORE TABLE app.users ADD UNIQUE (revision), LOCK = SHARED"],
    ["SET binlog_row_image = MINIMAL", "UPDATE app.users SET name = 'x'"]])
def test_hidden_change_flushes_the_rules_prefix(primary, region, statements):
    primary.add_users(1)
    region.follow(primary.section + USERS + "key = name:${name}\n")
    region.plant("user:1", "name:name1", "bystander")
    primary.sql(*statements)
    region.expect_loss("app.users")
    assert region.survivors("user:1", "name:name1", "bystander") == ["bystander"]


@pytest.mark.sanitized
def test_routines_and_prepared_statements_name_keys_in_the_statement_that_writes(primary, region):
    """The log has only that statement, and not the CALL or EXECUTE that ran it."""
    primary.add_users(1)
    primary.sql("CREATE TABLE app.stale (name VARBINARY(250))",
                "CREATE PROCEDURE app.p() UPDATE users SET name = 'p' /* memlane:delete body */ "
                "WHERE id = 1")
    region.follow(primary.section + "[rule r]\ntable = app.stale\nkey = ${name}\nescape = none\n")
    region.plant("body", "call", "prepared", "listed")
    primary.sql("CALL app.p() /* memlane:delete call */",
                "PREPARE s FROM 'UPDATE app.users SET name = 1 /* memlane:delete prepared */'",
                "EXECUTE s", "BEGIN", "INSERT INTO app.stale VALUES ('listed')",
                "DELETE FROM app.stale WHERE name = 'listed'", "COMMIT")
    region.drain()
    assert region.survivors("body", "call", "prepared", "listed") == ["call"]


@pytest.mark.sanitized
def test_harmless_statements_are_no_loss(primary, region):
    region.follow(primary.section + USERS)
    primary.sql("USE app", "CREATE INDEX i ON users (name)", "DROP INDEX i ON users",
                "CREATE TABLE other LIKE users", "TRUNCATE other", "ANALYZE TABLE users",
                "TRUNCATE users /* memlane:harmless */", "SET binlog_format = STATEMENT",
                "CREATE DATABASE tools", "CREATE TABLE tools.sums SELECT * FROM users",
                "INSERT INTO tools.sums SELECT * FROM users", "DROP DATABASE tools",
                "ALTER TABLE users ADD note TEXT")
    assert "lost" not in region.drain()


@pytest.mark.parametrize("name, value", [
    ("binlog_format", "MIXED"), ("binlog_row_image", "MINIMAL"),
    ("binlog_row_metadata", "MINIMAL"), ("binlog_annotate_row_events", "OFF")])
def test_setting_that_hides_changes_is_refused(primary, region, name, value):
    region.configure(primary.section + USERS)
    with primary.setting(name, value):
        assert f"run: SET GLOBAL {name}=" in region.drain(status=2)


@pytest.mark.parametrize("definition, message", [
    ("TABLE app.t (id INT, FOREIGN KEY (id) REFERENCES app.users (id) ON DELETE CASCADE)",
     "allow-cascades"),
    ("TABLE app.t (id FLOAT)", "no column 'id'"), ("TABLE app.u (id INT)", "doesn't exist"),
    ("VIEW app.t AS SELECT id FROM app.users", "is a view")])
@pytest.mark.sanitized
def test_table_that_cannot_be_followed_is_refused(primary, region, definition, message):
    primary.sql(f"CREATE {definition}")
    region.configure(primary.section + USERS.replace("app.users", "app.t"))
    assert message in region.drain(status=2)


def test_table_with_old_fractions_of_a_second_is_refused(primary, region):
    region.configure(primary.section + USERS)
    with primary.setting("mysql56_temporal_format", 0):
        primary.sql("ALTER TABLE app.users ADD whole DATETIME")
        region.drain()
        primary.sql("ALTER TABLE app.users ADD fine DATETIME(2)")
    assert re.search("lost.*ALTER TABLE `app`.`users` FORCE", region.drain())
    primary.sql("ALTER TABLE app.users FORCE")
    region.expect_loss("hidden from the log until now")


@pytest.mark.parametrize("keeps_gtids", [False, True])
def test_reset_under_a_running_daemon_is_noticed(primary, region, keeps_gtids):
    region.follow(primary.section + USERS)
    region.plant("user:1", "user:2")
    daemon = region.start()
    primary.add_users(1)
    daemon.wait_for(lambda: not region.survivors("user:1"), "the first delete")
    state = primary.sql("SELECT @@gtid_binlog_state")[0][0]
    primary.sql("RESET MASTER",
                f"SET GLOBAL gtid_binlog_state = '{state}'" if keeps_gtids else "DO 0")
    primary.sql("INSERT INTO app.users VALUES (2, 'b', 1)")
    daemon.wait_for(lambda: not region.survivors("user:2"), "the second delete")


@pytest.mark.sanitized
def test_reset_between_the_read_of_a_commit_and_its_delivery(primary, region):
    primary.sql("FLUSH LOGS")
    region.follow(primary.section + USERS)
    region.plant("user:1", "user:2")
    daemon = region.start("--on-loss", "stop")
    primary.add_users(1)
    daemon.wait_for(lambda: not region.survivors("user:1"), "the first delete")
    daemon.send_signal(signal.SIGSTOP)
    primary.sql("INSERT INTO app.users VALUES (2, 'b', 1)")
    wait_until(lambda: all("has sent all" in state for state, in primary.sql(
        "SELECT state FROM information_schema.processlist WHERE command = 'Binlog Dump'")))
    primary.sql("RESET MASTER")
    daemon.send_signal(signal.SIGCONT)
    assert daemon.wait() == 3 and "was reset" in daemon.log


@pytest.mark.sanitized
def test_damaged_event_stops_or_flushes(primary, region):
    region.follow(primary.section + USERS)
    region.plant("user:1")
    primary.sql("INSERT INTO app.users VALUES (1, 'intact', 1)")
    with open(primary.directory / "data" / primary.sql("SHOW MASTER STATUS")[0][0], "r+b") as log:
        log.seek(log.read().rindex(b"intact"))
        log.write(b"broken")
    region.expect_loss("checksum")
    assert not region.survivors("user:1")


@pytest.mark.parametrize("rotates", [False, True])
@pytest.mark.sanitized
def test_incident_is_a_loss(primary, region, rotates):
    """A table without transactions keeps the rows that did not fit in the log's cache."""
    primary.sql("ALTER TABLE app.users ENGINE = MyISAM")
    region.follow(primary.section + USERS)
    region.plant("bystander")
    with primary.setting("binlog_stmt_cache_size", 4096), \
            primary.setting("max_binlog_stmt_cache_size", 4096), \
            pytest.raises(pymysql.MySQLError, match="max_binlog_stmt_cache_size"):
        primary.add_users(2000)
    primary.sql("FLUSH LOGS" if rotates else "DELETE FROM app.users WHERE id = 1")
    region.expect_loss("failed to log")
    assert not region.survivors("bystander")


@pytest.mark.sanitized
def test_password_stays_out_of_the_log(primary, region):
    region.configure(primary.section + f"password = {PASSWORD}\n")
    assert "s3cret" not in region.drain(status=2)
    region.configure(primary.section)
    assert "s3cret" not in region.drain(f"--password={PASSWORD}", status=2)
    (region.directory / "password").write_text("s3cret, but wrong")
    log = region.drain(status=2)
    assert "Access denied" in log and "s3cret" not in log


def test_start_up_setting_that_hides_changes_is_refused(replica, primary, region):
    def refusal(*flags, rule=""):
        replica.crash()
        replica.start(*flags)
        region.configure(replica.section + rule)
        return region.drain("--check-config", status=2)
    replica.catch_up_with(primary)
    assert "binlog_ignore_db hides changes" in refusal("--binlog-ignore-db=app")
    assert "as SHOW TABLES does" in refusal(
        "--lower-case-table-names=1", rule="[rule r]\ntable = app.Users\nkey = count\n")
    assert "needs log_slave_updates=ON" in refusal("--skip-log-slave-updates")
    replica.stop_replicating()
    region.drain()
    assert "needs log_slave_updates=ON" in refusal("--skip-log-slave-updates", "--wsrep-on=1")


@pytest.mark.sanitized
def test_tls_is_not_given_up_for_a_server_without_it(primary, region):
    region.configure(primary.section + "tls-ca = authority.pem\n")
    assert "SSL is required" in region.drain(status=1)


def test_server_of_the_other_kind_is_named(primary, region):
    region.configure(primary.section.replace("mariadb", "mysql"))
    assert "under [mariadb]" in region.drain(status=2)
