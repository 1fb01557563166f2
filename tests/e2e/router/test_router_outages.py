# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A server is away, and comes back with what it held."""

import threading

import pytest

from e2e.cluster.relay import Relay
from e2e.protocol import wire
from e2e.router.fleet import (MEMLANE, await_servers, delete_all, outcome_of_get, rows,
                              values_at)
from harness import free_port, run, wait_until

DATA = rows(90)


def fill(fleet, router):
    """Stores DATA, and returns the keys of the first server."""
    router.connect().set_many(DATA.items())
    return fleet.locate(DATA)[0]


def without(keys):
    return {key: value for key, value in DATA.items() if key not in keys}


@pytest.mark.sanitized
def test_a_dead_servers_key_is_an_error_alone_and_left_out_of_a_multiget(fleet):
    router = fleet.start().router()
    lost, client = fill(fleet, router), router.connect()
    fleet.servers[0].kill()
    for line in b"get %b", b"gets %b", b"gat 9 %b", b"mg %b v", b"mg %b s", b"touch %b 9":
        reply = client.command(line % lost[0])
        assert reply.startswith(b"SERVER_ERROR ") and fleet.servers[0].endpoint in reply.decode()
    temporary_failure = 0x86
    assert wire.ask(router.connect(), wire.packet(wire.GET, lost[0])).status == temporary_failure
    assert values_at(client, DATA) == without(lost)
    assert client.command(b"mg %b v q\r\nmg %b v q T9\r\nmn" % (lost[0], lost[0])) == b"MN"


def test_dalli_keeps_its_replies_in_step_past_keys_that_fail(fleet):
    """It takes an error among quiet gets for their end, and later values for later requests'."""
    router = fleet.start().router()
    script = """
        client = Dalli::Client.new(ARGV[0], socket_timeout: 20)
        keys = (0...90).map { |number| "key:#{number}" }
        keys.each { |key| client.set(key, key) }
        Process.kill("KILL", ARGV[1].to_i)
        puts client.get_multi("x y" + "z" * 200, *keys).select { |key, value| key == value }.keys
        puts client.get(ARGV[2])"""
    alive = [key.decode() for key in without(fleet.locate(DATA)[0])]
    output = run("ruby", "-rdalli", "-e", script, router.endpoint, fleet.servers[0].pid, alive[0])
    fleet.servers[0].kill()
    assert output.stdout.split() == [*alive, alive[0]]


@pytest.mark.root
@pytest.mark.sanitized
@pytest.mark.parametrize("how", ["reload", "kill"])
def test_a_set_that_a_hung_server_runs_late_does_not_outlast_the_routers_client(fleet, how):
    """The server answers a new connection, and only then reads the old one."""
    [server] = fleet.start(["memlane"], "").servers
    with Relay([server], port=free_port()) as relay:
        fleet.lay_out(f"[pool main]\nservers = {relay.names[0]}\n")
        router = fleet.router(tcp_timeout_ms=1000)
        client = router.connect()
        assert client.get("key") is None
        with relay.stalling():
            assert client.set("key", "late").startswith(b"SERVER_ERROR")
            if how == "reload":
                router.reload()
            else:
                router.kill()
                router = fleet.restart(router)
            wait_until(lambda: server.stats()["cmd_set"], "the notice of a wait for the set")
        wait_until(lambda: server.stats()["cmd_set"] == 2, "the late set")
        assert router.connect().get("key") is None


def test_an_applications_own_key_does_not_pass_for_the_replay_notice(fleet):
    for server in fleet.start().servers:
        server.connect().set("memlane-replaying", "for ever")
    assert fleet.router(rejoin_delay_ms=1, timeout_ms=5000).connect().set("key", "1") == b"STORED"


@pytest.mark.parametrize("request_text", [
    "set {} 0 0 1|x|", "replace {} 0 0 1|x|", "append {} 0 0 1|x|", "cas {} 0 0 1 1|x|",
    "incr {} 1|", "ms {} 1|x|", "ma {}|", "md {} C1|"])
def test_a_write_that_a_server_missed_fails_and_removes_the_old_value(fleet, request_text):
    router = fleet.start().router()
    key, client = fill(fleet, router)[0], router.connect()
    fleet.servers[0].kill()
    assert wire.exchange(client, request_text.format(key.decode())).startswith("SERVER_ERROR ")
    fleet.restart(fleet.servers[0])
    await_servers(router)
    assert values_at(client, DATA) == without([key])


