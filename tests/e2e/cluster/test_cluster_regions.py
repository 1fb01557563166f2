# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Warming a cold cluster, and writing from a replica region."""

import time

import pytest

from harness.libmemlane import (DELETE, FETCH, MARK, UNMARK, WHOLE_REGION, WITH_DETAILS, Batch,
                                answer, request)
from e2e.cluster.database import Database, rows, sources_of, values_of
from harness import wait_until


def cold_and_warm(cold, warm):
    return f"""
        [cluster cold]
        mode = cold
        warm-from = warm
        [pool cold]
        cluster = cold
        servers = {" ".join(map(str, cold))}
        [pool warm]
        cluster = warm
        servers = {" ".join(map(str, warm))}
        """


def test_a_cold_cluster_warms_with_under_a_tenth_of_the_loader_calls(hosts, connect):
    servers = [host.start() for host in hosts[:5]]
    servers[2].start_data_plane()
    layout = cold_and_warm(servers[:2], servers[2:])
    database = rows(3000)
    keys = list(database)
    connect(layout, cluster="warm").fetch_many(keys[:2900], database, ttl_s=500, flags=9)

    client = connect(layout)
    database.reads = 0
    assert values_of(client.fetch_many(keys, database)) == database
    with_warm_up, database.reads = database.reads, 0
    results = client.fetch_many(keys[:2900], database, options=WITH_DETAILS)
    assert sources_of(results) == {"pool"}
    assert all(400 < result.ttl_s <= 500 and result.flags == 9 for result in results)
    assert servers[2].stats()["udp_answered_dataplane"] > 0

    for server in servers[:2]:
        server.command("flush_all")
    client.set_mode("cold", "serving")
    client.fetch_many(keys, database)
    assert (with_warm_up, database.reads) == (100, 3000)


def test_the_warm_up_race_gives_no_stale_value(hosts, connect):
    """The warm cluster's old value is on its way to the reader when the write happens."""
    layout = cold_and_warm([hosts[0].start()], [hosts[1].start()])
    database = Database(key=b"old")
    reader, writer = connect(layout), connect(layout)
    hosts[1].set("key", b"old")
    with Batch(reader, [request(FETCH, "key")],
               lambda loads: answer(loads[0], database(loads[0]))) as batch:
        batch.start()
        wait_until(lambda: reader.process(10) or reader["udp_requests"] == 2, "the cold miss")
        wait_until(lambda: hosts[1].stats()["get_hits"], "the warm hit")
        assert writer.update("key", lambda: database.update(key=b"new")) == "ok"
        wait_until(lambda: reader.process(10) or batch.results[0].status != "pending")
        results = batch.results
    assert (results[0].value, results[0].source) == (b"new", "loader")
    assert hosts[0].get("key") is None and hosts[1].get("key") is None


def test_a_warm_cluster_that_is_behind_is_held_off(hosts, connect):
    layout = cold_and_warm([hosts[0].start()], [hosts[1].start()])
    client = connect(layout)
    hosts[1].set("key", b"old")
    # As the invalidator does it, which has reached the cold cluster and not yet the warm one.
    client.do(DELETE, "key", server=client.config.server(hosts[0].name))
    assert client.get("key").status == "miss"
    assert client.fetch("key", Database(key=b"new")).value == b"new"
    assert client["warm_copies_refused"] == 2
    hosts[1].set("key", b"new")
    assert wait_until(lambda: client.get("key").value, "the hold-off's end") == b"new"


def test_a_short_tombstone_holds_off_as_long_as_any_delete(hosts, connect):
    client = connect(cold_and_warm([hosts[0].start()], [hosts[1].start()]))
    started = time.monotonic()
    client.delete("key", version=5, ttl_s=1)
    hosts[1].set("key", b"copy")
    wait_until(lambda: client.get("key").value, "the tombstone's end")
    assert time.monotonic() - started > 1.9


