# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Eviction as clients see it."""

import pytest
from harness.appliance import Appliance
from harness.namespaces import Link

VALUE = b"v" * 1000
BATCH_KEYS = 20_000
KEYS_A_GET = 20


def last_hit_ratios(writer, reader):
    """Writes 20 MB of new values and reads each once, seven times. The cache fills in the third
    round, and the fourth shows it what it loses."""
    ratios = []
    for batch in range(7):
        keys = [f"{batch}:{number}" for number in range(BATCH_KEYS)]
        writer.set_many((key, VALUE) for key in keys)
        ratios.append(sum(len(reader.get_many(keys[first:first + KEYS_A_GET]))
                          for first in range(0, BATCH_KEYS, KEYS_A_GET)) / BATCH_KEYS)
    return ratios[4:]


def test_keys_that_are_read_a_little_later_hit_as_in_memcached(start_memlane, start_memcached):
    ours, theirs = (start("-m", 64).connect() for start in (start_memlane, start_memcached))
    assert min(last_hit_ratios(ours, ours)) >= max(last_hit_ratios(theirs, theirs)) - 0.02


@pytest.mark.root
def test_the_misses_of_lcores_steer_eviction_too(spawn, store_path):
    with Link() as link:
        appliance = Appliance(link, spawn, store_path)
        appliance.start_control("-m", 64)
        appliance.start_data()
        appliance.tcp.set("probe", VALUE)
        appliance.await_fast_path("probe", VALUE)
        before = appliance.counters()["answered_dataplane"]
        assert min(last_hit_ratios(appliance.tcp, appliance.udp)) >= 0.98
        assert appliance.counters()["answered_dataplane"] - before > 6 * BATCH_KEYS / KEYS_A_GET


@pytest.mark.sanitized
def test_evictions_at_a_change_of_pools_count_alike_everywhere(start_memlane, store_path, tmp_path):
    config = tmp_path / "pools.ini"
    server = start_memlane("-m", 16, "--store", store_path)
    server.connect().set_many((f"{prefix}:{number}", VALUE)
                              for number in range(10_000) for prefix in ("page", "other"))
    server.stop()
    config.write_text("[pool pages]\nprefix = page:\nshare = 10%\n")
    client = start_memlane("-m", 16, "--store", store_path, "--config", config).connect()

    def total(group, suffix):
        return sum(count for name, count in client.stats(group).items() if name.endswith(suffix))

    assert client.stats()["evictions"] == total("pools", ":evictions") > 0
    assert client.stats()["evictions"] == total("items", ":evicted")
