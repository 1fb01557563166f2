# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""`stats cachedump`, `lru_crawler metadump` and `mgdump`, and the tools that list keys."""

import base64
import re
import socket
import time
from urllib.parse import unquote_to_bytes

import pytest
from harness import Client, run, wait_until

pytestmark = pytest.mark.sanitized


def read_metadump(client):
    """The fields of each line, by key. The lines end in a bare LF, and END in CRLF."""
    assert client.read_raw_line() == b"OK\r\n"
    rows = {}
    for line in iter(client.read_raw_line, b"END\r\n"):
        fields = dict(word.split("=") for word in line.decode().split())
        key = unquote_to_bytes(fields.pop("key"))
        assert key not in rows
        rows[key] = fields
    return rows


def metadump(client, classes="all"):
    client.send(f"lru_crawler metadump {classes}\r\n")
    return read_metadump(client)


def test_metadump_describes_live_values_alone(client):
    odd_key = b"a b%\r\n\0\xff"
    client.meta(b"ms " + base64.b64encode(odd_key) + b" 1 b", "x")
    client.set_many([("read", "v"), ("deleted", "v")])
    client.set("timed", "v" * 500, ttl=1000, flags=9)
    client.delete("deleted")
    client.lines("lease-get leased")
    cas = client.get_many(["read"], "gets")[b"read"].cas
    rows = metadump(client)
    assert set(rows) == {odd_key, b"read", b"timed"}
    read, timed = rows[b"read"], rows[b"timed"]
    assert (read["exp"], read["fetch"], read["cas"]) == ("-1", "yes", str(cas))
    assert (timed["fetch"], timed["flags"]) == ("no", "9")
    assert -30 < int(timed["exp"]) - time.time() - 1000 < 2
    client.set("large", "v" * 50_000)
    assert f" cls={metadump(client)[b'large']['cls']} " in client.command("me large").decode()
    assert set(metadump(client, f"{timed['cls']},200")) == {b"timed"}


def test_cachedump_lists_one_class_up_to_a_limit(client):
    client.set_many([*((f"k{number}", "abc") for number in range(20)), ("large", "v" * 5000)])
    client.meta(b"ms " + base64.b64encode(b"a\r\nEND") + b" 1 b", "x")
    lines = client.lines("stats cachedump 1 0")
    assert sorted(lines) == sorted(b"ITEM k%d [3 b; 0 s]" % number for number in range(20))
    assert len(client.lines("stats cachedump 1 7")) == 7
    assert client.lines("stats cachedump 199 0") == []


def test_cachedump_lists_a_key_with_a_space(client):
    client.meta(b"ms " + base64.b64encode(b"a b") + b" 1 b", "x")
    assert client.lines("stats cachedump 1 0") == [b"ITEM a b [1 b; 0 s]"]


def test_mgdump_gives_requests_that_find_every_key(client):
    client.set("plain", "x")
    for key in b"a b", b"\r\n\0\xff":
        client.meta(b"ms " + base64.b64encode(key) + b" 1 b", "x")
    assert client.command("lru_crawler mgdump all") == b"OK"
    requests = sorted(iter(client.read_line, b"EN"))
    assert requests == [b"mg DQoA/w== b", b"mg YSBi b", b"mg plain"]
    assert [client.command(request) for request in requests] == [b"HD"] * 3


def store_every_size(client, largest_bytes):
    """Values 5% apart, which is closer than the default classes. Returns their keys."""
    sizes = {int(largest_bytes / 1.05**step) for step in range(300)}
    for size in sizes:
        assert client.set(f"k{size}", b"v" * size) == b"STORED"
    return sorted(f"k{size}" for size in sizes)


def listed_by_tools(server):
    php = (f'$cache = new Memcached(); $cache->addServer("{server.host}", {server.port});'
           'echo implode(" ", $cache->getAllKeys());')
    return [sorted(run(*command).stdout.split())
            for command in (("memcdump", f"--servers={server.endpoint}"), ("php", "-r", php))]


def test_memcacheds_listings_have_every_size(start_memcached):
    # Without the maintainer, every item is at once in the one queue that cachedump reads.
    server = start_memcached("-m", 256, "-o", "no_lru_maintainer")
    keys = store_every_size(server.connect(), 1_000_000)
    assert listed_by_tools(server) == [keys, keys]


@pytest.mark.parametrize("flags, largest_bytes", [
    ("", 1_000_000), ("-m 8", 50_000), ("-m 256 -f 1.01 -I 2m", 2_000_000),
    ("-m 128 -f 2", 1_000_000), ("-m 128 -n 1000", 1_000_000),
])
def test_every_listing_has_every_size_once(start_memlane, flags, largest_bytes):
    server = start_memlane(*flags.split())
    client = server.connect()
    keys = store_every_size(client, largest_bytes)
    assert listed_by_tools(server) == [keys, keys]
    items, slabs, listed = client.stats("items"), client.stats("slabs"), []
    for slab_id in range(1, 64):
        rows = metadump(client, slab_id)
        assert {row["cls"] for row in rows.values()} <= {str(slab_id)}
        assert len(rows) == items.get(f"items:{slab_id}:number", 0)
        assert len(rows) == len(client.lines(f"stats cachedump {slab_id} 0"))
        assert len(rows) <= slabs.get(f"{slab_id}:used_chunks", 0)
        listed += map(bytes.decode, rows)
    assert sorted(listed) == keys


@pytest.mark.parametrize("line", [
    "stats cachedump", "stats cachedump 1", "stats cachedump x 0", "stats cachedump 999 0",
    "lru_crawler metadump 1,", "lru_crawler metadump some", "lru_crawler metadump 999",
    "lru_crawler mgdump some", "stats detail", "stats detail loud",
])
def test_bad_arguments_are_refused(client, line):
    assert re.match(b"CLIENT_ERROR|BADCLASS", client.command(line))
    assert client.set("key", "value") == b"STORED"


def test_an_unread_dump_holds_up_nobody_and_misses_no_key(server, client):
    keys = {b"stays-%d-%b" % (number, b"x" * 100) for number in range(50000)}
    client.set_many((key, "v") for key in keys)
    slow = socket.socket()
    slow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    slow.connect(server.address)
    with Client(slow) as dumper:
        dumper.send("lru_crawler metadump all\r\n")
        slow.recv(1, socket.MSG_PEEK)
        before = client.stats()
        # The index doubles, and memory is reclaimed, with the dump half done.
        client.set_many((f"new{number % 100000}", "v") for number in range(150000))
        wait_until(lambda: client.stats()["grace_periods"] > before["grace_periods"], "reclamation")
        assert client.stats()["hash_bytes"] > before["hash_bytes"]
        dumped = set(read_metadump(dumper))
    assert keys < dumped, "a dump that had been buffered whole would hold no new key"
