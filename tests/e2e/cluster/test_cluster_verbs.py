# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""memcached's further commands through the library: on one server, and across a cluster."""

import time

import pytest

from harness.libmemlane import (ADD, ANY_KEY, APPEND, AS_STORED, CAS, DECR, DELETE, EXPTIME, FILL,
                                FLUSH_ALL, GAT, GET, INCR, LEASE, META, NO_CAS, OVER_TCP, PREPEND,
                                RELEASE, REPLACE, SET, TOUCH, WITH_CAS, WITH_DETAILS, Batch,
                                request)
from e2e.cluster.database import rows, statuses_of, values_of
from e2e.cluster.layouts import AT_FIRST, AT_SECOND, guttered, neighbours, replicas, warming
from harness import wait_until

pytestmark = pytest.mark.sanitized

# Each changes a value of "10" to the one given, or with None removes it.
CHANGES = [(CAS, dict(value="7"), b"7"), (REPLACE, dict(value="7"), b"7"),
           (APPEND, dict(value="7"), b"107"), (PREPEND, dict(value="7"), b"710"),
           (INCR, dict(delta=7), b"17"), (META, dict(meta=b"ms", value="7"), b"7"),
           (META, dict(meta=b"ma D7"), b"17"), (META, dict(meta=b"md"), None)]
KEYS = pytest.mark.parametrize("key", ["key", "a key\0with\r\nanything"], ids=["plain", "base64"])


@pytest.fixture(params=[False, True], ids=["memlane", "memcached"])
def start(request, hosts):
    """start(count) gives that many servers, of each kind in turn."""
    return lambda count: [host.start(stock=request.param) for host in hosts[:count]]


def ttl_at(host, key):
    return int(host.command(f"mg {key} t").partition(b" t")[2])


def lease_of(client, result):
    return dict(cas=result.cas, lease_server=client.config.server(result.server))


@KEYS
def test_each_verb_does_what_memcacheds_does(start, connect, key):
    client = connect(start(1))

    def do(verb, value=b"", options=0, **fields):
        return client.do(verb, key, value, options=options | ANY_KEY, key_length=len(key), **fields)
    assert [do(verb, "1").status for verb in (REPLACE, APPEND, PREPEND)] == ["refused"] * 3
    assert {do(verb, cas=1).status for verb in (CAS, INCR, DECR, TOUCH, GAT, DELETE)} == {"miss"}

    stored = do(ADD, "10", WITH_CAS, flags=3)
    assert do(GET, options=WITH_CAS).cas == stored.cas not in (0, NO_CAS)
    assert [do(CAS, "20", cas=cas).status for cas in (0, NO_CAS, stored.cas, stored.cas)] == [
        "refused", "refused", "ok", "refused"]
    assert do(REPLACE, "30", flags=5, ttl_s=500).status == "ok"
    assert do(APPEND, "4").status == do(PREPEND, "2").status == "ok"
    found = do(GET, options=WITH_DETAILS)
    assert (found.value, found.flags) == (b"2304", 5) and 400 < found.ttl_s <= 500

    assert [do(INCR, delta=6).number, do(DECR, delta=10).number] == [2310, 2300]
    assert do(TOUCH, ttl_s=100).status == "ok" and 0 < do(GET, options=WITH_DETAILS).ttl_s <= 100
    found = do(GAT, ttl_s=900)
    assert (found.value, found.flags, found.cas) == (b"2300", 5, do(GET, options=WITH_CAS).cas)
    assert 800 < do(GET, options=WITH_DETAILS).ttl_s <= 900
    assert [do(DECR, delta=9999).number, do(INCR, delta=2 ** 64 - 1).number] == [0, 2 ** 64 - 1]
    assert [do(DELETE).status, do(GET).status] == ["ok", "miss"]
    assert client["tcp_connects"] == 1


