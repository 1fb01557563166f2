# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""memlane bench's load of gets: against real servers, and against ones that lie."""

import itertools
import json
import os
import time

import pytest
from bench_support import MockServer, bench, hit, memlane, on_terminal

pytestmark = pytest.mark.sanitized

CPU = min(os.sched_getaffinity(0))
SMALL = ("--seconds", 0.2, "--keys", 200)
BRIEF = (*SMALL, "--window", 4)
PATIENT = (*BRIEF, "--timeout-ms", 10_000)
OPEN_LOOP = (*SMALL, "--timeout-ms", 10_000)


@pytest.fixture(params=["start_memlane", "start_memcached"])
def either(request):
    return request.getfixturevalue(request.param)(udp=True)


@pytest.mark.parametrize("options", [
    (),
    ("--multiget", 24),
    ("--workload", "zipf", "--ports", 5, "--cores", f"{CPU},{CPU}"),
    ("--multiget", 3, "--value-bytes", 3000),
    ("--multiget", 100, "--sizes", "etc", "--window", 1),
    ("--transport", "tcp", "--multiget", 300, "--sizes", "varied"),
    ("--request", "gets", "--multiget", 3, "--split"),
    ("--request", "mg", "--multiget", 100, "--sizes", "etc", "--window", 1),
], ids=lambda options: " ".join(map(str, options)))
def test_its_counts_match_the_servers(either, options):
    report = bench(either, *(BRIEF if "tcp" in options else PATIENT), *options)
    assert report["sent"] == report["answered"] > 0
    assert report["hit_ratio"] == 1
    assert 0 < report["latency_p50_us"] <= report["latency_p99.9_us"]
    keys_per_get = report["keys_per_second"] / report["gets_per_second"]
    assert either.stats()["get_hits"] == pytest.approx(report["sent"] * keys_per_get, rel=0.1)


def test_misses_are_counted_and_are_not_wrong(either):
    bench(either, *PATIENT, "--keys", 100, "--seconds", 0.01)
    before = either.stats()
    report = bench(either, *PATIENT, "--no-preload", "--multiget", 5)
    hits = either.stats()["get_hits"] - before["get_hits"]
    assert 0 < hits < 5 * report["answered"]
    assert report["hit_ratio"] == pytest.approx(hits / (5 * report["answered"]), rel=1e-4)


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_each_request_tells_its_hits_from_its_misses(start_memlane, transport):
    server = start_memlane(udp=True)
    bench(server, *PATIENT, "--keys", 100, "--seconds", 0.01)
    for request in "gets", "mg", "lease-get":
        before = server.stats()
        report = bench(server, *(BRIEF if transport == "tcp" else PATIENT), "--seconds", 0.05,
                       "--no-preload", "--transport", transport, "--request", request,
                       "--multiget", 5)
        after = server.stats()
        hits = after["get_hits"] - before["get_hits"]
        assert 0 < hits < 5 * report["sent"] == 5 * report["answered"]
        assert report["hit_ratio"] == pytest.approx(hits / (5 * report["sent"]), rel=1e-4)
        assert (after["curr_items"], after["lease_waits"] > 0) == (100, request == "lease-get")


def test_it_keeps_to_its_prefix(server, client):
    client.set("theirs", "precious")
    table = memlane(server, "bench", *PATIENT, "--prefix", "ours:").stdout
    assert "gets per second" in table
    assert client.get("theirs") == b"precious"
    assert len(client.get("ours:000000c7---")) == 32
    assert (server.stats()["curr_items"], server.stats()["cmd_flush"]) == (201, 0)


def test_an_open_loop_sends_no_more_than_its_rate(server):
    assert 0 < bench(server, *OPEN_LOOP, "--rate", 500)["sent"] <= 101


def test_the_write_share_follows_the_gets(server):
    report = bench(server, *OPEN_LOOP, "--seconds", 1, "--rate", 2000, "--write-share", 0.2)
    sets = server.stats()["cmd_set"] - 200
    assert 0 < sets <= report["sent"] / 4
    assert report["write_share"] == pytest.approx(sets / (sets + report["sent"]), rel=1e-4)


