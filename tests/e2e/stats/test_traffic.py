# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Requests by prefix and by client, hot writes, and `stats detail`."""

import socket

import pytest
from harness import Client

pytestmark = pytest.mark.sanitized

COUNTS = ("hits", "misses", "sets", "deletes")


def connect_from(host, server):
    return Client(socket.create_connection(server.address, source_address=(host, 0)))


def counts_by(client, group, *names):
    stats = client.stats(group)
    rows = [name.split(":")[0] for name in stats if name.endswith(f":{names[0]}")]
    return {" ".join(stats[f"{row}:{name}"] for name in names):
            [stats[f"{row}:{count}"] for count in COUNTS] for row in rows}


def test_a_few_requests_are_counted_exactly(server, client):
    with connect_from("127.0.0.2", server) as other:
        client.set("shop:cart:1", "v")
        client.set("loose", "v")
        client.get_many(["shop:cart:1", "shop:cart:2", "user:7"])
        server.connect_udp().get("shop:cart:1")
        other.delete("shop:cart:1")
        other.meta("md user:7")
    assert counts_by(client, "prefixes", "prefix") == {
        "shop:cart:": [2, 1, 1, 1], "user:": [0, 1, 0, 1], "(none)": [0, 0, 1, 0]}
    assert counts_by(client, "clients", "client") == {
        "127.0.0.1": [2, 2, 2, 0], "127.0.0.2": [0, 0, 0, 2]}
    both = counts_by(client, "client_prefixes", "client", "prefix")
    assert both["127.0.0.2 shop:cart:"] == [0, 0, 0, 1] and len(both) == 5
    client.command("stats reset")
    assert set(client.stats("clients").values()) == {0, "0.0"}


def test_hot_names_the_most_written_keys_and_their_clients(server, client):
    with connect_from("127.0.0.2", server) as other:
        for number in range(5):
            client.set("busy", "v")
            client.set(f"calm{number}", "v")
            other.delete("doomed")
    hot = client.stats("hot")
    assert (hot["sets:1:key"], hot["sets:1:client"]) == ("busy", "127.0.0.1")
    assert (hot["deletes:1:key"], hot["deletes:1:client"]) == ("doomed", "127.0.0.2")
    assert "1:key" not in hot


@pytest.mark.parametrize("flags", [(), ("-D", "/")])
def test_detail_counts_as_memcacheds_does(start_memlane, start_memcached, flags):
    def dumps_of(server):
        client = server.connect()
        client.set("early:a/b", "v")
        assert client.command("stats detail on") == b"OK"
        client.set_many((f"user:{number % 3}/{number}", "v") for number in range(600))
        client.set("user:0/0", "v", verb="add")
        client.get_many([*(f"user:0/{number}" for number in range(900)), "loose", ":a", "/a"])
        client.delete("user:1/1")
        client.delete("gone:1/1")
        assert client.command("stats detail off") == b"OK"
        client.get("user:0/0")
        dump = sorted(client.lines("stats detail dump"))
        client.command("stats reset")
        return dump, client.lines("stats detail dump"), client.stats("settings")["stat_key_prefix"]

    ours, memcached = dumps_of(start_memlane(*flags)), start_memcached(*flags)
    assert ours == dumps_of(memcached) and len(ours[0]) >= 3
    memcached.kill()  # it takes a second to stop


def test_detail_has_one_row_for_the_prefixes_past_its_limit(client):
    client.command("stats detail on")
    client.set_many((f"{number}:", "v") for number in range(5000))
    dump = client.lines("stats detail dump")
    assert (len(dump), dump[-1]) == (4097, b"PREFIX (other) get 0 hit 0 set 904 del 0")


def test_disable_dumping_hides_prefixes_but_not_clients(start_memlane):
    client = start_memlane("-X").connect()
    assert client.command("stats detail on") == b"OK"
    client.set("secret:1", "v")
    for group in ["prefixes", "client_prefixes", "detail dump"]:
        assert client.command(f"stats {group}").endswith(b" not allowed")
    assert counts_by(client, "clients", "client") == {"127.0.0.1": [0, 0, 1, 0]}
