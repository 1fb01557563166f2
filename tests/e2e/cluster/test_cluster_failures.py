# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Servers that die, hang and come back: gutter, replicas, other clusters, and missed deletes."""

import pytest

from harness.libmemlane import ADD, DELETE, GET, OVER_TCP, SET, WITH_DETAILS, Batch, request
from e2e.cluster.database import rows, sources_of, statuses_of, values_of
from harness import wait_until

pytestmark = pytest.mark.sanitized


def with_gutter(servers, gutter, ttl="30s"):
    return f"""
        [pool main]
        servers = {" ".join(map(str, servers))}
        [gutter spare]
        servers = {gutter}
        ttl = {ttl}
        """


def test_a_dead_servers_keys_move_to_the_gutter_and_its_deletes_wait_for_it(hosts, connect):
    *servers, gutter = (host.start() for host in hosts[:5])
    servers[0].start_data_plane()
    victim = servers[1]
    client = connect(with_gutter(servers, gutter))
    database = rows(2000)
    its_keys = [key for key in database if client.config.owners(key) == [victim.name]]

    def loads_in_a_pass():
        before = database.reads
        assert values_of(client.fetch_many(database, database)) == database
        return database.reads - before
    assert [loads_in_a_pass(), loads_in_a_pass()] == [2000, 0]
    items = [server.stats()["curr_items"] for server in servers if server is not victim]

    victim.kill()
    assert [loads_in_a_pass(), loads_in_a_pass()] == [len(its_keys), 0]
    assert gutter.stats()["curr_items"] == len(its_keys) > 300
    assert [server.stats()["curr_items"] for server in servers if server is not victim] == items
    found = client.get(its_keys[0], options=WITH_DETAILS)
    assert found.source == "gutter" and 0 < found.ttl_s <= 30

    changed = its_keys[::2]
    for key in changed:
        assert client.update(key, lambda: database.update({key: b"new"})) == "queued"
    assert loads_in_a_pass() == client["deletes_waiting"] == len(changed)

    victim.start()
    assert victim.get(changed[0]) not in (None, b"new"), "it must return with the old values"
    wait_until(lambda: (loads_in_a_pass(), client.is_up(victim.name))[1], "its return")
    loads_in_a_pass()
    assert sources_of(client.fetch_many(database, database)) == {"pool"}
    assert (client["deletes_replayed"], client["deletes_waiting"]) == (len(changed), 0)
    assert servers[0].stats()["udp_answered_dataplane"] > 0


def test_a_data_plane_that_outlives_its_control_plane_is_not_read_past_a_delete(hosts, connect):
    host = hosts[0].start().start_data_plane()
    client = connect([host])
    client.set("key", "old")
    host.kill()
    assert client.delete("key") == "queued"
    assert client.get("key").status == "unavailable"
    host.start()
    assert client.settle() == "ok"
    assert client.get("key").status == "miss"


def test_a_server_is_not_read_while_its_deletes_are_replayed(hosts, connect):
    client = connect([hosts[0].start()])
    data = rows(8000)
    client.set_many(data)
    hosts[0].kill()
    assert statuses_of(client.run(request(DELETE, key) for key in data)) == {"queued"}
    hosts[0].start()
    # Not by a blocking call, which would give the replay time to end.
    wait_until(lambda: client.process(10) or client["server_recoveries"], "the probe")
    with Batch(client, [request(GET, "key:7999")]) as batch:
        assert hosts[0].get("key:7999") == data["key:7999"]
        batch.start()
        wait_until(lambda: client.process(10) or batch.results[0].status != "pending")
        assert batch.results[0].status == "miss"
    assert client.settle() == "ok"
    assert client.get("key:7999").status == "miss" and client["deletes_replayed"] == 8000


def test_a_set_that_is_under_way_as_its_server_dies_goes_to_the_gutter(hosts, connect):
    """The connection breaks before a new one shows that the server is down."""
    client = connect(with_gutter([hosts[0].start()], hosts[1].start()))
    client.set("key", "first")
    with Batch(client, [request(SET, "key", "second")]) as batch:
        with hosts[0].frozen():
            batch.start()
            client.process()
            hosts[0].kill()
        wait_until(lambda: client.process(10) or batch.results[0].status != "pending")
        assert (batch.results[0].status, batch.results[0].source) == ("queued", "gutter")
    assert client.get("key").value == b"second"


