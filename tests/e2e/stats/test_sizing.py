# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Why reads miss, and the miss ratio at other sizes, as both planes of a real server tell them.

tests/unit/sizing compares the estimates with real stores of each size.
"""

import pytest
from harness import wait_until
from harness.appliance import Appliance
from harness.namespaces import Link

REASONS = ("never_set", "expired", "evicted", "deleted", "flushed", "unknown")
VALUE = b"x" * 3000


def keys(prefix, count):
    return [f"{prefix}:{number}" for number in range(count)]


def reasons(tcp):
    stats = tcp.stats()
    counts = {reason: stats[f"miss_{reason}"] for reason in REASONS}
    assert sum(counts.values()) == stats["get_misses"]
    return counts


def empty_logs(tcp):
    """If a lane's log filled, the server would sample fewer keys."""
    tcp.stats("sizing")


def lose_keys(tcp):
    """Returns the keys that now miss, by their reason. The store has 4 MB."""
    lost = {reason: keys(reason, 10 + number) for number, reason in enumerate(REASONS[:-1])}
    tcp.set_many((key, "1") for key in lost["flushed"])
    assert tcp.command("flush_all") == b"OK"
    large = lost["evicted"] + keys("filler", 3000)
    for start in range(0, len(large), 100):
        tcp.set_many((key, VALUE) for key in large[start:start + 100])
        empty_logs(tcp)
    tcp.set_many((key, "1") for key in lost["deleted"] + lost["expired"])
    for key in lost["deleted"]:
        assert tcp.delete(key) == b"DELETED"
    for key in lost["expired"]:
        assert tcp.command(f"touch {key} -1") == b"TOUCHED"
    assert tcp.command("stats reset") == b"RESET"
    return lost


def counts_of(lost):
    return {reason: len(lost.get(reason, ())) for reason in REASONS}


@pytest.mark.parametrize("request_line",
                         ["get {}", "mg {} v", "mg {} N30", "lease-get {}"])
def test_each_reason_by_each_kind_of_read(watched, request_line):
    tcp = watched.start("-m", 4).connect()
    lost = lose_keys(tcp)
    for key in sum(lost.values(), []):
        tcp.send(request_line.format(key).encode() + b"\r\n")
        while tcp.read_line().partition(b" ")[0] not in (b"END", b"EN", b"HD"):
            pass
    assert reasons(tcp) == counts_of(lost)
    metrics = watched.metrics()
    assert {reason: metrics[f'memlane_misses_total{{reason="{reason}"}}']
            for reason in REASONS} == counts_of(lost)


def loop(reader, tcp, names, passes):
    """Reads the keys in order, again and again, and stores those that miss."""
    for _ in range(passes):
        for start in range(0, len(names), 5):
            if start % 100 == 0:
                empty_logs(tcp)
            batch = names[start:start + 5]
            found = reader.get_many(batch)
            if missed := [key for key in batch if key.encode() not in found]:
                tcp.set_many((key, VALUE) for key in missed)


def assert_loop_fits_twice_the_size(tcp):
    """Of four passes, only the first misses once all the keys fit."""
    sizing = tcp.stats("sizing")
    assert sizing["status"] == "ok"
    assert float(sizing["half:miss_ratio"]) > float(sizing["same:miss_ratio"]) > 0.4
    for size in "twice", "four_times":
        assert float(sizing[f"{size}:miss_ratio"]) == pytest.approx(0.25, abs=0.04)
    return sizing


def test_estimates_in_stats_and_metrics(watched):
    tcp = watched.start("-m", 4).connect()
    assert tcp.stats("sizing")["status"] == "too_few_samples"
    assert "twice:miss_ratio" not in tcp.stats("sizing")
    assert watched.metrics()["memlane_sizing_ready"] == 0
    loop(tcp, tcp, keys("page", 1800), 4)
    sizing, metrics = assert_loop_fits_twice_the_size(tcp), watched.metrics()
    assert metrics["memlane_sizing_ready"] == 1
    for size, megabytes in ("half", 2), ("same", 4), ("twice", 8), ("four_times", 16):
        assert sizing[f"{size}:bytes"] == megabytes << 20
        assert metrics[f'memlane_estimated_miss_ratio{{size="{size}"}}'] == pytest.approx(
            float(sizing[f"{size}:miss_ratio"]), abs=0.001)


def test_estimates_follow_a_resize(watched):
    tcp, names = watched.start("-m", 4).connect(), keys("page", 1800)
    loop(tcp, tcp, names, 1)
    assert tcp.command("cache_memlimit 8") == b"OK"
    wait_until(lambda: not tcp.stats()["resizing"], "the resize")
    sizing = tcp.stats("sizing")
    assert (sizing["half:bytes"], sizing["same:bytes"], sizing["gets"]) == (4 << 20, 8 << 20, 0)
    loop(tcp, tcp, names, 1)
    assert tcp.command("stats reset") == b"RESET"
    loop(tcp, tcp, names, 2)
    sizing = tcp.stats("sizing")
    assert float(sizing["same:miss_ratio"]) == float(sizing["twice:miss_ratio"]) == 0
    assert float(sizing["half:miss_ratio"]) > 0.3


def test_reads_that_lcores_answer(as_root, spawn, store_path):
    with Link(1) as link:
        appliance = Appliance(link, spawn, store_path)
        appliance.start_control("-m", 4)
        appliance.start_data()
        tcp = appliance.tcp
        tcp.set("key", "value")
        appliance.await_fast_path("key", b"value")
        lost = lose_keys(tcp)
        for names in lost.values():
            assert appliance.udp.get_many(names) == {}
        assert reasons(tcp) == counts_of(lost)
        assert tcp.stats()["dataplane_get_misses"] == sum(counts_of(lost).values())

        assert tcp.command("flush_all") == b"OK"
        assert tcp.command("stats reset") == b"RESET"
        loop(appliance.udp, tcp, keys("page", 1800), 4)
        assert_loop_fits_twice_the_size(tcp)
        stats = tcp.stats()
        assert stats["dataplane_get_hits"] + stats["dataplane_get_misses"] == 7200
