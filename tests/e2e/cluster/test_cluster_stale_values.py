# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Ways in which a delete could be lost, or an old value come back."""

import os

import pytest

from harness.libmemlane import ADD, DELETE, OVER_TCP, SET, Batch, request
from e2e.cluster.database import rows, statuses_of, values_of
from e2e.cluster.layouts import AT_FIRST, AT_SECOND, guttered, neighbours, replicas
from e2e.cluster.stand_ins import FailingRouter
from harness import SlowLink, wait_until

pytestmark = pytest.mark.sanitized

BOTH_SERVERS = pytest.mark.parametrize("stock", [False, True], ids=["memlane", "memcached"])


def behind(router, host):
    return f"[pool main]\nservers = {host}\nrouter = {router}\nrouter-type = memcached-proxy\n"


@pytest.mark.parametrize("is_declared", [True, False], ids=["as a router", "as a server"])
def test_a_delete_that_a_router_fails_is_retried_and_hides_only_its_key(
        hosts, connect, cleanups, is_declared):
    host = hosts[0].start()
    connect([host]).set_many(data := rows(2000))
    router = cleanups.enter_context(FailingRouter(host, ["key:0"]))
    client = connect(behind(router, host) if is_declared else [router])
    assert client.delete("key:0") == "queued"
    assert statuses_of(client.run(request(DELETE, key) for key in list(data)[2:])) == {"ok"}
    assert client.settle(100) == "timed out"
    assert [result.status for result in client.get_many(list(data)[:3], options=OVER_TCP)] == [
        "unavailable", "ok", "miss"]
    assert host.get("key:0") == data["key:0"]
    router.failing.clear()
    assert client.settle() == "ok"
    assert client.get("key:0", options=OVER_TCP).status == "miss"


def test_a_delete_that_a_router_fails_outlasts_a_client_with_a_spool(
        hosts, connect, cleanups, spool):
    host = hosts[0].start()
    host.set("key", b"old")
    router = cleanups.enter_context(FailingRouter(host, ["key"]))
    client = connect(behind(router, host), spool=spool, rejoin_delay_ms=0)
    assert client.delete("key") == "server error"
    client.close()
    router.failing.clear()
    assert connect(behind(router, host), spool=spool, rejoin_delay_ms=0).get("key").status == "miss"


def test_more_deletes_than_the_queue_takes_leave_no_old_value(hosts, connect):
    client = connect([hosts[0].start()])
    client.set_many(data := rows(10100))
    hosts[0].kill()
    assert statuses_of(client.run(request(DELETE, key) for key in data)) == {"queued"}
    hosts[0].start()
    assert client.settle() == "ok"
    assert statuses_of(client.get_many(data)) == {"miss"}


@pytest.mark.parametrize("queue_keys", [10000, 1], ids=["queued", "flushed"])
def test_deletes_past_the_late_limit_leave_no_old_value(hosts, connect, cleanups, queue_keys):
    link = cleanups.enter_context(SlowLink(hosts[0].start().address))
    client = connect([link], late_limit=1024, tcp_timeout_ms=500, queue_limit=queue_keys)
    client.set_many(data := rows(520))
    keys = list(data)
    with link.dripping(0.02):
        client.run((request(DELETE, key) for key in keys[:500]), timeout_ms=20)
        for _ in range(12):
            client.settle(50)
        client.run((request(DELETE, key) for key in keys[500:]), timeout_ms=20)
    assert client.settle() == "ok" and client["late_refusals"] == 20
    assert statuses_of(connect([hosts[0]]).get_many(data)) == {"miss"}


@BOTH_SERVERS
@pytest.mark.parametrize("layout", [neighbours, guttered])
@pytest.mark.parametrize("verb", [DELETE, SET], ids=["delete", "set"])
def test_a_failover_finds_no_value_from_before_a_write(hosts, connect, stock, layout, verb):
    own, substitute = (host.start(stock=stock) for host in hosts[:2])
    for host in (own, substitute):
        host.set("key", b"old")
    assert connect(layout(own, substitute)).do(verb, "key", "new").status == "ok"
    own.kill()
    result = connect(layout(own, substitute)).get("key", options=OVER_TCP)
    assert (result.status, result.server) == ("miss", substitute.name)