def test_a_missed_set_goes_to_the_gutter_and_the_old_value_dies(hosts, connect):
    client = connect(with_gutter([hosts[0].start()], hosts[1].start()))
    client.set("key", "first")
    hosts[0].kill()
    assert client.set("key", "second") == "queued"
    assert client.get("key").value == b"second"
    assert client.do(ADD, "other", "value").status == "unavailable"
    hosts[0].start()
    assert client.settle() == "ok"
    assert client.get("key").status == "miss"
    # The server may fail again while the gutter still has what it was lent.
    assert client.set("key", "third") == "ok"
    hosts[0].kill()
    assert client.get("key").status == "miss"


@pytest.mark.parametrize("policy, last_status, left", [
    (dict(when_queue_full="report"), "unavailable", 6), ({}, "queued", 0)])
def test_a_full_queue_is_reported_or_ends_in_a_flush(hosts, connect, policy, last_status, left):
    client = connect([hosts[0].start()], queue_limit=4, **policy)
    client.set_many(data := rows(10))
    hosts[0].kill()
    statuses = [client.delete(f"key:{number}") for number in (0, 1, 2, 3, 0, 4)]
    assert statuses == ["queued"] * 5 + [last_status]
    assert client.settle(50) == "timed out"
    hosts[0].start()
    assert client.settle() == "ok"
    assert sum(result.status == "ok" for result in client.get_many(data)) == left


def test_a_hung_server_opens_the_monitor_which_fails_fast_and_probes(hosts, connect):
    client = connect(with_gutter([hosts[0].start()], hosts[1].start()), udp_timeout_ms=100)
    database = rows(1)
    with hosts[0].frozen():
        assert [client.get("key:0").status for _ in range(7)] == ["lost"] * 7
        assert client.fetch("key:0", database).value == database["key:0"]
        assert not client.is_up(hosts[0].name)
        assert client.fetch("key:0", database, options=OVER_TCP).status == "ok"
        assert client.get("key:0", options=OVER_TCP).source == "gutter"
    wait_until(lambda: client.is_up(hosts[0].name), "the probe")
    assert hosts[0].stats()["udp_requests"] <= 8
    assert client["server_failures"] == client["server_recoveries"] == 1


def test_a_hung_server_holds_up_no_other_and_a_deadline_holds(hosts, connect):
    client = connect([host.start() for host in hosts[:2]])
    client.set_many(data := rows(40))
    with hosts[0].frozen():
        results = client.run((request(DELETE, key) for key in data), timeout_ms=1000)
        for result in results:
            hung = client.config.owners(result.key) == [hosts[0].name]
            assert result.status == ("timed out" if hung else "ok")
        # These must not overtake the deletes that are still on their way.
        batch = Batch(client, (request(GET, key) for key in data))
        batch.start()
        client.process()
    with batch:
        wait_until(lambda: client.process(10) or "pending" not in statuses_of(batch.results))
        assert statuses_of(batch.results) == {"miss"}


def test_a_silent_connection_is_given_up(hosts, connect):
    client = connect([hosts[0].start()], tcp_timeout_ms=300)
    with hosts[0].frozen():
        result = client.do(DELETE, "key")
        assert result.status == "queued" and "tcp-timeout-ms" in result.message
    assert client.settle() == "ok"


def test_only_what_is_safe_to_repeat_is_retried(hosts, connect):
    client = connect([hosts[0].start()], replays_deletes="yes")
    server = client.config.server(hosts[0].name)
    client.set("kept", "value")
    requests = [request(GET, "kept", options=OVER_TCP, server=server),
                request(DELETE, "gone", server=server),
                request(SET, "versioned", "1", version=1, server=server),
                request(SET, "plain", "1", server=server),
                request(ADD, "added", "1", server=server)]
    with Batch(client, requests) as batch:
        with hosts[0].frozen():
            batch.start()
            client.process()
            hosts[0].kill()
        hosts[0].start()
        wait_until(lambda: client.process(10) or "pending" not in statuses_of(batch.results))
        assert [result.status for result in batch.results] == [
            "ok", "miss", "ok", "unavailable", "unavailable"]


def test_a_restart_between_calls_costs_nothing(hosts, connect):
    client = connect([hosts[0].start()])
    client.set("key", "first")
    hosts[0].kill()
    hosts[0].start()
    assert client.set("key", "second") == "ok"
    assert client["server_failures"] == 0


