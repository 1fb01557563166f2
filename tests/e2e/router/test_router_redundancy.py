# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Pools, replicas, the gutter, fall-back and warm-up, as a router's clients meet them."""

import pytest

from e2e.router.fleet import (MEMLANE, MIXED, WITH_GUTTER, await_servers, delete_all, rows,
                              values_at)

DATA = rows(120)
REPLICAS = "[pool main]\nreplica = {0}\nreplica = {1}\nreplica = {2}\n"
TWO_CLUSTERS = """
[cluster home]
mode = %s
%s
[cluster other]
mode = serving
[pool home-main]
cluster = home
servers = {0} {1}
[pool other-main]
cluster = other
servers = {2}
"""


def only(keys):
    return {key: DATA[key] for key in keys}


@pytest.mark.parametrize("layout", [
    "[pool main]\nservers = {0}:2 {1} {2}\n",
    "[pool main]\nservers = {0} {1} {2}\nplacement = pymemcache\n",
    "[pool main]\nservers = {0} {1}\n[pool ones]\nprefix = key:1\nservers = {2}\n",
    "[pool main]\nreplica = {0} {1}\nreplica = {2}\n",
], ids=["weights", "placement", "prefixes", "replicas"])
def test_keys_go_where_locate_says(fleet, layout):
    client = fleet.start(MIXED, layout).router().connect()
    client.set_many(DATA.items())
    located = fleet.locate(DATA, "owner", "replica")
    assert all(located) and fleet.held(DATA) == located
    assert values_at(client, DATA) == DATA
    delete_all(client, DATA)
    assert fleet.held(DATA) == [[], [], []]


@pytest.mark.parametrize("survivor", range(3))
def test_any_one_replica_serves_reads_and_sets(fleet, survivor):
    router = fleet.start(layout=REPLICAS).router()
    client = router.connect()
    client.set_many(DATA.items())
    dead = [server for number, server in enumerate(fleet.servers) if number != survivor]
    for server in dead:
        server.kill()
    assert values_at(client, DATA) == DATA
    assert (client.set("key:0", "new"), client.delete("key:1")) == (b"STORED", b"DELETED")
    assert (client.get("key:0"), client.get("key:1")) == (b"new", None)
    for server in dead:
        fleet.restart(server)
    await_servers(router)
    # A replica that missed the set gets a delete in its place.
    for server in fleet.servers:
        assert values_at(server.connect(), ["key:0", "key:1"]) == (
            {b"key:0": b"new"} if server is fleet.servers[survivor] else {})
    assert values_at(client, ["key:0", "key:1"]) in ({}, {b"key:0": b"new"})


def test_no_replica_keeps_the_value_from_before_a_change(fleet):
    client = fleet.start(MIXED, REPLICAS).router().connect()
    changes = [("incr key 1", None, b"11"), ("append key 0 0 1", "x", b"10x"),
               ("replace key 0 0 1", "y", b"y"), ("cas key 0 0 1 {}", "z", b"z"),
               ("ma key D5", None, b"15"), ("ms key 1 MP", "w", b"w10")]
    for line, data, due in changes:
        client.set("key", "10")
        client.command(line.format(client.get_many(["key"], "gets")[b"key"].cas), data)
        assert client.get("key") == due, line
        assert {server.connect().get("key") for server in fleet.servers} <= {due, None}


@pytest.mark.sanitized
def test_the_gutter_stands_in_for_a_dead_server(fleet):
    router = fleet.start([*MEMLANE, "memcached"], WITH_GUTTER).router("-t", 2)
    client, gutter = router.connect(), fleet.servers[3].connect()
    client.set_many(DATA.items())
    lost = fleet.locate(DATA)[0]
    fleet.servers[0].kill()
    assert values_at(client, DATA) == only(DATA.keys() - lost)
    assert {client.set(key, "meanwhile") for key in lost[:2]} == {b"STORED"}
    assert router.connect().get(lost[0]) == gutter.get(lost[0]) == b"meanwhile"
    assert 0 < int(gutter.command(b"mg %b t" % lost[0]).removeprefix(b"HD t")) <= 100
    assert client.delete(lost[0]) == b"DELETED" and client.get(lost[0]) is None

    fleet.restart(fleet.servers[0])
    await_servers(router)
    assert values_at(client, DATA) == only(DATA.keys() - lost[:2])
    # A second outage must not bring back the first one's value.
    assert router.connect().set(lost[1], "later") == b"STORED"
    fleet.servers[0].kill()
    assert client.get(lost[1]) is None


@pytest.mark.parametrize("cause", ["dead", "drained"])
def test_reads_fall_back_to_another_cluster(fleet, cause):
    fleet.start(layout=TWO_CLUSTERS % ("serving", ""))
    router = fleet.router()
    client = router.connect()
    client.set_many(DATA.items())
    spare = rows(120, value="spare")
    fleet.servers[2].connect().set_many(spare.items())
    assert values_at(client, DATA) == DATA
    if cause == "dead":
        for server in fleet.servers[:2]:
            server.kill()
    else:
        fleet.lay_out(TWO_CLUSTERS % ("drained", ""))
        router.reload()
    assert values_at(client, DATA) == spare
    assert (client.set("key:0", "new"), client.delete("key:1")) == (b"STORED", b"DELETED")
    assert (client.get("key:0"), client.get("key:1")) == (b"new", None)

    if cause == "dead":
        for server in fleet.servers[:2]:
            fleet.restart(server)
    else:
        fleet.lay_out(TWO_CLUSTERS % ("serving", ""))
        router.reload()
    await_servers(router)
    assert values_at(client, DATA) == only(list(DATA)[2:])


@pytest.mark.sanitized
def test_a_cold_cluster_warms_from_another(fleet):
    fleet.start(layout=TWO_CLUSTERS % ("cold", "warm-from = other"))
    warm, client = fleet.servers[2].connect(), fleet.router().connect()
    warm.set_many(DATA.items(), ttl=1000)
    delete_all(client, [b"key:0"])
    assert warm.get("key:0") is None
    rest = only(list(DATA)[1:])
    assert values_at(client, DATA) == rest
    assert fleet.held(rest)[:2] == fleet.locate(rest)[:2]
    assert 900 < int(client.command("mg key:1 t").removeprefix(b"HD t")) <= 1001
    assert client.set("key:1", "new") == b"STORED"
    assert (client.get("key:1"), warm.get("key:1")) == (b"new", None)
