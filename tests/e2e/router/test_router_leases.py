# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""--lease-prefix gives leases to applications that only get and set."""

import concurrent.futures
import select
import threading

import pytest

from e2e.protocol import wire
from e2e.protocol.wire import exchange
from e2e.router import django_cache
from e2e.router.fleet import MEMCACHED, MEMLANE, outcome_of_get, rows, values_at
from harness import wait_until

KEY = "row:1"
HIT = f"VALUE {KEY} 0 3|new|"


@pytest.fixture(params=[MEMLANE, MEMCACHED], ids=["memlane", "memcached"])
def start(request, fleet):
    fleet.start(request.param)
    return lambda **settings: fleet.router("--lease-prefix", "row:", "--lease-prefix", ":1:row:",
                                           "-t", 2, **settings)


@pytest.fixture
def router(start):
    return start()


def begin_waiting(router, request):
    """A new connection whose request is waiting for another's fill."""
    before, client = router.stats()["lease_waits"], router.connect()
    client.send(request)
    wait_until(lambda: router.stats()["lease_waits"] > before, "the wait to begin")
    assert not select.select([client.socket], [], [], 0)[0]
    return client


@pytest.mark.sanitized
def test_other_connections_wait_for_the_fill(start):
    router, second_router = start(), start()
    holder = router.connect()
    assert holder.get(KEY) is None
    text = begin_waiting(router, f"get {KEY}\r\n")
    meta = begin_waiting(second_router, f"mg {KEY} v\r\n")
    binary = begin_waiting(router, wire.packet(wire.GET, KEY.encode()))
    assert holder.set(KEY, "new") == b"STORED"
    assert (exchange(text, ""), exchange(meta, "")) == (HIT + "END|", "VA 3|new|")
    assert wire.read_packet(binary).value == b"new"


@pytest.mark.parametrize("get, store, reply", [
    ("get {}|", "set {} 0 0 5|stale|", "STORED|"),
    ("gets {}|", "add {} 0 0 5|stale|", "NOT_STORED|"),
    ("mg {} v|", "ms {} 5|stale|", "HD|")])
@pytest.mark.parametrize("write, left", [("delete {}|", None), ("set {} 0 0 3|new|", b"new")])
def test_a_write_between_the_miss_and_the_set_wins(router, get, store, reply, write, left):
    loader, writer = router.connect(), router.connect()
    assert exchange(loader, get.format(KEY)) in ("END|", "EN|")
    exchange(writer, write.format(KEY))
    assert exchange(loader, store.format(KEY)) == reply
    assert writer.get(KEY) == left


def test_a_binary_client_fills_and_is_refused_alike(router):
    loader, writer = router.connect(), router.connect()
    for key, is_deleted in (b"row:kept", False), (b"row:deleted", True), (b"row: space", False):
        assert wire.ask(loader, wire.packet(wire.GET, key)).status == 1
        if is_deleted:
            writer.delete(key)
        assert wire.ask(loader, wire.store_packet(wire.SET, key, b"value", flags=7)).status == 0
        reply = wire.ask(loader, wire.packet(wire.GET, key))
        assert reply.status == 1 if is_deleted else (reply.extras[-1], reply.value) == (7, b"value")


def test_a_connection_that_gave_up_waiting_stores_nothing(start):
    router = start(lease_wait_ms=20)
    holder, waiter = router.connect(), router.connect()
    assert holder.get(KEY) is None and waiter.get(KEY) is None
    router.connect().delete(KEY)
    assert waiter.set(KEY, "stale") == holder.set(KEY, "stale") == b"STORED"
    assert holder.get(KEY) is None


@pytest.mark.sanitized
def test_a_miss_from_before_a_reload_is_not_filled_with_a_stale_value(router):
    loader = router.connect()
    assert loader.get(KEY) is None
    router.reload()
    router.connect().delete(KEY)
    assert loader.set(KEY, "stale") == b"STORED" and loader.get(KEY) is None


@pytest.mark.sanitized
def test_more_misses_than_a_connection_remembers_leave_no_stale_value(router):
    loader, data = router.connect(), rows(3000, "row:")
    assert values_at(loader, data) == {}
    assert router.connect().command("flush_all") == b"OK"
    loader.set_many(data.items())
    assert values_at(router.connect(), data) == {}


def test_a_multiget_is_filled_by_a_pipeline_of_sets(router):
    loader, data = router.connect(), rows(700, "row:")
    assert values_at(loader, data) == {}
    loader.set_many(data.items())
    assert values_at(router.connect(), data) == data
    assert router.stats()["fills"] == len(data)