def test_a_setting_keeps_the_loader_from_a_cache_that_is_down(hosts, connect):
    database = rows(1)
    result = connect([hosts[0]], load_when_down="no").fetch("key:0", database)
    assert (result.status, database.reads) == ("unavailable", 0)
    assert result.message == f"{hosts[0]}: Connection refused"
    assert connect([hosts[0]]).fetch("key:0", database).source == "loader"


def replicated(hosts):
    return f"""
        [pool main]
        servers = {hosts[4]}
        [pool copies]
        prefix = key:
        replica = {hosts[0]} {hosts[1]}
        replica = {hosts[2]} {hosts[3]}
        """


def test_a_replicated_pool_loses_a_replica_with_no_failed_read(hosts, connect):
    for host in hosts[:5]:
        host.start()
    hosts[2].start_data_plane()
    even, odd = (connect(replicated(hosts), address=f"10.9.9.{end}") for end in (2, 3))
    even.set_many(data := rows(500))
    for client, copy in ((even, hosts[:2]), (odd, hosts[2:4])):
        assert {result.server for result in client.get_many(data)} == set(map(str, copy))

    hosts[0].kill()
    assert values_of(even.get_many(data)) == data
    with hosts[1].frozen():
        hasty = connect(replicated(hosts), address="10.9.9.2", udp_timeout_ms=700, window="no",
                        udp_keys=512)
        assert values_of(hasty.get_many(data)) == data
    assert even["replica_failovers"] > 0 and even["lost"] == even["unavailable"] == 0

    assert statuses_of(odd.run(request(DELETE, key) for key in data)) == {"ok", "queued"}
    hosts[0].start()
    assert odd.settle() == "ok"
    assert [host.stats()["curr_items"] for host in hosts[:4]] == [0] * 4


def test_an_add_that_one_replica_refuses_stays_in_none(hosts, connect):
    for host in hosts[:4]:
        host.start()
    even, odd = (connect(replicated(hosts), address=f"10.9.9.{end}") for end in (2, 3))
    database = rows(1)
    even.fetch("key:0", database)
    assert even.do(ADD, "key:0", "added").status == "refused"
    assert [host.get("key:0") for host in hosts[2:4]] == [None] * 2
    assert [client.get("key:0").value for client in (even, odd)] == [database["key:0"]] * 2
    assert even.do(ADD, "key:1", "added").status == "ok"
    assert [client.get("key:1").value for client in (even, odd)] == [b"added"] * 2


def two_clusters(hosts, mode="serving"):
    return f"""
        [cluster a]
        mode = {mode}
        [pool a]
        cluster = a
        servers = {hosts[0]} {hosts[1]}
        [gutter spare]
        cluster = a
        servers = {hosts[2]}
        [pool b]
        cluster = b
        servers = {hosts[3]}
        [pool shared]
        region = default
        prefix = video:
        servers = {hosts[4]}
        """


def test_a_cluster_that_is_down_gives_way_to_the_next(hosts, connect):
    for host in hosts[:5]:
        host.start()
    client, neighbour = (connect(two_clusters(hosts), cluster=name) for name in "ab")
    neighbour.set_many(data := rows(100))
    client.set("video:1", "film")
    assert neighbour.get("video:1").value == b"film"
    assert statuses_of(client.get_many(data)) == {"miss"}
    hosts[0].kill()
    assert sources_of(client.get_many(data)) == {"nowhere"} and client["fallback_reads"] == 0
    hosts[1].kill()
    client.get_many(data)
    results = client.get_many(data)
    assert values_of(results) == data and sources_of(results) == {"fallback"}
    assert client.delete("key:1") == "queued"
    assert client.get("key:1").status == "miss"


def test_a_drained_cluster_is_not_read_but_keeps_no_old_value(hosts, connect):
    for host in hosts[:5]:
        host.start()
    client = connect(two_clusters(hosts, "drained"))
    assert client.set_mode("a", "serving") == "ok"
    client.set("key", "old")
    assert client.set_mode("a", "drained") == "ok"
    assert client.set("key", "new") == "ok"
    result = connect(two_clusters(hosts, "drained")).get("key")
    assert (result.value, result.source) == (b"new", "fallback")
    client.set_mode("a", "serving")
    assert client.get("key").status == "miss"
    assert client.set_mode("a", "cold") == client.set_mode("c", "serving") == "invalid"


def test_a_set_that_no_cluster_takes_is_no_success(hosts, connect):
    client = connect([hosts[0].start()])
    client.set("key", "old")
    client.set_mode("default", "drained")
    assert [client.set("key", "new") for _ in range(2)] == ["unavailable"] * 2
    assert hosts[0].get("key") is None