def test_a_setting_spares_a_gutter_that_the_client_has_not_used(hosts, connect):
    own, gutter = (host.start() for host in hosts[:2])
    client = connect(guttered(own, gutter), gutter_deletes="after-use")
    assert client.set("key", "value") == client.delete("key") == "ok"
    assert gutter.stats()["delete_misses"] == 0


def test_a_dead_gutter_shows_in_a_writes_status_only_if_its_delete_is_lost(hosts, connect):
    client = connect(guttered(hosts[0].start(), hosts[1]), queue_limit=1, when_queue_full="report")
    assert [client.set(key, "value") for key in "ab"] == ["ok", "unavailable"]


@pytest.mark.parametrize("has_spool", [False, True], ids=["no spool", "spool"])
def test_another_client_finds_no_old_value_on_a_server_that_returns(
        hosts, connect, spool, has_spool):
    host = hosts[0].start("--cold-after", "auto")
    options = dict(spool=spool, rejoin_delay_ms=0) if has_spool else {}
    writer = connect([host], **options)
    writer.set_many({"deleted": "old", "kept": "value"})
    host.kill()
    assert writer.delete("deleted") == "queued"
    writer.close()
    host.start("--cold-after", "auto")
    assert values_of(connect([host], **options).get_many(["deleted", "kept"])) == {
        "deleted": None, "kept": b"value" if has_spool else None}


@BOTH_SERVERS
def test_a_set_that_a_hung_server_runs_late_is_deleted(hosts, connect, stock):
    host = hosts[0].start(stock=stock)
    client = connect([host], tcp_timeout_ms=300)
    wait_until(lambda: client.set("key", "first") == "ok")
    with host.frozen():
        assert client.set("key", "late") == client.delete("key") == "queued"
    assert client.settle() == "ok"
    assert host.get("key") is None


@pytest.mark.parametrize("verb", [SET, ADD], ids=["set", "add"])
def test_a_delete_waits_for_what_an_old_connection_may_yet_store(hosts, connect, relay_to, verb):
    """As on a server with one thread hung, while another takes the new connection."""
    relay = relay_to(host := hosts[0].start())
    client = connect(relay.names, tcp_timeout_ms=500)
    wait_until(lambda: client.delete("key") == "miss")
    with Batch(client, [request(DELETE, "key")]) as deleting:
        with relay.stalling():
            assert client.do(verb, "key", "late").status in ("queued", "unavailable")
            wait_until(lambda: client.process(10) or client["server_recoveries"], "the probe")
            deleting.start()
            client.settle(100)
        wait_until(lambda: host.stats()["cmd_set"], "the late value")
        assert client.settle() == "ok"
    assert host.get("key") is None


@BOTH_SERVERS
@pytest.mark.parametrize("verb", [SET, DELETE], ids=["set", "delete"])
def test_writes_that_reach_replicas_in_opposite_orders_leave_them_alike(
        hosts, connect, relay_to, stock, verb):
    first, second = (host.start(stock=stock) for host in hosts[:2])
    relay = relay_to(second)
    slow, quick = connect(replicas(first, relay.names[0])), connect(replicas(first, second))
    slow.set("key", "old")
    with Batch(slow, [request(SET, "key", "slow")]) as batch:
        with relay.stalling():
            batch.start()
            wait_until(lambda: slow.process(10) or first.get("key") == b"slow")
            assert quick.do(verb, "key", "quick").status == "ok"
        assert slow.settle() == "ok" == batch.results[0].status
    assert [connect(replicas(first, second), address=address).get("key").value
            for address in (AT_FIRST, AT_SECOND)] == 2 * [b"quick" if verb == SET else None]
    assert slow["replica_repairs"] == 1


@BOTH_SERVERS
def test_a_writer_that_dies_after_its_commit_leaves_a_value_for_ten_seconds(hosts, connect, stock):
    servers = [host.start(stock=stock) for host in hosts[:2]]
    connect(replicas(*servers)).set("key", "old")
    if (child := os.fork()) == 0:
        try:
            connect(replicas(*servers)).update("key", lambda: os._exit(0))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    for host in servers:
        assert 0 < int(host.command("mg key t").partition(b" t")[2]) <= 10
