# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Leases, versions, rounds, the event loop and the in-process cache."""

import select
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.libmemlane import (ADD, ALLOW_STALE, DELETE, FETCH, FLUSH, GET, SET, SKIP_LOCAL, THEN,
                                WITH_DETAILS, Batch, answer, call, copy_result, request)
from e2e.cluster.database import Database, rows, sources_of, statuses_of, values_of
from harness import wait_until


@pytest.fixture
def host(hosts):
    return hosts[0].start()


@pytest.fixture(params=[False, True], ids=["memlane", "memcached"])
def any_host(hosts, request):
    return hosts[0].start(stock=request.param)


def test_the_loader_gets_all_the_misses_in_one_call(any_host, connect):
    client = connect([any_host])
    database = rows(200, value_bytes=(0, 50))
    client.set("key:1", database["key:1"])
    results = client.fetch_many([*database, "absent", "key:7"], database)
    assert values_of(results) == {**database, "absent": None}
    assert (client["loader_calls"], database.reads) == (1, 200)
    assert sources_of(client.fetch_many(database, database)) == {"pool"}


def test_a_herd_loads_once(any_host, connect):
    clients = [connect([any_host]) for _ in range(8)]
    database = rows(1)

    def slowly(load):
        wait_until(lambda: sum(client["lease_waits"] for client in clients) == 7, "the others")
        return database(load)
    with ThreadPoolExecutor(len(clients)) as pool:
        results = list(pool.map(lambda client: client.fetch("key:0", slowly), clients))
    assert {result.value for result in results} == {database["key:0"]} and database.reads == 1


def test_a_delete_during_the_load_voids_the_fill(any_host, connect):
    reader, writer = connect([any_host]), connect([any_host])
    seen = []

    def overtaken(_):
        seen.extend(result.status for result in (writer.get("key"), *writer.get_many(["key"] * 2)))
        writer.delete("key")
        return b"old"
    assert reader.fetch("key", overtaken).value == b"old"
    assert seen == ["miss"] * 3, "a lease is not an empty value"
    assert reader.get("key").status == "miss"


@pytest.mark.parametrize("row, status", [(None, "miss"), (False, "callback failed")])
def test_a_lease_that_brings_no_value_is_given_back(any_host, connect, row, status):
    client = connect([any_host])
    assert client.fetch("key", lambda _: row).status == status
    assert client.get("key").status == "miss"
    assert client.fetch("key", lambda _: b"row").value == b"row"
    assert (client["lease_waits"], client["fills"]) == (0, 1)


@pytest.mark.parametrize("obstacle", ["size", "flags", "hold-off", "tombstone"])
def test_a_fill_that_is_not_stored_keeps_nobody_waiting(any_host, connect, obstacle):
    client = connect([any_host], lease_wait_ms=50)
    client.delete("key", **{"hold-off": dict(holdoff_s=60),
                            "tombstone": dict(version=9, ttl_s=60)}.get(obstacle, {}))
    row = bytes(2 << 20 if obstacle == "size" else 1)
    for _ in range(2):
        assert client.fetch("key", lambda _: row, flags=(obstacle == "flags") << 40).value == row
    assert client["lease_waits"] == 0


def test_a_load_without_an_answer_fails_a_blocking_run(host, connect):
    results = connect([host]).run([request(FETCH, "key")], loader=lambda loads: None)
    assert statuses_of(results) == {"callback failed"}


def test_while_another_client_loads_one_takes_the_stale_value_or_gives_up_waiting(host, connect):
    client = connect([host], lease_wait_ms=50)
    client.set("key", "old")
    client.delete("key")
    host.command("lease-get key")
    database = Database(key=b"new")
    stale = client.fetch("key", database, options=ALLOW_STALE)
    assert (stale.value, stale.stale, database.reads) == (b"old", True, 0)
    fresh = client.fetch("key", database)
    assert (fresh.value, fresh.stale, client["fills"]) == (b"new", False, 0)


def test_the_loaders_time_counts_against_no_deadline(host, connect):
    client = connect([host], timeout_ms=700, tcp_timeout_ms=700)
    assert client.fetch("key", lambda _: time.sleep(0.8) or b"row").status == "ok"
    assert client["fills"] == 1


def test_versions_order_sets_tombstones_and_fills(host, connect):
    client = connect([host])

    def row_of(version):
        def read(load):
            load.version = version
            return f"row {version}"
        return read
    assert [client.set("key", "v", version=version) for version in (5, 4)] == ["ok", "refused"]
    assert client.get("key", options=WITH_DETAILS).version == 5
    assert [client.get("key", version=least).status for least in (5, 6)] == ["ok", "miss"]
    assert client.fetch("key", row_of(7), version=6).value == b"row 7"
    assert client.get("key", version=7).value == b"row 7"
    assert client.delete("key", version=9, ttl_s=60) == "ok"
    client.fetch("key", row_of(8))
    assert client.get("key").status == "miss"
    client.fetch("key", row_of(10))
    assert client.get("key").value == b"row 10"


def test_what_memcached_lacks_is_said_and_deletes_still_delete(hosts, connect):
    client = connect([hosts[0].start(stock=True)])
    assert client.set("key", "value", version=1) == "unsupported"
    assert client.set("key", "flush_all", flags=1 << 40) == "unsupported"
    for fields in (dict(holdoff_s=2), dict(version=3, ttl_s=5)):
        assert client.set("key", "value", ttl_s=100) == "ok"
        assert 90 < client.get("key", options=WITH_DETAILS).ttl_s <= 100
        assert client.delete("key", **fields) == "ok"
        assert client.get("key").status == "miss"


