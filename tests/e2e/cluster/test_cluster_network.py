# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Gets over a network that loses, reorders and overflows."""

import collections
import random
import re

import pytest

from harness.libmemlane import GET, OVER_TCP, Batch, request
from e2e.cluster.database import rows, statuses_of, values_of
from harness import wait_until

pytestmark = pytest.mark.sanitized

both_servers = pytest.mark.parametrize("stock", [False, True], ids=["memlane", "memcached"])


def test_a_multiget_is_one_datagram_for_each_server(hosts, connect):
    client = connect([host.start() for host in hosts[:5]])
    data = rows(30)
    client.set_many(data)
    results = client.get_many([*data, "absent", "key:3"])
    assert values_of(results) == {**data, "absent": None}
    assert [result.status for result in results[-2:]] == ["miss", "ok"]
    assert [host.stats()["udp_requests"] for host in hosts[:5]] == [1] * 5
    assert client["udp_keys_to_tcp"] == 0


@both_servers
def test_values_of_every_size_come_back(hosts, connect, stock):
    client = connect([hosts[0].start(stock=stock)])
    small = rows(60, value_bytes=(0, 1, 100, 1360, 1370, 1380, 1392, 2784, 5000))
    large = rows(2, "large:", value_bytes=(140_000, 900_000))
    client.set_many({**small, **large}, flags=7)
    for data in (small, large):
        assert values_of(client.get_many([*data, "absent"])) == {**data, "absent": None}
        assert values_of(map(client.get, data)) == data
        assert (client["udp_keys_to_tcp"] > 0) == (data is large)
    assert client.get("key:1").flags == 7


@both_servers
def test_loss_and_reordering_give_no_wrong_value(hosts, connect, relay_to, stock):
    servers = [host.start(stock=stock) for host in hosts[:5]]
    if not stock:
        servers[0].start_data_plane()
    relay = relay_to(*servers)
    # Values of one length are the ones whose pieces could be swapped unnoticed.
    data = rows(400, value_bytes=(30, 3000, 3000, 3000))
    connect(relay.names).set_many(data)
    relay.loss, relay.duplication, relay.jitter_s = 0.05, 0.02, 0.003
    choose = random.Random(8)
    seen = collections.Counter()
    # A new client has yet to learn how each server numbers its replies.
    for _ in range(8):
        client = connect(relay.names, udp_timeout_ms=25, error_percent=0, window="no")
        for count in (8, 1, 20, 200):
            for result in client.get_many(choose.sample(sorted(data), count)):
                assert result.value == (data[result.key] if result.status == "ok" else None)
                seen[result.status] += 1
    assert set(seen) == {"ok", "lost"}
    assert relay.dropped > 50 and relay.reordered > 50
    assert stock or servers[0].stats()["udp_answered_dataplane"] > 0


def test_a_late_reply_is_lost_and_answers_no_later_get(hosts, connect, relay_to):
    relay = relay_to(hosts[0].start())
    client = connect(relay.names, udp_timeout_ms=30, error_percent=0)
    client.set("key", "old")
    relay.delay_s = 0.5
    assert client.get("key").status == "lost"
    relay.delay_s = 0
    client.set("key", "new")

    def late_reply_came():
        assert client.get("key").value in (b"new", None)
        return client["udp_strays"]
    wait_until(late_reply_came, "the late reply")


def test_new_clients_do_not_all_start_with_one_request_id(hosts, connect, relay_to):
    relay = relay_to(hosts[0].start())
    ids = set()
    relay.rewrite = lambda reply: ids.add(reply[:2]) or reply
    assert statuses_of(connect(relay.names).get("key") for _ in range(8)) == {"miss"}
    assert len(ids) > 4


def test_a_miss_that_names_no_key_is_not_taken_for_a_loss(hosts, connect, relay_to):
    """As memcached answers before 1.6.18."""
    relay = relay_to(hosts[0].start(stock=True))
    relay.rewrite = lambda reply: re.sub(rb"EN k\S+", b"EN", reply)
    client = connect(relay.names, udp_timeout_ms=2000)
    client.set("key", "value")
    results = client.get_many(["absent", "key", "gone"])
    assert [result.status for result in results] == ["miss", "ok", "miss"]


