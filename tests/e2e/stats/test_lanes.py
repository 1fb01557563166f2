# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What lcores count and sample reaches the control plane's reports."""

import re

import pytest
from harness import wait_until
from harness.appliance import METRICS_PORT, Appliance
from harness.namespaces import Link


@pytest.fixture
def appliance(as_root, spawn, store_path):
    with Link(1) as link:
        started = Appliance(link, spawn, store_path)
        started.start_control("--metrics", METRICS_PORT)
        started.start_data()
        started.tcp.set("key", "value")
        started.await_fast_path("key", b"value")
        yield started


def gets_seen(appliance):
    stats = appliance.tcp.stats()
    return [stats[name] for name in ("cmd_get", "dataplane_get_hits", "dataplane_get_misses")]


def packets_timed(appliance):
    """Their number, and the seconds that they took in all."""
    page = appliance.fetch("/metrics")[1]
    pattern = r'(?m)^memlane_udp_duration_seconds_{}{{plane="dataplane"}} (\S+)$'
    return [float(re.search(pattern.format(part), page)[1]) for part in ("count", "sum")]


def test_an_lcores_gets_are_counted_sampled_and_timed(appliance):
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
    wait_until(lambda: packets_timed(appliance)[0] == appliance.rows("queues")[0]["packets"])
    # Each burst had one packet, or very nearly, so the sum is the queue's busy time.
    assert packets_timed(appliance)[1] == pytest.approx(
        float(appliance.rows("queues")[0]["busy_seconds"]), 0.1)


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


def test_an_lcores_reads_name_their_client(appliance):
    host, port = appliance.udp.socket.getsockname()[:2]
    watcher = appliance.link.client.connect(appliance.link.address)
    appliance.tcp.command("stats detail on")
    appliance.tcp.command("stats reset")
    assert watcher.command("watch fetchers prefix=cart:") == b"OK"
    appliance.tcp.set("cart:1", "abc")
    appliance.udp.get_many(["cart:1", "cart:2", "key"])
    peer = f"rip={host} rport={port} transport=udp weight=1\n".encode()
    hit, miss = watcher.read_raw_line(), watcher.read_raw_line()
    assert b"key=cart%3A1 status=found" in hit and hit.endswith(b"size=3 " + peer)
    assert b"key=cart%3A2 status=not_found" in miss and miss.endswith(peer)
    assert appliance.tcp.lines("stats detail dump") == [b"PREFIX cart get 2 hit 1 set 1 del 0"]
    stats = appliance.tcp.stats("client_prefixes")
    assert [stats[f"1:{name}"] for name in ("client", "hits")] == [host, 1]
    assert gets_seen(appliance) == [3, 2, 1]