@KEYS
def test_counting_with_a_word_leaves_the_connection_sound(start, connect, key):
    client = connect(start(1))
    named = dict(options=ANY_KEY, key_length=len(key))
    results = client.run([request(SET, key, "word", **named), request(INCR, key, delta=1, **named),
                          request(DECR, key, delta=1, **named), request(GET, key, **named),
                          request(META, key, meta=b"ma", **named), request(SET, "next", "1")])
    assert [result.status for result in results] == [
        "ok", "not numeric", "not numeric", "ok", "not numeric", "ok"]
    assert results[3].value == b"word" and client["tcp_connects"] == 1


def test_keys_that_differ_in_any_byte_are_kept_apart(start, connect):
    client = connect(start(1))
    keys = [b"k%ck" % byte for byte in range(128)] + [
        b"k", b"k\r", b"k ", b"k\0", b"noreply", b"k" * 250, b" " * 186]

    def on_all(verb, options=0):
        return client.run(request(verb, key, key, key_length=len(key), options=ANY_KEY | options)
                          for key in keys)
    assert statuses_of(on_all(SET)) == {"ok"}
    for verb, options in ((GET, 0), (GET, OVER_TCP), (GET, AS_STORED | OVER_TCP), (GAT, 0)):
        assert [result.value for result in on_all(verb, options)] == keys
    assert statuses_of(on_all(TOUCH)) == statuses_of(on_all(DELETE)) == {"ok"}
    assert statuses_of(on_all(GET)) == {"miss"}
    assert client.get(" " * 187, options=ANY_KEY).status == client.get("a b").status == "invalid"


def test_a_meta_command_gets_the_servers_own_reply(start, connect):
    client = connect(start(1))

    def meta(words, value=b""):
        result = client.do(META, "key", value, meta=words)
        return result.status, result.reply, result.value
    assert meta(b"mg v") == ("miss", b"EN", None)
    assert meta(b"ms F9 Otag", "value") == ("ok", b"HD Otag", None)
    assert meta(b"ms ME", "other") == ("refused", b"NS", None)
    assert meta(b"mg v f k") == ("ok", b"VA 5 f9 kkey", b"value")
    assert meta(b"me")[1].startswith(b"ME key ")
    assert meta(b"ms !", "flush_all")[0] == "server error"
    assert meta(b"mg s") == ("ok", b"HD s5", None)
    assert [meta(b"md"), meta(b"md")] == [("ok", b"HD", None), ("miss", b"NF", None)]
    for words in (None, b"", b"mn", b"get", b"mgv", b"mg q", b"mg v b", b"mg v\r\nflush_all"):
        assert meta(words)[0] == "invalid"
    assert [client.do(META, "a\r\nb", meta=words, options=ANY_KEY).status
            for words in (b"mg v", b"mg v k", b"me")] == ["miss", "invalid", "invalid"]


@pytest.mark.parametrize("transport", [0, OVER_TCP], ids=["udp", "tcp"])
def test_a_get_as_stored_sees_what_a_stock_client_sees(start, connect, transport):
    [host] = start(1)
    client = connect([host])
    host.command("mg leased N30")
    host.set("stale", b"old")
    host.command("md stale I")
    for options in (transport, transport | WITH_DETAILS):
        assert client.get("leased", options=options).status == "miss"
        assert client.get("leased", options=options | AS_STORED).value == b""
        assert client.get("stale", options=options | AS_STORED).value == b"old"
    assert client.get("stale", options=transport | WITH_DETAILS).status == "miss"
    found = client.get("stale", options=transport | WITH_DETAILS | AS_STORED)
    assert (found.stale, found.won_lease, found.lease_is_taken) == (True, False, True)


def test_an_exptime_is_read_as_memcached_reads_it(start, connect):
    [host] = start(1)
    client = connect([host])
    days_40_s, negative = 40 * 86400, 2 ** 32 - 1
    client.set("key", "value", ttl_s=days_40_s)
    assert abs(ttl_at(host, "key") - days_40_s) < 100
    client.set("key", "value", ttl_s=int(time.time()) + 1000, options=EXPTIME)
    assert abs(ttl_at(host, "key") - 1000) < 100
    for verb, exptime in ((SET, days_40_s), (SET, negative), (TOUCH, negative), (GAT, negative)):
        client.set("key", "value")
        assert client.do(verb, "key", "value", ttl_s=exptime, options=EXPTIME).status == "ok"
        assert host.get("key") is None