def test_a_write_share_of_zero_stops_the_workloads_sets(server):
    bench(server, *PATIENT, "--workload", "etc", "--write-share", 0)
    assert server.stats()["cmd_set"] == 200
    assert bench(server, *PATIENT, "--workload", "etc")["write_share"] > 0


def test_a_rate_that_the_load_cannot_send_draws_a_warning(server):
    arguments = ("bench", *SMALL, "--seconds", 0.05, "--transport", "tcp")
    assert "lower --rate" in memlane(server, *arguments, "--rate", 10**9).stderr
    assert memlane(server, *arguments).stderr == ""


@pytest.mark.parametrize("scenario", [("get",), ("sweep", "--steps", 1, "--max-p99-us", 1)])
def test_stored_keys_that_miss_draw_one_warning(scenario):
    with MockServer(lambda *_: b"END\r\n") as mock:
        result = memlane(mock, "bench", *scenario, *PATIENT, "--seconds", 0.05)
    assert result.stderr.count("lower --keys") == 1


def test_keys_of_another_size_point_to_no_preload(server):
    bench(server, *PATIENT, "--seconds", 0.01)
    result = memlane(server, "bench", *PATIENT, "--no-preload", "--value-bytes", 33, status=1)
    assert "--no-preload needs the sizes" in result.stderr


def test_progress_names_the_rate_and_the_load(server):
    shown = on_terminal(server, "bench", *OPEN_LOOP, "--no-preload", "--rate", 500, "--cores",
                        f"{CPU},{CPU}")
    assert b"500 a second, first load, 0 s: " in shown


def test_a_sweep_that_cannot_start_leaves_no_plot(start_memlane, tmp_path):
    server, old, new = start_memlane(), tmp_path / "old.svg", tmp_path / "new.svg"
    old.write_text("kept")
    for plot in old, new:
        memlane(server, "bench", "sweep", "--keys", 1, "--plot", plot, status=2)
    assert old.read_text() == "kept" and not new.exists()


def test_a_sweep_stops_below_what_a_slow_server_can_do(tmp_path):
    def slowly(key, items):
        time.sleep(0.005)
        return hit(key, items[key])

    plot = tmp_path / "it's a plot.svg"
    with MockServer(slowly) as mock:
        report = bench(mock, "sweep", *PATIENT, "--seconds", 0.15, "--steps", 2, "--max-p99-us",
                       30_000, "--plot", plot)
    rates = [step["rate"] for step in report["steps"]]
    within = [step for step in report["steps"] if step["within"]]
    assert rates == sorted(rates) and not report["steps"][-1]["within"]
    assert all(step["latency_p99_us"] <= 30_000 for step in within)
    best = max((step["rate"] for step in within), default=0)
    assert report["highest_rate_within_bounds"] == best < 250
    assert all(0 < step["offered_per_second"] <= step["rate"] + 7 for step in report["steps"])
    assert "p99.9" in plot.read_text()


def test_sets_leases_and_connections_are_counted_as_the_server_counts_them(either):
    stored = bench(either, "set", "--seconds", 0.1, "--keys", 1000)["stored"]
    assert either.stats()["cmd_set"] == stored > 0
    leases = bench(either, "lease", "--seconds", 0.001)
    assert leases["granted"] == leases["asked"] > 0
    before = either.stats()["get_hits"]
    assert bench(either, "reconnect", "--clients", 200)["served"] == 200
    assert either.stats()["get_hits"] - before == 200


def test_clients_that_are_turned_away_fail_a_reconnection(start_memlane):
    result = memlane(start_memlane("-c", 50), "bench", "reconnect", "--clients", 100, "--seconds",
                     1, status=1)
    assert "got no value" in result.stderr


def neighbour(key, items):
    return next(other for other in items if other != key)