@pytest.mark.sanitized
def test_the_spool_is_replayed_after_the_router_was_killed(fleet):
    router = fleet.start().router("-t", 2)
    deleted = fill(fleet, router)[:6]
    fleet.servers[0].kill()
    delete_all(router.connect(), deleted[:3])
    assert router.connect().command(b"md " + deleted[3]) == b"HD"
    assert router.connect().command(b"md %b I" % deleted[4]) == b"HD"
    assert wire.ask(router.connect(), wire.packet(wire.DELETE, deleted[5])).status == 0
    router.kill()
    assert values_at(fleet.restart(fleet.servers[0]).connect(), deleted).keys() == set(deleted)
    router = fleet.restart(router)
    for _ in range(2):
        assert values_at(router.connect(), DATA) == without(deleted)
    wait_until(lambda: router.stats()["spool_bytes"] == 0, "an empty spool")


def test_a_flush_that_a_server_missed_is_made_up(fleet):
    router = fleet.start().router()
    fill(fleet, router)
    fleet.servers[0].kill()
    assert router.connect().command("flush_all") == b"OK"
    router.kill()
    fleet.restart(fleet.servers[0])
    assert values_at(fleet.restart(router).connect(), DATA) == {}


def test_a_delete_that_a_hung_server_missed_holds_on_every_thread(fleet):
    router = fleet.start().router("-t", 2, tcp_timeout_ms=300, udp_timeout_ms=50)
    key = fill(fleet, router)[0]
    clients = [router.connect() for _ in range(4)]
    assert {client.get(key) for client in clients} == {DATA[key]}
    with fleet.servers[0].frozen():
        assert clients[0].delete(key) == b"DELETED"

    def is_missing():
        outcomes = {outcome_of_get(client, key) for client in clients}
        assert outcomes <= {None, b"SERVER_ERROR"}
        return outcomes == {None}
    wait_until(is_missing, "the server to be read again")


@pytest.mark.parametrize("stock_client_writes", [False, True])
def test_a_cache_that_only_routers_write_stays_warm(fleet, stock_client_writes):
    router = fleet.start(MEMLANE, flags=["--cold-after", "auto"]).router("-t", 2)
    own = fill(fleet, router)
    assert fleet.router().connect().command(b"append %b 0 0 0" % own[1], "") == b"STORED"
    if stock_client_writes:
        fleet.servers[0].connect().set("other", "value")
    fleet.servers[0].kill()
    delete_all(router.connect(), own[:1])
    fleet.restart(fleet.servers[0])
    await_servers(router)
    assert values_at(router.connect(), DATA) == without(own if stock_client_writes else own[:1])


@pytest.mark.sanitized
def test_past_the_spools_limit_the_server_is_flushed(fleet):
    router = fleet.start().router(spool_limit="1k")
    own = fill(fleet, router)
    fleet.servers[0].kill()
    delete_all(router.connect(), [*rows(1000, "absent:"), own[0]])
    assert router.stats()["spool_bytes"] <= 1024
    router.kill()
    fleet.restart(fleet.servers[0])
    assert values_at(fleet.restart(router).connect(), DATA) == without(own)


@pytest.mark.parametrize("spooled", [1, 100_000])
def test_another_router_waits_for_the_replay(fleet, spooled):
    """The key's delete is the last in the spool. The reader is given more than its default delay,
    for a busy machine's sake, and the long replay is slowed down to outlast that."""
    layout = "[pool main]\nservers = {1} {2}\n[pool first]\nprefix = key:\nservers = {0}\n"
    fleet.start(layout=layout)
    writer, reader = fleet.router(probe_interval_ms=None), fleet.router(rejoin_delay_ms=700)
    key, client = fill(fleet, writer)[0], reader.connect()
    assert client.get(key) == DATA[key]
    fleet.servers[0].kill()
    assert outcome_of_get(client, key) == b"SERVER_ERROR"
    delete_all(writer.connect(), [*rows(spooled - 1, "key:absent:"), key])
    outcomes, is_over = set(), threading.Event()

    def read():
        while not is_over.wait(0.001):
            outcomes.add(outcome_of_get(client, key))
    thread = threading.Thread(target=read)
    thread.start()
    try:
        server = fleet.restart(fleet.servers[0])
        if spooled > 1:
            wait_until(lambda: server.stats()["delete_misses"] > 0, "the replay to begin")
            for _ in range(3):
                with writer.frozen():
                    is_over.wait(0.3)
                is_over.wait(0.002)
        wait_until(lambda: None in outcomes, "the server to be read again")
    finally:
        is_over.set()
        thread.join()
    assert outcomes <= {b"SERVER_ERROR", None}
    assert values_at(client, DATA) == without([key])
