# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Agreement with libmemcached and twemproxy on where keys go, and the routers' configurations."""

import contextlib
import ctypes
import json
import random
import selectors
import shutil
import socket
import time

import pytest

from harness.libmemlane import ADD, DELETE, DIRECT, SET, WHOLE_REGION, Batch, Config, request
from e2e.cluster.database import rows, sources_of, statuses_of, values_of
from harness import ROOT, Client, program, require, run, wait_until

EXAMPLE = ROOT / "tools/libmemlane/examples/cluster.ini"
ROUTER = ("127.0.0.1", 22121)
KEYS = [*rows(500), *rows(100, "clé:用户:")]


def routes(path, *words):
    return run(program("memlane"), "routes", "--cluster", path, *words).stdout


def pool_behind(router_type, servers):
    return f"""
        [pool main]
        servers = {" ".join(map(str, servers))}
        router = {ROUTER[0]}:{ROUTER[1]}
        router-type = {router_type}
        """


def listens(address):
    with contextlib.suppress(OSError), socket.create_connection(address):
        return True


@pytest.fixture
def start_twemproxy(hosts, spawn, cluster_file):
    nutcracker = shutil.which("nutcracker", path="/usr/sbin:/usr/local/sbin:/usr/bin")
    require(nutcracker, "nutcracker")

    def start(layout):
        settings = cluster_file(routes(cluster_file(layout + "[client]\ntcp-timeout-ms = 30000")))
        router = spawn(nutcracker, "-a", "127.0.0.1", "-c", settings)
        router.wait_for(lambda: listens(ROUTER), "its port")
        started.append(router)
        return router
    started = []
    yield start
    for router in started:
        router.kill()


def weighted_servers(count, weights):
    choose = random.Random(count)
    return [(f"127.0.2.{number + 1}", 11211 + number % 2, choose.choice(weights))
            for number in range(count)]


def spelled(servers):
    return [":".join(map(str, server)) for server in servers]


def placement(servers):
    with Config(servers=" ".join(spelled(servers))) as config:
        return [config.owners(key)[0] for key in KEYS]


# Single precision gives equal servers one digest fewer at 25, 47, 50 and 100. libmemcached aborts
# past 100.
@pytest.mark.parametrize("count", [1, 2, 3, 10, 25, 47, 50, 99, 100])
@pytest.mark.parametrize("weights", [(1,), (1, 2, 5, 100)], ids=["equal", "weighted"])
def test_keys_go_where_libmemcached_puts_them(count, weights):
    peer = ctypes.CDLL("libmemcached.so.11")
    peer.memcached_create.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(peer.memcached_create(None))
    ketama_weighted = 16
    peer.memcached_behavior_set(handle, ketama_weighted, ctypes.c_uint64(1))
    servers = weighted_servers(count, weights)
    for host, port, weight in servers:
        assert peer.memcached_server_add_with_weight(handle, host.encode(), port, weight) == 0
    theirs = [servers[peer.memcached_generate_hash(handle, key, ctypes.c_size_t(len(key)))]
              for key in map(str.encode, KEYS)]
    peer.memcached_free(handle)
    assert placement(servers) == spelled(server[:2] for server in theirs)


@pytest.mark.parametrize("count, weights", [(25, (1,)), (150, (1,)), (150, (1, 2, 5))])
def test_keys_go_where_twemproxy_puts_them(start_twemproxy, cleanups, count, weights):
    """The servers only listen, and note which keys reach them."""
    servers = weighted_servers(count, weights)
    selector = cleanups.enter_context(selectors.DefaultSelector())
    for server in servers:
        selector.register(cleanups.enter_context(socket.create_server(server[:2])),
                          selectors.EVENT_READ)
    start_twemproxy(pool_behind("twemproxy", spelled(servers)))
    cleanups.enter_context(Client(ROUTER)).send("".join(f"get {key}\r\n" for key in KEYS).encode())
    theirs = {}
    while len(theirs) < len(KEYS):
        for ready, _ in wait_until(lambda: selector.select(0.1), "the router's requests"):
            if ready.data is None:
                selector.register(cleanups.enter_context(ready.fileobj.accept()[0]),
                                  selectors.EVENT_READ, bytearray())
                continue
            ready.data.extend(ready.fileobj.recv(1 << 16))
            for line in ready.data.split(b"\r\n")[:-1]:
                theirs[line.split()[1].decode()] = ready.fileobj.getsockname()
    assert placement(servers) == spelled(theirs[key] for key in KEYS)


def test_10000_keys_written_through_twemproxy_are_found_by_direct_udp_gets(
        hosts, connect, start_twemproxy):
    servers = [host.start() for host in hosts[:5]]
    servers[0].start_data_plane()
    layout = pool_behind("twemproxy", [f"{host}:{weight}"
                                       for host, weight in zip(servers, (1, 1, 2, 3, 5))])
    start_twemproxy(layout)
    data = rows(10000)
    with Client(ROUTER) as through_router:
        assert {through_router.set(key, value) for key, value in data.items()} == {b"STORED"}
    client = connect(layout)
    assert values_of(client.get_many(data)) == data
    assert (client["udp_keys"], client["tcp_connects"]) == (10000, 0)
    assert all(server.stats()["curr_items"] > 500 for server in servers)
    assert servers[0].stats()["udp_answered_dataplane"] > 0
    assert servers[0].stats()["udp_answered_control"] == 0


