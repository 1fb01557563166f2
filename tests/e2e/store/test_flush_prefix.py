# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The walk of flush_prefix. test_leases.py has its effect on each state of a key."""

import itertools
import signal

import pytest
from harness import wait_until

pytestmark = pytest.mark.sanitized

COUNT = 10000


def keys(prefix, count=COUNT):
    return [f"{prefix}{number}" for number in range(count)]


def fill(client, prefix, count=COUNT):
    client.set_many((key, "x") for key in keys(prefix, count))


def count_of(client, prefix):
    return len(client.get_many(keys(prefix)))


def step(client, prefix, cursor=0):
    word, cursor = client.command(f"flush_prefix {prefix} {cursor}").split()
    assert word == b"OK"
    return int(cursor)


def walk(client, prefix, cursor=0):
    """Goes on to the end, and returns the number of steps."""
    for steps in itertools.count(1):
        if (cursor := step(client, prefix, cursor)) == 0:
            return steps


def lease_get(client, key):
    """The token and the stale value of a miss."""
    word, _, token, _, length = client.command(f"lease-get {key}").split()
    stale = client.read_block(int(length))
    assert (word, client.read_line()) == (b"LVALUE", b"END")
    return int(token), stale


def test_only_keys_that_start_with_the_prefix_go(server, client):
    going, staying = ["user:", "user:1"], ["user", "users:1", "a:user:1", "USER:1"]
    client.set_many((key, "x") for key in going + staying)
    client.set("user:large", "x" * 900000)
    assert client.command("ms dXNlcjogCg== 1 b", "x").startswith(b"HD")  # "user: \n"
    assert client.command("flush_prefix user:") == b"OK 0"
    assert list(client.get_many(going + staying)) == [key.encode() for key in staying]
    assert server.connect_udp().get("user:1") is None
    assert client.stats()["curr_items"] == len(staying)


@pytest.mark.parametrize("prefix, is_flushed", [("a:", True), ("b:", False)])
def test_leases_stale_values_and_guards_go_with_their_prefix(client, prefix, is_flushed):
    token, _ = lease_get(client, "a:leased")
    client.command("ms a:deleted 3 V20", "old")
    client.delete("a:deleted")
    client.command("delete a:held 60")
    client.command("md a:buried V20 T60")
    walk(client, prefix)
    assert (client.command(f"lease-set a:leased {token} 0 0 1", "x") != b"STORED") == is_flushed
    assert lease_get(client, "a:deleted")[1] == (b"" if is_flushed else b"old")
    for key in "a:deleted", "a:held", "a:buried":
        assert client.command(f"ms {key} 1 V10 ME", "x") == (b"HD" if is_flushed else b"NS")


def test_the_index_may_grow_between_steps(client):
    fill(client, "a:")
    before = client.stats()["hash_bytes"]
    cursor = step(client, "a:")
    assert 0 < count_of(client, "a:") < COUNT
    for number in range(3):
        fill(client, f"b{number}:", 3 * COUNT)
        assert (cursor := step(client, "a:", cursor)) != 0
    assert client.stats()["hash_bytes"] > before
    walk(client, "a:", cursor)
    assert count_of(client, "a:") == 0 and client.stats()["curr_items"] == 9 * COUNT


def test_the_store_may_shrink_between_steps(start_memlane):
    client = start_memlane("-m", 64).connect()
    fill(client, "a:")
    fill(client, "b:")
    fill(client, "c:", 20 * COUNT)
    walk(client, "c:")
    before = client.stats()["hash_bytes"]
    cursor = step(client, "a:")
    assert client.command("cache_memlimit 4") == b"OK"
    cursor = step(client, "a:", cursor)
    wait_until(lambda: client.stats()["limit_maxbytes"] == 4 << 20, "the smaller store")
    assert client.stats()["hash_bytes"] < before and count_of(client, "a:") > 0
    walk(client, "a:", cursor)
    assert (count_of(client, "a:"), count_of(client, "b:")) == (0, COUNT)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_server_may_restart_between_steps(start_memlane, store_path, ending):
    server = start_memlane("--store", store_path)
    fill(server.connect(), "a:")
    fill(server.connect(), "b:")
    cursor = step(server.connect(), "a:")
    for _ in range(2):
        assert cursor != 0
        server.stop(ending)
        server = start_memlane("--store", store_path)
        cursor = step(server.connect(), "a:", cursor)
    client = server.connect()
    walk(client, "a:", cursor)
    assert (count_of(client, "a:"), count_of(client, "b:")) == (0, COUNT)


def test_any_cursor_is_harmless(client):
    fill(client, "b:")
    for cursor in 1, 12345, 2 ** 31 + 1, 2 ** 32 - 1:
        assert cursor < (step(client, "a:", cursor) or 2 ** 32)
    for words in "", f"b: {2 ** 32}", f"b: {2 ** 64}", "b: -1", "b: noreply", "b: 0 0", "b" * 251:
        assert client.command(f"flush_prefix {words}") == b"CLIENT_ERROR bad command line format"
    assert count_of(client, "b:") == COUNT


def test_a_walk_is_logged_once_and_each_step_is_counted(server, client):
    fill(client, "a:")
    steps = walk(client, "a:")
    assert steps > 1 and client.stats()["cmd_flush_prefix"] == steps
    step(client, "\x1b\0z")
    server.wait_for_log(r"flush_prefix from 127\.0\.0\.1:\d+, for \\x1b\\x00z")
    assert server.log.count(", for a:") == 1


def test_what_forbids_flush_all_forbids_it(start_memlane, start_router):
    server = start_memlane("-F", udp=True)
    client = server.connect()
    client.set("a:1", "x")
    assert client.command("flush_prefix a:") == b"CLIENT_ERROR flush_prefix not allowed"
    udp = server.connect_udp()
    assert udp.request("flush_prefix a:\r\n") == udp.request("flush_all\r\n")
    router = start_router("--servers", server.endpoint)
    assert b"this is a router" in router.connect().command("flush_prefix a:")
    assert client.get("a:1") == b"x"
