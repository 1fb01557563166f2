# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""When a client tells a server that it replays the deletes that the server misses."""

import socket

import pytest

from harness.libmemlane import ADD, DELETE, SET, request
from e2e.cluster.database import statuses_of
from harness import program, run, wait_until

pytestmark = pytest.mark.sanitized

VERSION, CLAIM, DELETE_LINE = b"version\r\n", b"mn replays-deletes\r\n", b"delete key\r\n"


@pytest.fixture
def connect(connect, spool):
    """With a spool, unless the test says otherwise, and with no probes after the first."""
    return lambda layout, **options: connect(layout, **{
        "spool": spool, "rejoin_delay_ms": 0, "probe_interval_ms": 60000, **options})


def without_probes(stream):
    """Each connection has one `version` to open it, and any later one is a probe."""
    opening, version, rest = bytes(stream).partition(VERSION)
    return opening + version + rest.replace(VERSION, b"")


@pytest.mark.parametrize("stock", [False, True], ids=["memlane", "memcached"])
def test_both_servers_take_the_claim_for_a_noop(hosts, stock):
    assert hosts[0].start(stock=stock).command(CLAIM.rstrip()) == b"MN"


@pytest.mark.parametrize("stock, settings, claim", [
    (False, {}, CLAIM),
    (False, dict(spool=None), b""),
    (False, dict(spool=None, replays_deletes="yes"), CLAIM),
    (False, dict(replays_deletes="no"), b""),
    (True, {}, CLAIM),
])
def test_it_comes_first_where_it_is_true(hosts, connect, relay_to, stock, settings, claim):
    relay = relay_to(hosts[0].start(stock=stock))
    assert connect(relay.names, **settings).delete("key") == "miss"
    assert list(map(without_probes, relay.streams)) == [claim + VERSION + DELETE_LINE]


def test_each_new_connection_makes_it_again(hosts, connect, relay_to):
    relay = relay_to(hosts[0].start())
    client = connect(relay.names)
    assert client.delete("key") == "miss"
    hosts[0].kill()
    hosts[0].start()
    assert client.delete("key") == "miss"
    assert list(map(without_probes, relay.streams)) == 2 * [CLAIM + VERSION + DELETE_LINE]


def test_a_server_that_was_dead_or_hung_gets_it_on_its_return(hosts, connect, cleanups):
    client = connect([hosts[0]], tcp_timeout_ms=100)
    assert client.delete("key") == "queued" and client["tcp_connects"] == 1
    with hosts[0].namespace.entered():
        hung = cleanups.enter_context(socket.create_server(hosts[0].address))
    wait_until(lambda: client.process(10) or client["tcp_connects"] >= 4, "three probes")
    for _ in range(2):
        assert cleanups.enter_context(hung.accept()[0]).recv(100) == CLAIM + VERSION


def test_a_write_that_no_queue_stands_behind_goes_without_it(hosts, connect, relay_to):
    relay = relay_to(hosts[0].start())
    client = connect(relay.names)
    server = client.config.server(relay.names[0])
    assert client.do(ADD, "key", "a", server=server).status == "ok"
    results = client.run([request(DELETE, "key", server=server), request(SET, "other", "b")])
    assert statuses_of(results) == {"ok"}
    assert list(map(without_probes, relay.streams)) == [
        CLAIM + VERSION + b"add key 0 0 1\r\na\r\n",
        VERSION + DELETE_LINE + b"set other 0 0 1\r\nb\r\n"]


def test_a_command_that_exits_at_once_does_not_make_it(hosts, relay_to, cluster_file):
    relay = relay_to(hosts[0].start())
    hosts[0].set("key", "value")
    path = cluster_file(f"[pool main]\nservers = {relay.names[0]}\n")
    run(program("memlane"), "delete", "--cluster", path, "key")
    assert relay.streams == [VERSION + DELETE_LINE]


@pytest.mark.parametrize("claim, kept", [("auto", b"v"), ("no", None)])
def test_a_crash_keeps_the_cache_of_a_client_that_replays(hosts, connect, claim, kept):
    host = hosts[0].start("--cold-after", "auto")
    client = connect([host], replays_deletes=claim)
    assert client.set("kept", "v") == client.set("deleted", "v") == "ok"
    host.kill()
    client.delete("deleted")
    host.start("--cold-after", "auto")
    client.settle()
    assert (host.get("kept"), host.get("deleted")) == (kept, None)