def test_a_servers_own_error_is_not_taken_for_twemproxys(hosts, connect, start_twemproxy):
    # The value is small, as twemproxy hangs up on an answer that comes while it is still sending.
    layout = pool_behind("twemproxy", [hosts[0].start("-I", "1k")])
    start_twemproxy(layout)
    result = connect(layout).do(SET, "key", bytes(2000))
    assert "too large" in result.message and result.status == "server error"


def test_writes_cross_twemproxy_where_it_can_carry_them(hosts, connect, start_twemproxy):
    layout = pool_behind("twemproxy", [host.start() for host in hosts[:2]])
    router = start_twemproxy(layout)
    client = connect(layout)
    client.set_many(data := rows(50))
    assert (client["router_writes"], client["tcp_connects"]) == (50, 1)
    assert client.set("key", "value", version=3) == client.delete("key", holdoff_s=2) == "ok"
    assert sources_of(client.fetch_many(more := rows(9, "more:"), more)) == {"loader"}
    assert client["router_writes"] == 50

    hosts[0].kill()
    missed = next(key for key in data if client.config.owners(key) == [hosts[0].name])
    assert client.delete(missed) == "queued"
    hosts[0].start()
    router.kill()
    assert client.settle() == "ok" and hosts[0].get(missed) is None
    assert {client.delete(key) for key in data} == {"ok", "miss"}
    assert statuses_of(client.get_many(data)) == {"miss"}


def test_a_late_set_in_a_cold_cluster_holds_off_copies_despite_twemproxy(
        hosts, connect, start_twemproxy):
    layout = pool_behind("twemproxy", [hosts[0].start()]) + f"""cluster = cold
        [cluster cold]
        mode = cold
        warm-from = warm
        [pool warm]
        cluster = warm
        servers = {hosts[1].start()}
        """
    start_twemproxy(layout)
    client = connect(layout)
    with Batch(client, [request(SET, "key", "late")], timeout_ms=1) as batch:
        batch.start()
        time.sleep(0.01)
        client.process()
    assert client.settle() == "ok"
    assert client.do(ADD, "key", "copy").status == "refused" and hosts[0].get("key") is None


@pytest.mark.parametrize("router_type", ["mcrouter", "memcached-proxy"])
def test_all_requests_cross_a_router_with_a_hash_of_its_own(hosts, connect, router_type):
    """A memlane takes the router's place, as it speaks the dialects of both."""
    client = connect(f"[pool]\nservers = {hosts[1]}\nrouter = {hosts[0].start()}\n"
                     f"router-type = {router_type}")
    database = rows(20)
    for source in ("loader", "pool"):
        results = client.fetch_many(database, database)
        assert values_of(results) == database and sources_of(results) == {source}
    assert client["udp_requests"] == 0 and client["tcp_connects"] == 1
    assert (client.set("key", "value", version=1) == "ok") == (router_type != "mcrouter")


def test_owners_name_a_router_only_for_what_it_carries():
    with Config(EXAMPLE) as config:
        [owner] = config.owners("user:7")
        assert config.owners("user:7", SET) == ["127.0.0.1:22121"]
        for fields in (dict(holdoff_s=2), dict(version=1), dict(options=DIRECT)):
            assert config.owners("user:7", DELETE, **fields) == [owner]
        assert len(config.owners("flag:x", DELETE, options=WHOLE_REGION)) == 3
        assert config.owners("video:1", DELETE, options=WHOLE_REGION) == ["192.0.2.21:11211"]
        assert config.owners("bad key") == config.owners("key", cluster="none") == []


def test_routes_say_what_each_router_cannot_do():
    assert routes(EXAMPLE) == routes(EXAMPLE, "twemproxy")
    assert "east-a-config is left out, as it has replicas" in routes(EXAMPLE)
    assert "cannot weigh servers" in routes(EXAMPLE, "memcached-proxy")
    text = routes(EXAMPLE, "mcrouter")
    assert "no ketama" in text and "WARNING: give [pool east-a-main] a router" in text
    settings = json.loads("".join(line for line in text.splitlines() if not line.startswith("//")))
    assert set(settings["route"]["policies"]) == {"config:", "flag:", "video:"}
    assert settings["pools"]["east-a-config.2"] == {"servers": ["192.0.2.5:11211"]}
    wildcard = settings["route"]["wildcard"]["operation_policies"]["get"]
    assert wildcard["normal"]["hash"]["weights"] == [0.5, 0.5, 1]
    assert (wildcard["failover"]["pool"], wildcard["failover_exptime"]) == ("east-a-gutter", 10)


@pytest.mark.parametrize("is_named", [True, False], ids=["as a router", "as a server"])
def test_twemproxy_carries_writes_and_no_claim_to_replay_them(
        hosts, connect, start_twemproxy, relay_to, is_named):
    relay = relay_to(hosts[0].start())
    layout = pool_behind("twemproxy", relay.names)
    start_twemproxy(layout)
    client = connect(layout if is_named else ["%s:%d" % ROUTER], replays_deletes="yes")
    assert (client.set("key", "value"), client.delete("key")) == ("ok", "ok")
    assert client["server_failures"] == 0
    assert client["tcp_connects"] == (1 if is_named else 2)
    assert len(relay.streams) == 1 and b"mn" not in relay.streams[0]


def test_twemproxy_is_given_no_pool_whose_keys_it_would_move(tmp_path):
    path = tmp_path / "cluster.ini"
    path.write_text("[pool main]\nservers = 127.0.0.1:1 127.0.0.1:2\nplacement = dalli\n")
    printed = routes(path, "twemproxy")
    assert "Pool main is left out" in printed and "127.0.0.1:1" not in printed