def test_cas_values_travel_by_udp_beside_plain_gets(start, connect):
    [host] = start(1)
    client = connect([host])
    client.set_many(data := rows(100, value_bytes=(20, 0, 3000)))
    results = client.run(request(GET, key, options=WITH_CAS * (number % 2))
                         for number, key in enumerate(data))
    assert values_of(results) == data and (client["reads_udp"], client["reads_tcp"]) == (100, 0)
    assert [b"HD c%d" % result.cas for result in results[1::2]] == [
        host.command(f"mg {result.key} c") for result in results[1::2]]


@pytest.mark.parametrize("verb", [GET, LEASE, GAT], ids=["get", "lease", "gat"])
def test_a_batch_keeps_no_more_values_than_its_limit(start, connect, verb):
    client = connect(start(1))
    client.set_many(data := rows(20, value_bytes=(1000,)))
    for limit_bytes, most in ((1, 2), (2500, 4)):
        results = client.run((request(verb, key) for key in data), value_limit_bytes=limit_bytes)
        kept = values_of(result for result in results if result.status != "no memory")
        assert "key:0" in kept and most - 1 <= len(kept) <= most and kept.items() <= data.items()


@KEYS
def test_a_lease_is_filled_released_or_voided(start, connect, key):
    servers = start(1)
    holder, other = connect(servers), connect(servers)
    named = dict(options=ANY_KEY, key_length=len(key))
    lease = lease_of(holder, holder.do(LEASE, key, **named))
    assert connect(servers, lease_wait_ms=0).do(LEASE, key, **named).cas == 0 != lease["cas"]
    assert other.delete(key, **named) in ("ok", "miss")
    assert holder.do(FILL, key, "old", **lease, **named).status == "refused"
    assert other.get(key, **named).status == "miss"

    key, named["key_length"] = key + "2", len(key) + 1
    assert holder.do(RELEASE, key, **lease_of(holder, holder.do(LEASE, key, **named)),
                     **named).status == "ok"
    lease = lease_of(holder, holder.do(LEASE, key, **named))
    with Batch(other, [request(LEASE, key, **named)]) as waiting:
        waiting.start()
        wait_until(lambda: other.process(10) or other["lease_waits"], "the wait")
        assert holder.do(FILL, key, "row", **lease, **named).status == "ok"
        wait_until(lambda: other.process(10) or waiting.results[0].status != "pending")
        assert waiting.results[0].value == b"row"
    assert holder.do(FILL, key, "row", cas=1, **named).status == "invalid"


def test_flush_all_empties_all_that_a_client_may_read(start, connect):
    servers = start(4)
    client = connect(neighbours(f"{servers[0]} {servers[1]}", servers[2])
                     + f"[gutter spare]\ncluster = a\nservers = {servers[3]}\n",
                     local_cache="1m", local_ttl_ms=60000)
    for host in servers:
        host.set("key", b"old")
    assert [client.get("key").source for _ in range(2)] == ["pool", "local"]
    assert client.do(FLUSH_ALL, ttl_s=500).status == "ok" and servers[0].get("key") == b"old"
    assert client.do(FLUSH_ALL).status == "ok"
    assert [host.get("key") for host in servers] == [None] * 4
    assert client.get("key").status == "miss"


def test_a_server_that_misses_flush_all_gets_it_later(hosts, connect):
    client = connect([hosts[0].start()])
    client.set("key", "old")
    hosts[0].kill()
    assert client.do(FLUSH_ALL).status == "queued"
    hosts[0].start()
    assert client.settle() == "ok" and hosts[0].get("key") is None


def test_the_first_replica_decides_a_change_and_the_others_lose_their_copy(start, connect):
    servers = start(3)
    client = connect(replicas(*servers), address=AT_SECOND)
    for verb, fields, value in CHANGES:
        assert client.set("key", "10") == "ok"
        found = client.get("key", options=WITH_CAS)
        assert client.get("key").server != found.server == servers[0].name
        assert client.do(verb, "key", cas=found.cas, **fields).status == "ok"
        assert [host.get("key") for host in servers] == [value, None, None]
        assert client.get("key").value == value
    assert client["replica_repairs"] == 0


