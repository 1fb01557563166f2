# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The generated routes of mcrouter and of memcached's proxy leave no stale value unreported."""

import contextlib
from types import SimpleNamespace

import pytest

from e2e.cluster.route_models import Mcrouter, MemcachedProxy
from harness import program, run

MODELS = {"mcrouter": Mcrouter, "memcached-proxy": MemcachedProxy}
both_routers = pytest.mark.parametrize("router_type", MODELS)
PLAIN_WRITES = ["set k 0 0 1\r\n2\r\n", "delete k\r\n"]
# Each changes a key that holds 1.
DEPENDENT_WRITES = ["replace k 0 0 1\r\n2\r\n", "append k 0 0 1\r\n2\r\n", "incr k 1\r\n",
                    "cas k 0 0 1 {cas}\r\n2\r\n"]
DEPENDENT_META_WRITES = ["ms k 1 C{cas}\r\n2\r\n", "ms k 1 MA\r\n2\r\n", "md k C{cas}\r\n",
                         "ma k\r\n"]


@pytest.fixture
def lay_out(start_memlane, cluster_file, cleanups):
    def start(router_type, replicas=1):
        *servers, gutter = (start_memlane("-t", 1) for _ in range(replicas + 1))
        path = cluster_file("[pool main]\n" + "".join(f"replica = {s.endpoint}\n" for s in servers)
                            + f"[gutter spare]\nservers = {gutter.endpoint}\n")
        text = run(program("memlane"), "routes", "--cluster", path, router_type).stdout
        router = cleanups.enter_context(contextlib.closing(MODELS[router_type](text)))
        return SimpleNamespace(route=router.route, servers=servers, gutter=gutter.connect(),
                               copies=[server.connect() for server in servers])
    return start


def dependent_writes(router_type):
    return DEPENDENT_WRITES + DEPENDENT_META_WRITES * (router_type == "memcached-proxy")


def store_one(client):
    """Stores 1 under the key, and returns its CAS."""
    return client.command("ms k 1 c", "1").decode().removeprefix("HD c")


@both_routers
@pytest.mark.parametrize("replicas", [1, 2])
def test_a_write_that_a_server_missed_is_an_error(lay_out, router_type, replicas):
    pool = lay_out(router_type, replicas)
    pool.servers[0].kill()
    for write in PLAIN_WRITES + dependent_writes(router_type):
        cas = store_one(pool.gutter if replicas == 1 else pool.copies[1])
        assert pool.route(write.format(cas=cas)).startswith("SERVER_ERROR"), write


@both_routers
def test_the_gutter_follows_writes_while_it_is_read(lay_out, router_type):
    pool = lay_out(router_type)
    assert pool.route(PLAIN_WRITES[0]) == "STORED" and pool.gutter.get("k") is None
    pool.servers[0].kill()
    pool.route("set k 0 0 1\r\n3\r\n")
    assert pool.route("get k\r\n") == "VALUE k 0 1 3"
    assert 0 < int(pool.gutter.command("mg k t").removeprefix(b"HD t")) <= 10
    pool.route("delete k\r\n")
    assert pool.route("get k\r\n") == "END"


def test_no_write_gives_the_gutter_a_lasting_value(lay_out):
    pool = lay_out("memcached-proxy")
    pool.servers[0].kill()
    for write in "replace k 0 0 1\r\n2\r\n", "touch k 0\r\n", "mg k T0\r\n", "ms k 1\r\n2\r\n":
        pool.gutter.command("set k 0 10 1", "1")
        pool.route(write)
        assert pool.gutter.command("mg k t") != b"HD t-1", write


@both_routers
def test_no_replica_keeps_a_refused_add(lay_out, router_type):
    pool = lay_out(router_type, replicas=2)
    store_one(pool.copies[0])
    assert pool.route("add k 0 0 1\r\n2\r\n") != "STORED"
    assert [copy.get("k") for copy in pool.copies] == [b"1", None]


@both_routers
def test_replicas_never_hold_different_values(lay_out, router_type):
    pool = lay_out(router_type, replicas=2)
    for write in dependent_writes(router_type):
        store_one(pool.copies[1])
        cas = [store_one(pool.copies[0]) for _ in range(2)][-1]
        reply = pool.route(write.format(cas=cas))
        first, second = (copy.get("k") for copy in pool.copies)
        if router_type == "mcrouter":
            assert "replicas" in reply and (first, second) == (b"1", b"1"), write
        else:
            assert "ERROR" not in reply and first != b"1" and second is None, write
    for write, value in zip(PLAIN_WRITES, (b"2", None)):
        assert "ERROR" not in pool.route(write)
        assert [copy.get("k") for copy in pool.copies] == [value, value]