LIES = {
    "one bit": lambda key, items: hit(key, items[key][:-1] + bytes([items[key][-1] ^ 1])),
    "another key's value": lambda key, items: hit(key, items[neighbour(key, items)]),
    "another key": lambda key, items: hit(other := neighbour(key, items), items[other]),
    "torn": lambda key, items: hit(key, items[key][:16] + items[neighbour(key, items)][16:]),
    "short": lambda key, items: hit(key, items[key][:24]),
    "flags": lambda key, items: hit(key, items[key], flags=1),
    "twice": lambda key, items: hit(key, items[key])[:-5] + hit(key, items[key]),
    "error": lambda *_: b"ERROR\r\n",
}


def once(misbehave):
    """An answer that is honest but for the third get."""
    numbers = itertools.count()
    return lambda key, items: misbehave(key, items) if next(numbers) == 2 else hit(key, items[key])


@pytest.mark.parametrize("transport", ["udp", "tcp"])
@pytest.mark.parametrize("lie", LIES)
def test_one_lie_fails_the_run(lie, transport):
    with MockServer(once(LIES[lie])) as mock:
        result = memlane(mock, "bench", *(BRIEF if transport == "tcp" else PATIENT),
                         "--transport", transport, "--json", status=1)
    assert json.loads(result.stdout)["wrong"] == 1
    assert "1 wrong replies" in result.stderr


def test_a_dropped_reply_is_a_loss():
    with MockServer(once(lambda *_: None)) as mock:
        report = bench(mock, *BRIEF, "--timeout-ms", 1500)
    assert (report["lost"], report["wrong"], report["answered"]) == (1, 0, report["sent"] - 1)


def test_a_refusal_is_counted_and_shown():
    with MockServer(once(lambda *_: b"SERVER_ERROR busy\r\n")) as mock:
        result = memlane(mock, "bench", *PATIENT, "--json")
    assert json.loads(result.stdout)["refused"] == 1 and "busy" in result.stderr


def test_silence_fails_the_run():
    with MockServer(lambda *_: None) as mock:
        assert "no get was answered" in memlane(mock, "bench", *BRIEF, status=1).stderr


@pytest.mark.parametrize("arguments, message", [
    (("stampede",), "not a scenario"),
    (("--transport", "pigeon"), "udp|tcp|dpdk"),
    (("--keys", 0), "--keys takes"),
    (("--seconds", 0), "--seconds takes"),
    (("--multiget", 100), "lower --multiget"),
    (("--request", "mg", "--multiget", 52), "holds 51 keys"),
    (("--split",), "--split has no effect"),
    (("--request", "mg", "--multiget", 2, "--split"), "--split has no effect"),
    (("--write-share", 1), "less than 1"),
    (("--transport", "tcp", "--ports", 2), "--ports is for UDP"),
    (("sweep", "--plot", "/proc/absent/plot.svg"), "cannot write"),
    (("--prefix", "a b"), "--prefix takes"),
    (("--vdev", "net_null0"), "--transport dpdk"),
    (("--keys", 1, "--value-bytes", "2m"), "too large"),
    (("--keys", 1), "(-U)"),
    (("herd", "--multiget", 2), "not an option"),
    (("--skew", 1.2), "--skew has no effect"),
    (("--rate", 100, "--window", 4), "--window has no effect"),
    (("sweep", "--transport", "tcp", "--timeout-ms", 5), "--timeout-ms has no effect"),
    (("--workload", "etc", "--sizes", "varied"), "--sizes has no effect"),
    (("--workload", "etc", "--key-bytes", 40), "--key-bytes has no effect"),
    (("set", "--sizes", "etc", "--value-bytes", 9), "--value-bytes has no effect"),
    (("density", "--key-bytes", 10), "--key-bytes has no effect"),
    (("replay", "--value-bytes", 9), "--value-bytes has no effect"),
    (("--transport", "dpdk", "--unchecked", "--rate", 9), "--rate has no effect"),
])
def test_a_mistake_gets_one_line(start_memlane, arguments, message):
    result = memlane(start_memlane(), "bench", *arguments, status=2)
    assert message in result.stderr and result.stderr.count("\n") == 1 and result.stdout == ""
