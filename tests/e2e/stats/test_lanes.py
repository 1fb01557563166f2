# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What lcores count and sample reaches the control plane's reports."""

import pytest
from harness.appliance import Appliance
from harness.namespaces import Link


@pytest.fixture
def appliance(as_root, spawn, store_path):
    with Link(1) as link:
        started = Appliance(link, spawn, store_path).start()
        started.tcp.set("key", "value")
        started.await_fast_path("key", b"value")
        yield started


def gets_seen(appliance):
    stats = appliance.tcp.stats()
    return [stats[name] for name in ("cmd_get", "dataplane_get_hits", "dataplane_get_misses")]


def test_an_lcores_gets_are_counted_and_sampled(appliance):
    assert appliance.tcp.command("stats reset") == b"RESET"
    for number in range(2000):
        appliance.udp.get_many(["key", *(f"absent-{number}-{other}" for other in range(4))])
    appliance.tcp.get("key")
    assert gets_seen(appliance) == [10001, 2000, 8000]
    assert appliance.tcp.stats("slabs")["1:get_hits"] == 2001
    assert appliance.tcp.stats("pools")["wildcard:get_misses"] == 8000
    planes = appliance.tcp.stats("udp")
    assert (planes["dataplane:udp_requests"], planes["control:udp_requests"]) == (2000, 0)
    assert appliance.tcp.stats("hot")["1:key"] == "key"


def test_counts_outlive_a_data_plane_and_restart_with_the_control_plane(appliance):
    before = gets_seen(appliance)
    assert appliance.tcp.stats()["dataplane_attached"] == 1
    appliance.data.stop()
    assert gets_seen(appliance) == before != [0, 0, 0]
    assert appliance.tcp.stats()["dataplane_attached"] == 0
    appliance.control.kill()
    appliance.start_control()
    assert gets_seen(appliance) == [0, 0, 0]
    assert appliance.tcp.stats()["curr_items"] == 1
