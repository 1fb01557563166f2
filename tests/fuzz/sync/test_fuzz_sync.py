# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The fuzzers of memlane-sync's parsers."""

import struct
from pathlib import Path

from e2e.sync.kafka import debezium
from harness.fuzzing import run_fuzzer

LOGS = Path(__file__).resolve().parents[2] / "unit/sync/logs"
GTID_EVENTS = 33, 42, 162
STATEMENTS = [
    b"/*memlane:delete a\n b*/ UPDATE `app`.users SET a = 'it''s \\'', b = \"c\" -- d\n # e",
    b"SET STATEMENT a = 1 FOR ANALYZE INSERT IGNORE INTO users /*!50100 VALUES */ /*M! (1) */",
    b"ALTER ONLINE TABLE users RENAME COLUMN a TO b, DROP PARTITION p /* memlane:harmless */",
    b"CREATE OR REPLACE TABLE users", b"DROP DATABASE IF EXISTS app", b"RENAME USER a TO b",
]


def transactions(log):
    """Each of a recorded log's transactions, as binlog_fuzz takes it."""
    groups, offset = [[]], 4
    while offset < len(log):
        length = int.from_bytes(log[offset + 9:offset + 13], "little")
        if log[offset + 4] in GTID_EVENTS:
            groups.append([])
        groups[-1].append(log[offset:offset + length - 4])
        offset += length
    return [b"<event>".join(group) for group in groups]


def test_binlog_fuzzer_finds_nothing(store_path):
    seeds = [seed for path in sorted(LOGS.iterdir()) if path.stem != "no_checksums"
             for seed in transactions(path.read_bytes())]
    run_fuzzer("tests/fuzz/binlog_fuzz", seeds, 2048, store_path.parent)


def test_statement_fuzzer_finds_nothing(store_path):
    run_fuzzer("tests/fuzz/statement_fuzz", STATEMENTS, 512, store_path.parent)


def test_messages_fuzzer_finds_nothing(store_path):
    oid, row = struct.pack(">i", 7), b"\0\3t\0\0\0\0011ut\0\0\0\0012"
    relation = b"R" + oid + b"app\0users\0f\0\3" + b"".join(
        b"\1%s\0" % name + bytes(8) for name in (b"id", b"name", b"revision"))
    changes = [b"I" + oid + b"N" + row, b"U" + oid + b"O" + row + b"N" + row,
               b"D" + oid + b"K" + row, b"T\0\0\0\1\0" + oid,
               b"M\1" + bytes(8) + b"memlane:marked\0\0\0\0\3a b"]
    user = {"id": 1, "name": "a\n", "revision": 2}
    records = [debezium("u", user, user, schemas=True), debezium("d", user, None, "postgresql")]
    seeds = [*([b"B" + bytes(20), relation, change, b"C" + bytes(25)] for change in changes),
             *([key.encode(), value.encode()] for key, value, _ in records)]
    run_fuzzer("tests/fuzz/messages_fuzz", [b"<event>".join(seed) for seed in seeds], 1024,
               store_path.parent)
