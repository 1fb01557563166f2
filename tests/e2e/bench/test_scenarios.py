# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""memlane bench's other scenarios. Their figures are for tools/benchmark to judge."""

import json
import lzma
import struct

import pytest
from bench_support import MockServer, bench, hit, memlane, on_terminal

pytestmark = pytest.mark.sanitized

# Writes come faster than fills, so most fills race with one.
RACING = ("herd", "--seconds", 0.5, "--keys", 1, "--clients", 8, "--backing-ms", 30,
          "--invalidate-ms", 20)
TWITTER = """\
0,a:1,30,100,1,get,0
0,a:1,30,100,2,gets,0
1,b,with,commas,40,0,1,get,0
1,b,with,commas,40,200,1,set,60
2,b,with,commas,40,200,1,get,0
2,a:1,30,0,1,delete,0
3,a:1,30,100,1,get,0
"""
TWITTER_COUNTS = {"requests": 7, "reads": 5, "misses": 3, "writes": 3, "deletes": 1, "wrong": 0}


def honest(key, items):
    value = items.get(key)
    return b"END\r\n" if value is None else hit(key, value)


@pytest.mark.parametrize("starter, leases", [
    ("start_memlane", "meta"), ("start_memlane", "mcrouter"), ("start_memcached", "meta")])
def test_leases_stop_stale_sets_and_allow_one_read_a_write(request, starter, leases):
    report = bench(request.getfixturevalue(starter)(), *RACING, "--leases", leases)
    assert report["stale_sets"][0] > 0 == report["stale_sets"][1]
    assert 0 < report["backing_reads"][1] <= report["invalidations"][1] + 1


def test_a_router_takes_leases_for_plain_gets_and_sets(server, start_router):
    router = start_router("--servers", server.endpoint, "--lease-prefix", "mlbench:leased:",
                          "--client", "lease-wait-ms=10000")
    report = bench(router, *RACING, "--leases", "router")
    assert report["stale_sets"][0] > 0 == report["stale_sets"][1] == report["stale_reads"][1]
    assert 0 < report["backing_reads"][1] <= report["invalidations"][1] + 1
    unleased = memlane(router, "bench", *RACING, "--leases", "router", "--prefix", "x:", "--json",
                       status=1)
    assert json.loads(unleased.stdout)["stale_sets"][1] > 0
    assert "--lease-prefix x:leased:" in unleased.stderr


def test_leases_that_stop_nothing_fail_the_run():
    with MockServer(honest) as mock:
        assert "stale values" in memlane(mock, "bench", *RACING, status=1).stderr


def test_density_counts_what_the_server_holds(start_memcached):
    server = start_memcached("-m", 4)
    report = bench(server, "density", "--value-bytes", 500)
    assert 0 < report["items_held"] == server.stats()["curr_items"] < report["items_written"]
    assert report["key_and_value_bytes_held"] == 516 * report["items_held"]


@pytest.mark.parametrize("scenario", ["density", "shift"])
def test_a_cache_in_use_is_not_filled_unasked(server, client, scenario):
    client.set("theirs", "precious")
    assert "--evict" in memlane(server, "bench", scenario, status=2).stderr
    assert server.stats()["curr_items"] == 1


def test_shift_reports_every_pass(start_memlane):
    report = bench(start_memlane("-m", 8), "shift", "--passes", 3, "--pause-ms", 0,
                   "--large-bytes", "9k")
    for ratios in report["hit_ratios_to_large"], report["hit_ratios_back_to_small"]:
        assert len(ratios) == 3 and ratios[0] == 0 < ratios[2]


def test_expiry_waits_for_its_own_items_alone(server, client):
    client.set("theirs", "precious")
    report = bench(server, "expiry", "--keys", 500, "--ttl", 2, "--seconds", 20)
    assert report["items_left"] == 0 < report["items_held"] <= 500
    assert server.stats()["curr_items"] == 1


def test_expiry_reports_items_that_stay(start_memcached):
    server = start_memcached("-o", "no_lru_crawler,no_lru_maintainer")
    report = bench(server, "expiry", "--keys", 50, "--ttl", 2, "--seconds", 0)
    assert report["items_left"] > 0 and report["seconds_from_deadline_to_gone"] is None


def test_with_room_for_all_only_first_reads_miss(server, tmp_path):
    keys = [number * number % 301 for number in range(20_000)]
    (tmp_path / "trace").write_bytes(struct.pack(f"!{len(keys)}I", *keys))
    report = bench(server, "replay", "--format", "be32", "--value-bytes", 100, tmp_path / "trace")
    assert (report["reads"], report["misses"]) == (len(keys), len(set(keys)))
    assert server.connect().get("mlbench:00000004") is not None


@pytest.mark.parametrize("text", [
    TWITTER,
    "\ufeff" + TWITTER.replace("\n", "\r\n").rstrip(),
    "timestamp,key,Key Size,Value Size,client id,operation,TTL\n\n" + TWITTER.upper() + ",,,,,,\n",
    TWITTER.replace("b,with,commas", '"b,with,commas"').replace(",get,", ', "get" ,'),
    TWITTER.replace("\n", "\r"),
], ids=["plain", "windows", "spreadsheet", "quoted", "carriage returns"])
def test_twitters_format_is_read_as_people_save_it(server, text):
    report = bench(server, "replay", input=text, encoding="utf-8")
    assert {name: report[name] for name in TWITTER_COUNTS} == TWITTER_COUNTS


def test_a_replay_shows_progress_on_a_terminal(server, tmp_path):
    (tmp_path / "trace").write_text(TWITTER)
    assert b"%: 1 requests" in on_terminal(server, "bench", "replay", tmp_path / "trace")


def test_a_replay_checks_its_values():
    with MockServer(lambda key, _: hit(key, b"invented")) as mock:
        result = memlane(mock, "bench", "replay", "--json", input=TWITTER, status=1)
    assert json.loads(result.stdout)["wrong"] == 5


@pytest.mark.parametrize("content, options, message", [
    (b"", (), "no requests"),
    (TWITTER.encode() + b"4,c,3,big,1,get,0\n", (), "line 8: 'big' is not a value size"),
    (b"0,a,1,1,1,fetch,0\n", (), "line 1: 'fetch' is not an operation"),
    (b"0,,1,1,1,get,0\n", (), "not a key"),
    (b"0,a,1,1,1,get,0\r0,b,1,1,1,get,0\n", (), "not a key"),
    (b"0;a;1;1;1;get;0\n", (), "between commas"),
    (b"x" * 100_000, (), "no line end"),
    (bytes(8), (), "--format be32"),
    (TWITTER.encode(), ("--format", "be32"), "--format twitter"),
    (bytes(9), ("--format", "be32"), "cut short"),
    (lzma.compress(bytes(8)), ("--format", "be32"), "xzcat"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_trace_gets_one_line(server, tmp_path, content, options, message):
    (tmp_path / "trace").write_bytes(content)
    result = memlane(server, "bench", "replay", *options, tmp_path / "trace", status=2)
    assert message in result.stderr and result.stderr.count("\n") == 1 and result.stdout == ""
