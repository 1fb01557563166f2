# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What only MySQL's log has. tools/check-mysql runs these."""

import re

from harness import run

from .rig import UPDATES, USERS

UUID = "0102f304-0506-0708-090a-0b0c0d0e0fff"


def test_compressed_transactions_give_rows_and_comments(primary, region):
    region.follow(primary.section + UPDATES)
    region.plant("page")
    with primary.setting("binlog_transaction_compression", 1):
        primary.add_users(20000)
        primary.sql("UPDATE app.users SET name = 'new', revision = 2 WHERE id < 50 "
                    "/* memlane:delete page */")
    last_file = primary.sql("SHOW BINARY LOGS")[-1][0]
    assert "Transaction_payload" in {row[2] for row in primary.sql(
        f"SHOW BINLOG EVENTS IN '{last_file}'")}
    assert "lost" not in region.drain() + region.drain()
    assert region.differences(primary, 20000) == ([], 20000) and not region.survivors("page")


def test_gtids_with_gaps_and_tags_are_each_delivered_once(primary, region):
    region.follow(primary.section + USERS)
    names = ["7", "5", "300", "6", *([] if primary.is_8_0 else ["night_job:2", "a:1", "a:70000"])]
    keys = [f"user:{number}" for number in range(len(names))]
    for number, name in enumerate(names):
        region.plant(*keys)
        primary.sql(f"SET gtid_next = '{UUID}:{name}'",
                    f"INSERT INTO app.users VALUES ({number}, 'a', 1)")
        assert "lost" not in region.drain()
        assert set(keys) - set(region.survivors(*keys)) == {keys[number]}
    assert f"{UUID}:5-7,{UUID}:300-300" in region.position()["resume"]


def test_log_and_scan_show_each_type_alike_beside_json_and_geometry(primary, region):
    primary.sql("CREATE TABLE app.t (id INT PRIMARY KEY, j JSON, y YEAR, p POINT, f FLOAT, "
                "b BINARY(3), c CHAR(3), u BIGINT UNSIGNED, s TINYINT, d DECIMAL(9,2), "
                "e ENUM('x', 'yy'), t TIMESTAMP(3), v INT)")
    rule = ("[rule r]\ntable = app.t\naction = update\nversion = v\n"
            "value = ${y}|${b:json}|${c}|${u}|${s}|${d}|${e}|${t}\n")
    region.follow(primary.section + rule + "key = log${id}\n")
    primary.sql("INSERT INTO app.t VALUES (1, JSON_OBJECT('a', 1, 'b', REPEAT('x', 500)), 2024, "
                "POINT(1, 2), 1.5, 'a', 'é', 18446744073709551615, -1, -0.5, 'yy', NOW(3), 1)",
                "SET binlog_row_value_options = PARTIAL_JSON",
                "UPDATE app.t SET j = JSON_SET(j, '$.a', 2), s = -2, v = 2")
    assert "lost" not in region.drain()
    region.follow(primary.section + rule + "key = scan${id}\nbootstrap = yes\n")
    logged, scanned = (region.held([key]).popitem()[1] for key in ("log1", "scan1"))
    assert logged == scanned and b"|18446744073709551615|-2|-0.50|yy|" in logged


def test_only_committed_xa_transactions_are_stored(primary, region):
    region.follow(primary.section + UPDATES)
    for number, ending in enumerate(["XA PREPARE 'x'; XA COMMIT 'x'", "XA COMMIT 'x' ONE PHASE",
                                     "XA PREPARE 'x'; XA ROLLBACK 'x'"]):
        primary.sql("XA START 'x'", f"INSERT INTO app.users VALUES ({number}, 'xa', 1)",
                    "XA END 'x'", *ending.split("; "))
    primary.sql("CREATE TABLE app.copy SELECT * FROM app.users")
    assert "lost" not in region.drain()
    assert region.survivors("user:0", "user:1", "user:2") == ["user:0", "user:1"]


def test_restored_dump_that_the_log_lacks_is_a_loss(primary, region):
    region.follow(primary.section + USERS)
    region.plant("user:1")
    daemon = region.start()
    primary.sql(f"SET GLOBAL gtid_purged = '+{UUID[:-1]}0:1-9'")
    daemon.wait_for(lambda: not region.survivors("user:1"), "the flush")


def test_check_config_mends_a_server_with_its_defaults(primary, region):
    region.configure(primary.section + USERS)
    primary.sql(*(f"SET GLOBAL gtid_mode = {mode}"
                  for mode in ("ON_PERMISSIVE", "OFF_PERMISSIVE", "OFF")),
                "SET GLOBAL binlog_row_metadata = MINIMAL, binlog_rows_query_log_events = OFF")
    lines = re.findall("; run: (.*)", run(*region.command, "--check-config", status=2).stderr)
    primary.sql(*"; ".join(lines).split("; "))
    assert len(lines) == 3 and "is ready" in run(*region.command, "--check-config").stdout


def test_server_of_the_other_kind_is_named(primary, region):
    region.configure(primary.section.replace("mysql", "mariadb"))
    assert "under [mysql]" in region.drain(status=2)
