# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Recorded histories of writes over TCP and reads that lcores answer (invariant 2)."""

import pytest

from stress.chaos.linearizability import STATUS_WHEN_ABSENT, overlap_count, parse, violations
from harness import built_program

OPERATION_COUNT = 60_000


@pytest.mark.parametrize("evicts", [False, True], ids=["without eviction", "with eviction"])
def test_each_key_is_linearizable(appliance, link, evicts):
    appliance.start_control("-m", 4 if evicts else 256)
    appliance.start_data()
    before = appliance.tcp.stats()
    output = link.client.run(built_program("tests/stress/chaos/record_history"),
                             f"{link.server_ipv4}:{link.port}", OPERATION_COUNT, 1).stdout
    history = [parse(line) for line in output.splitlines()]
    assert len(history) == OPERATION_COUNT
    assert not violations(history, evicts)

    read_count = sum(operation.verb == "get" for operation in history)
    appliance.await_counters(answered_dataplane=read_count, answered_control=0)
    stats = appliance.tcp.stats()
    assert stats["hash_bytes"] > before["hash_bytes"] and (stats["evictions"] > 0) == evicts
    seen = {(operation.verb, operation.status) for operation in history}
    assert seen >= {(verb, "HD") for verb in STATUS_WHEN_ABSENT} | {("cas", "EX"), ("get", "EN")}
    assert overlap_count(history) > OPERATION_COUNT / 100
    print(read_count, "reads,", overlap_count(history), "overlaps,", stats["evictions"], "evicted")
    if evicts:
        assert violations(history, evicts=False), "no key of the history was evicted"