def test_writes_tell_how_they_went(any_host, connect):
    client = connect([any_host], replays_deletes="yes")
    assert [client.do(ADD, "key", "value").status for _ in range(2)] == ["ok", "refused"]
    too_large = client.do(SET, "key", b"x" * (2 << 20))
    assert too_large.status == "server error" and "too large" in too_large.message
    assert client.set("key", "value", ttl_s=40 * 86400) == "ok"
    assert 39 * 86400 < client.get("key", options=WITH_DETAILS).ttl_s < 41 * 86400
    assert client.do(FLUSH, server=client.config.server(any_host.name)).status == "ok"
    assert client.delete("key") == "miss" and client["tcp_connects"] == 1


@pytest.mark.parametrize("key", ["", "two words", "key\r\nflush_all", "tab\t", "k" * 251, None])
def test_a_bad_key_is_never_sent(hosts, connect, key):
    client = connect([hosts[0]])
    assert client.set(key, "value") == client.get(key).status == "invalid"
    assert client["tcp_connects"] == client["udp_requests"] == 0


def test_a_failed_writer_still_deletes(host, connect):
    client = connect([host])
    client.set("key", "value")
    assert client.update("key", lambda: False) == "callback failed"
    assert client.get("key").status == "miss"


def test_requests_for_a_key_follow_its_earlier_writes(host, connect):
    steps = [step for number in range(50) for step in (
        request(SET, f"key:{number}", "first"), request(DELETE, f"key:{number}"),
        request(SET, f"key:{number}", "last"), request(GET, f"key:{number}"))]
    results = connect([host]).run(steps)
    assert statuses_of(results) == {"ok"}
    assert {result.value for result in results[3::4]} == {b"last"}


def test_dependent_fetches_take_as_many_rounds_as_they_are_deep(hosts, connect):
    client = connect([host.start() for host in hosts[:3]])
    database = Database({f"n{number}": f"n{2 * number} n{2 * number + 1}" if number < 8 else ""
                         for number in range(1, 16)})
    calls = []

    @THEN
    def follow(_, result):
        for key in copy_result(result[0]).value.split():
            batch.add(request(FETCH, key, then=follow))

    def loader(loads):
        calls.append((len(loads), client.get("key").status))
        for load in loads:
            answer(load, database(load))
    with Batch(client, [request(FETCH, "n1", then=follow)], loader) as batch:
        assert batch.run() == "ok"
        assert (len(batch.results), batch.rounds) == (15, 4)
    assert calls == [(count, "invalid") for count in (1, 2, 4, 8)]


def test_rounds_end_at_the_deadline(hosts, connect):
    @THEN
    def retry(*_):
        batch.add(request(GET, "key", then=retry))
    with Batch(connect([hosts[0]]), [request(GET, "key", then=retry)], timeout_ms=100) as batch:
        batch.run()
        assert batch.results[-1].status == "timed out"


def test_an_event_loop_answers_loads_later_and_may_drop_a_batch(any_host, connect):
    client = connect([any_host])
    loads, finished = [], []

    def run_until(condition):
        while not condition():
            timeout_ms = call("client_timeout_ms", client.handle)
            assert select.select([call("client_descriptor", client.handle)], [], [],
                                 20 if timeout_ms < 0 else timeout_ms / 1000)[0] or timeout_ms >= 0
            client.process()
    with Batch(client, [request(FETCH, "kept")], loads.extend, lambda: finished.append(1)) as kept:
        with Batch(client, [request(FETCH, "dropped"), request(SET, "written", "value")],
                   loads.extend, lambda: finished.append(2)) as dropped:
            kept.start()
            dropped.start()
            run_until(lambda: len(loads) == 2)
        for load in loads:
            answer(load, b"row")
        run_until(lambda: finished and client["fills"] == 2)
        assert (finished, kept.results[0].value) == ([1], b"row")
    assert any_host.get("written") == b"value"
    client.process()
    assert call("client_timeout_ms", client.handle) == -1


def test_the_local_cache_is_stale_no_longer_than_stated(host, connect):
    client = connect([host], local_cache="1m", local_ttl_ms=300)
    host.set("key", b"old")
    client.get("key")
    host.set("key", b"new")
    changed = time.monotonic()
    assert client.get("key", options=SKIP_LOCAL).value == b"new"
    while True:
        asked = time.monotonic()
        if client.get("key").value == b"new":
            break
        assert asked - changed < 0.3
    assert client["local_hits"] > 0
    client.set("key", "own")
    assert client.get("key").value == b"own"


def test_a_scan_does_not_push_hot_keys_out_of_the_local_cache(host, connect):
    client = connect([host], local_cache="64k", local_ttl_ms=60000)
    hot, cold = rows(50, "hot:", (200,)), rows(3000, "cold:", (200,))
    client.set_many({**hot, **cold})
    for _ in range(10):
        client.get_many(hot)
    client.get_many(cold)
    results = client.get_many(hot)
    assert values_of(results) == hot
    assert sum(result.source == "local" for result in results) >= 45
    assert 50000 < client["local_bytes"] <= 65536