@pytest.mark.parametrize("backend", django_cache.BACKENDS)
def test_a_herd_of_djangos_get_or_set_loads_once(router, backend):
    loads, herd_size = [], 8
    together = threading.Barrier(herd_size)

    def load():
        loads.append(1)
        wait_until(lambda: router.stats()["lease_waits"] >= herd_size - 1, "the others to wait")
        return {"name": "Ada"}

    def visit(cache):
        together.wait()
        return cache.get_or_set(KEY, load)
    caches = [django_cache.open_cache(backend, router) for _ in range(herd_size)]
    with concurrent.futures.ThreadPoolExecutor(herd_size) as threads:
        assert list(threads.map(visit, caches)) == herd_size * [{"name": "Ada"}]
    assert len(loads) == 1


def test_a_connection_never_waits_for_itself(router):
    client = router.connect()
    assert exchange(client, f"get {KEY} {KEY}|get {KEY}|") == "END|END|"
    assert client.get(KEY) is None and router.stats()["lease_waits"] == 0
    assert exchange(client, f"set {KEY} 0 0 3|new|get {KEY} {KEY}|") == f"STORED|{2 * HIT}END|"
    assert router.stats()["fills"] == 1


@pytest.mark.sanitized
def test_a_key_that_is_asked_twice_gets_the_fill_twice(router):
    holder = router.connect()
    assert holder.get(KEY) is None
    waiter = begin_waiting(router, f"get {KEY} {KEY}\r\nget {KEY}\r\n")
    holder.set(KEY, "new")
    assert exchange(waiter, "") == f"{2 * HIT}END|{HIT}END|"


def test_an_absent_row_does_not_slow_every_later_get(fleet, start):
    """Its holder never fills. A get that waits asks its server again and again, and one that
    does not asks at most three times."""
    router = start(lease_wait_ms=100)
    clients = [router.connect() for _ in range(5)]
    assert {client.get(KEY) for client in clients} == {None}
    before = fleet.total("cmd_get")
    assert {client.get(KEY) for client in 10 * clients} == {None}
    assert fleet.total("cmd_get") - before <= 3 * 50


@pytest.mark.sanitized
def test_closing_gives_the_lease_back(start):
    router = start()
    holder = router.connect()
    assert holder.get(KEY) is None
    waiter = begin_waiting(router, f"get {KEY}\r\n")
    holder.close()
    # A lease that was not given back would last for 10 s.
    waiter.socket.settimeout(5)
    assert exchange(waiter, f"set {KEY} 0 0 3|new|get {KEY}|") == f"END|STORED|{HIT}END|"


def test_a_gat_does_not_take_a_lease_for_a_value(router):
    holder, other = router.connect(), router.connect()
    assert holder.get(KEY) is None
    assert exchange(other, f"gat 100 {KEY}|") == "END|"
    assert holder.set(KEY, "new") == b"STORED"
    assert exchange(other, f"gat 0 {KEY}|mg {KEY} t|") == f"{HIT}END|HD t-1|"


@pytest.mark.parametrize("ttl", [0, 1000])
def test_a_touch_does_not_prolong_a_lease(fleet, ttl):
    router = fleet.start(MEMCACHED).router("--lease-prefix", "row:", lease_wait_ms=20)
    holder, other = router.connect(), router.connect()
    assert holder.get(KEY) is None
    holder.command(f"touch {KEY} {ttl}")
    assert exchange(other, f"get {KEY}|set {KEY} 0 0 3|new|get {KEY}|") == f"END|STORED|{HIT}END|"


def test_a_counter_can_begin_after_a_miss(router):
    assert exchange(router.connect(), f"get {KEY}|add {KEY} 0 0 1|1|incr {KEY} 1|") == (
        "END|STORED|2|")


def test_keys_without_the_prefix_take_no_lease(router):
    first, second = router.connect(), router.connect()
    assert first.get("other") is None and second.get("other") is None
    second.delete("other")
    assert first.set("other", "value") == b"STORED" and second.get("other") == b"value"
    assert router.stats()["lease_waits"] == router.stats()["fills"] == 0


def test_a_value_that_was_loaded_during_an_outage_is_not_stored(fleet, router):
    loader = router.connect()
    owner = next(server for server, keys in zip(fleet.servers, fleet.locate([KEY.encode()]))
                 if keys)
    owner.kill()
    assert outcome_of_get(loader, KEY.encode()) == b"SERVER_ERROR"
    fleet.restart(owner)
    wait_until(lambda: router.stats()["servers_up"] == 3, "the server")
    assert loader.set(KEY, "stale") == b"STORED" and loader.get(KEY) is None