def test_memcached_has_no_hold_off_and_so_is_not_warmed(hosts, connect):
    client = connect(cold_and_warm([hosts[0].start(stock=True)], [hosts[1].start()]))
    hosts[1].set("key", b"copy")
    assert client.fetch("key", Database(key=b"row")).value == b"row"
    assert client.delete("key") == "ok"


def replica_region(hosts, markers=True):
    return f"""
        [cluster west]
        region = west
        [cluster west-b]
        region = west
        [pool west]
        cluster = west
        servers = {hosts[0]} {hosts[1]}
        [pool west-b]
        cluster = west-b
        servers = {hosts[2]} {hosts[3]}
        """ + f"""
        [markers marks]
        region = west
        servers = {hosts[4]}
        """ * markers


class Replicated:
    """A master, and a replica that lags until it is told to catch up."""

    def __init__(self, key):
        self.master, self.replica = Database({key: b"old"}), Database({key: b"old"})

    def __call__(self, load):
        return (self.master if load.from_master else self.replica)(load)


@pytest.mark.parametrize("key, markers, expected", [
    ("key", True, b"new"), ("k" * 250, True, b"new"), ("key", False, b"old")],
    ids=["marked", "longest key", "unmarked"])
def test_a_marker_sends_misses_to_the_master_during_lag(hosts, connect, key, markers, expected):
    for host in hosts[:5]:
        host.start()
    layout = replica_region(hosts, markers)
    writer, other = connect(layout), connect(layout, cluster="west-b")
    database = Replicated(key)
    assert writer.fetch(key, database).value == b"old"
    assert writer.update(key, lambda: database.master.update({key: b"new"})) == "ok"
    assert [client.fetch(key, database).value for client in (writer, other)] == [expected] * 2

    database.replica[key] = b"new"
    assert writer.delete(key, options=WHOLE_REGION) == writer.do(UNMARK, key).status == "ok"
    database.master.reads = 0
    assert [client.fetch(key, database).value for client in (writer, other)] == [b"new"] * 2
    assert database.master.reads == 0


def test_a_read_of_the_replica_that_a_write_overtakes_is_not_kept(hosts, connect):
    for host in hosts[:5]:
        host.start()
    reader, writer = connect(replica_region(hosts)), connect(replica_region(hosts))
    database = Replicated("key")

    def overtaken(load):
        row = database(load)
        writer.update("key", lambda: database.master.update(key=b"new"))
        return row
    assert reader.fetch("key", overtaken).value == b"old"
    assert reader["fills_refused"] == 1
    assert [client.fetch("key", database).value for client in (writer, reader)] == [b"new"] * 2


def test_without_its_markers_a_region_reads_the_master_and_does_not_write(hosts, connect):
    for host in hosts[:4]:
        host.start()
    client = connect(replica_region(hosts))
    database = Replicated("key")
    client.fetch("key", database)
    assert (database.master.reads, database.replica.reads) == (1, 0)
    assert client.update("key", lambda: database.master.clear()) == "unavailable"
    assert database.master


def test_a_marker_server_that_comes_back_empty_is_not_believed(hosts, connect):
    for host in hosts[:5]:
        host.start()
    client = connect(replica_region(hosts), probe_interval_ms=20)
    database = Replicated("key")
    assert client.update("key", lambda: database.master.update(key=b"new")) == "ok"
    hosts[4].kill()
    client.fetch("other", lambda _: None)
    assert not client.is_up(hosts[4].name)
    hosts[4].start()
    wait_until(lambda: client.is_up(hosts[4].name))
    assert client.fetch("key", database).value == b"new"


def test_a_full_marker_pool_refuses_and_evicts_nothing(hosts, connect):
    hosts[4].start("-m", 2, "-M", "-I", "16k")
    client = connect(replica_region(hosts))
    statuses = (client.do(MARK, f"{number:0200}").status for number in range(20000))
    assert next(status for status in statuses if status != "ok") == "server error"
    assert hosts[4].get(f"marker:{0:0200}") == b"1"