def test_a_new_ttl_reaches_every_replica(start, connect):
    servers = start(2)
    client = connect(replicas(*servers), address=AT_SECOND)
    for verb, ttl_s in ((TOUCH, 100), (GAT, 900)):
        client.set("key", "value")
        assert client.do(verb, "key", ttl_s=ttl_s).server == servers[0].name
        assert all(ttl_s - 50 < ttl_at(host, "key") <= ttl_s for host in servers)
    assert client.do(META, "key", meta=b"mg T50").status == "ok"
    assert ttl_at(servers[0], "key") <= 50 and servers[1].get("key") is None


def test_no_other_replica_stands_in_for_the_first(start, connect):
    first, second = start(2)
    client = connect(replicas(first, second), address=AT_FIRST)
    client.set("key", "10")
    first.kill()
    found = client.get("key", options=WITH_CAS)
    assert (found.value, found.cas) == (b"10", NO_CAS)
    assert client.do(CAS, "key", "7", cas=found.cas).status == "queued"
    assert client.do(ADD, "key", "7").status == "unavailable"
    assert second.get("key") is None
    assert client.do(SET, "key", "8", options=WITH_CAS).cas == NO_CAS


def test_a_change_never_fails_over_to_the_gutter(start, connect):
    server, gutter = start(2)
    client = connect(guttered(server, gutter))
    server.kill()
    for number, (verb, fields, _) in enumerate(CHANGES):
        key = f"key:{number}"
        gutter.set(key, b"10")
        found = client.get(key, options=WITH_CAS)
        assert (found.source, found.cas) == ("gutter", NO_CAS)
        assert statuses_of(client.run([request(TOUCH, key), request(GAT, key)])) == {"unavailable"}
        assert client.do(verb, key, cas=found.cas, **fields).status == "queued"
        assert gutter.get(key) is None and client["deletes_waiting"] == number + 1


def test_a_lease_from_the_gutter_is_filled_for_the_gutters_ttl(start, connect):
    server, gutter = start(2)
    client = connect(guttered(server, gutter))
    server.kill()
    lease = lease_of(client, client.do(LEASE, "key"))
    assert client.do(FILL, "key", "row", ttl_s=5000, **lease).status == "ok"
    assert 0 < ttl_at(gutter, "key") <= 30


def test_a_change_in_a_cold_cluster_is_not_undone_by_the_warm_one(hosts, connect):
    cold, warm = hosts[0].start(), hosts[1].start(stock=True)
    client = connect(warming(cold, warm))
    for number, (verb, fields, value) in enumerate(CHANGES):
        key = f"key:{number}"
        warm.set(key, b"10")
        copy = client.get(key, options=WITH_CAS)
        assert copy.source == "warm"
        assert client.do(verb, key, cas=copy.cas, **fields).status == "ok"
        assert (warm.get(key), client.get(key).value) == (None, value)
    warm.set("uncopied", b"10")
    assert client.do(INCR, "uncopied", delta=1).status == client.get("uncopied").status == "miss"
    warm.set("leased", b"row")
    assert client.do(LEASE, "leased").value == cold.get("leased") == b"row"


def test_a_meta_delete_in_a_cold_cluster_keeps_out_a_copy_on_its_way(hosts, connect):
    cold, warm = (host.start() for host in hosts[:2])
    reader, writer = (connect(warming(cold, warm)) for _ in range(2))
    warm.set("key", b"old")
    with Batch(reader, [request(GET, "key")]) as batch:
        batch.start()
        wait_until(lambda: reader.process(10) or reader["tcp_connects"], "the copy")
        assert writer.do(META, "key", meta=b"md").status == "miss"
        wait_until(lambda: reader.process(10) or batch.results[0].status != "pending")
    assert cold.get("key") is None
