# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The fuzzers of memlane-sync's parsers."""

from pathlib import Path

from harness.fuzzing import run_fuzzer

LOGS = Path(__file__).resolve().parents[2] / "unit/sync/logs"
GTID_EVENT = 162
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
        if log[offset + 4] == GTID_EVENT:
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