def test_a_lost_get_loads_but_does_not_refill(hosts, connect, relay_to):
    relay = relay_to(hosts[0].start(), hosts[1].start())
    layout = "[pool]\nservers = {}\n[gutter]\nservers = {}".format(*relay.names)
    database = rows(1)
    relay.loss = 1
    result = connect(layout, udp_timeout_ms=20).fetch("key:0", database)
    assert (result.value, result.source) == (database["key:0"], "loader")
    assert [host.get("key:0") for host in hosts[:2]] == [None, None]

    hosts[0].set("key:0", b"cached")
    strict = connect(layout, udp_timeout_ms=20, load_when_down="no")
    assert strict.fetch("key:0", database).value == b"cached"
    assert database.reads == 1


def test_under_incast_the_window_loses_less_than_no_window(hosts, connect, relay_to):
    relay = relay_to(*(host.start() for host in hosts[:5]))
    data = rows(800, value_bytes=(1200,))
    connect(relay.names).set_many(data)
    relay.bottleneck = (48, 0.0003)
    lost = {}
    for window in ("yes", "no"):
        client = connect(relay.names, window=window, udp_timeout_ms=300, error_percent=0)
        results = client.get_many(data)
        assert all(result.value in (data[result.key], None) for result in results)
        lost[window] = client["lost"]
    print("keys lost of", len(data), lost)
    assert lost["yes"] < lost["no"] / 2


def test_the_window_bounds_all_servers_together_and_follows_loss(hosts, connect, relay_to):
    relay = relay_to(*(host.start() for host in hosts[:3]))
    client = connect(relay.names, udp_timeout_ms=500, error_percent=0)
    first = client["window_keys"]
    client.get_many(rows(2000))
    grown, sent = client["window_keys"], client["udp_keys"]
    assert grown > first
    relay.loss = 1
    with Batch(client, (request(GET, key) for key in rows(2000))) as batch:
        batch.start()
        client.process()
        assert grown / 2 <= client["udp_keys"] - sent <= grown
        wait_until(lambda: client.process(10) or client["lost"], "a loss")
        assert client["window_keys"] == grown // 2


@both_servers
def test_a_server_without_udp_is_read_over_tcp(hosts, connect, stock):
    client = connect([hosts[0].start(stock=stock, udp=False)])
    data = rows(300)
    client.set_many(data)
    assert values_of(client.get_many(data)) == data
    assert client["server_failures"] == 0


def test_a_firewall_that_drops_udp_leads_to_tcp(hosts, connect, relay_to):
    relay = relay_to(hosts[0].start())
    client = connect(relay.names, udp_timeout_ms=10, probe_interval_ms=5000)
    client.set("key", "value")
    relay.loss = 1
    assert client.get("key", options=OVER_TCP).value == b"value"
    assert [client.get("key").status for _ in range(8)] == ["lost"] * 8
    assert client["server_failures"] == 1
    wait_until(lambda: client.is_up(relay.names[0]), "the probe")
    assert statuses_of(client.get_many(["key"] * 20)) == {"ok"}


def test_request_ids_wrap_without_a_loss(hosts, connect):
    client = connect([hosts[0].start()], udp_keys=1, window_limit=64)
    client.set("key", "value")
    with Batch(client, [request(GET, "key")] * 70000) as batch:
        assert batch.run() == "ok"
    assert client["hits"] == client["udp_requests"] == 70000


def test_ipv4_and_ipv6_servers_mix(hosts, connect, start_memlane):
    both = [start_memlane(udp=True), start_memlane("-l", "::1", udp=True)]
    client = connect([both[0].endpoint, f"[::1]:{both[1].port}"])
    data = rows(50)
    client.set_many(data)
    results = client.get_many(data)
    assert values_of(results) == data and len({result.server for result in results}) == 2
    assert client["udp_keys_to_tcp"] == 0
