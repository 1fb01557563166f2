# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The histograms of latency in the metrics."""

import re
import time

import pytest
from harness import free_port, run, wait_until
from watched import fetch

pytestmark = pytest.mark.sanitized


def histogram(port, name, label):
    """The cumulative counts by upper bound, and the sum."""
    page = fetch(port, "/metrics")[1]
    buckets = {float(bound): int(count) for bound, count in re.findall(
        rf'(?m)^memlane_{name}_bucket{{\w+="{label}",le="(\S+)"}} (\d+)$', page)}
    total, count = map(float, re.findall(
        rf'(?m)^memlane_{name}_(?:sum|count){{\w+="{label}"}} (\S+)$', page))
    assert list(buckets) == [*(2**power / 1e6 for power in range(23)), float("inf")]
    assert count == buckets[float("inf")]
    return buckets, total


def count_of(port, name, label):
    """The sum must be one that the buckets allow."""
    buckets, total = histogram(port, name, label)
    bounds, counts = [0, *buckets], [0, *buckets.values()]
    ranges = [(counts[i + 1] - counts[i], bounds[i], bounds[i + 1]) for i in range(len(buckets))]
    assert (sum(count * low for count, low, _ in ranges) <= total
            <= sum(count * high for count, _, high in ranges if count) + 1e-9)
    return counts[-1]


def test_each_key_write_and_datagram_is_timed_once(watched):
    server = watched.start()
    client = server.connect()
    client.set_many((f"key{number}", "1") for number in range(50))
    client.command("incr key0 1")
    client.delete("absent")
    client.get_many(f"key{number}" for number in range(70))
    assert server.connect_udp().get("key1") == b"1"
    port = watched.metrics_port
    wait_until(lambda: count_of(port, "udp_duration_seconds", "control") == 1)
    assert count_of(port, "udp_duration_seconds", "dataplane") == 0
    assert count_of(port, "request_duration_seconds", "read") == 70
    assert count_of(port, "request_duration_seconds", "write") == 52


def test_a_router_s_time_includes_the_wait_for_its_server(server, start_router):
    port = free_port()
    router = start_router("--servers", server.endpoint, "--metrics", port,
                          "--client", "tcp-timeout-ms=20000")
    client = router.connect()
    assert client.set("key", "x") == b"STORED"
    with server.frozen():
        client.send(b"delete key\r\n")
        wait_until(lambda: router.stats()["writes_pending"] == 1, "the delete to be under way")
        time.sleep(0.14)
    assert client.read_line() == b"DELETED"
    buckets, total = histogram(port, "router_request_duration_seconds", "write")
    assert count_of(port, "router_request_duration_seconds", "write") == 2
    assert buckets[0.131072] <= 1 and total > 0.14
    run("promtool", "check", "metrics", input=fetch(port, "/metrics")[1])
