# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Long requests, large values and pipelines, whose keys are spread over three servers."""

import base64
import random
import struct
import threading
import time

import pytest

from e2e.protocol import wire
from e2e.router.fleet import MEMCACHED, MEMLANE, MIXED, rows, values_at
from harness import wait_until
from harness.appliance import status_of
from harness.slow_link import SlowLink

MIB = 1 << 20


@pytest.fixture
def router(fleet):
    return fleet.start(MIXED).router("-t", 2)


def text_reply(data, keys):
    return b"".join(b"VALUE %b 0 %d\r\n%b\r\n" % (key, len(data[key]), data[key])
                    for key in keys if key in data) + b"END\r\n"


def test_values_of_every_size_come_back(router):
    choose, client = random.Random(1), router.connect()
    lengths = [0, 1, 1350, 1392, 1400, 5000, 65_500, 131_000, 140_000, 600_000, 1_000_000]
    data = {b"%d:%d" % (length, copy): choose.randbytes(length)
            for length in lengths for copy in range(3)}
    client.set_many(data.items())
    assert {key: client.get(key) for key in data} == data
    assert values_at(client, data) == data


@pytest.mark.parametrize("verb", [b"get", b"gat 1000"])
@pytest.mark.sanitized
def test_a_multiget_of_thousands_of_keys_is_answered_in_order(router, verb):
    data, client = rows(6000), router.connect()
    client.set_many(data.items())
    keys = random.Random(1).choices([*data, *rows(2000, "absent:")], k=10_000)
    client.send(b" ".join([verb, *keys]) + b"\r\n")
    due = text_reply(data, keys)
    assert client.read(len(due)) == due


def read_binary_value(client, key):
    reply = wire.read_packet(client)
    assert (reply.status, reply.key) == (0, key)
    return reply.value


def read_value_after(client, line):
    assert client.read_line() == line
    return client.read_block(1_000_000)


def read_text_value(client, key):
    return read_value_after(client, b"VALUE %b 0 1000000" % key)


def read_meta_value(client, key):
    return read_value_after(client, b"VA 1000000 k" + key)


LARGE_READS = {
    "get": (lambda keys: b"get %b\r\n" % b" ".join(keys), read_text_value),
    "gat": (lambda keys: b"gat 1000 %b\r\n" % b" ".join(keys), read_text_value),
    "mg": (lambda keys: b"".join(b"mg %b v k\r\n" % key for key in keys), read_meta_value),
    "mg T": (lambda keys: b"".join(b"mg %b v k T99\r\n" % key for key in keys), read_meta_value),
    "binary": (lambda keys: b"".join(wire.packet(wire.GETKQ, key) for key in keys),
               read_binary_value),
}


@pytest.mark.parametrize("form", LARGE_READS)
def test_a_reply_of_150_megabytes_passes_in_order_and_is_never_held_whole(fleet, monkeypatch, form):
    # ASan would keep freed memory aside.
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=1")
    router = fleet.start(MIXED).router()
    choose = random.Random(1)
    data = {b"large:%d" % number: choose.randbytes(1_000_000) for number in range(15)}
    router.connect().set_many(data.items())
    keys = choose.choices(list(data), k=150)
    write_request, read_value = LARGE_READS[form]
    client = router.connect()
    client.send(write_request(keys))
    assert all(read_value(client, key) == data[key] for key in keys)
    assert int(status_of(router.pid)["VmHWM"].split()[0]) * 1024 < 75 * MIB


@pytest.mark.parametrize("kinds", [MEMLANE, MEMCACHED], ids=["memlane", "memcached"])
@pytest.mark.parametrize("value_bytes", [10, 3000, 200_000])
def test_the_first_mg_of_a_stale_value_wins_it(fleet, kinds, value_bytes):
    """If a get before it or a second try took the W, nobody would refresh the value."""
    client = fleet.start(kinds).router().connect()
    data = dict.fromkeys(rows(30), bytes(value_bytes))
    client.set_many(data.items())
    assert {client.command(b"md %b I" % key) for key in data} == {b"HD"}
    assert values_at(client, data) == data
    for flags in b"X W", b"Z X":
        client.send(b"".join(b"mg %b v\r\n" % key for key in data))
        for _ in data:
            assert client.read_line() == b"VA %d %b" % (value_bytes, flags)
            client.read_block(value_bytes)


def text_step(choose, held):
    """A request and the reply that it is due, with `held` as the cache."""
    key, other = (b"key:%d" % choose.randrange(8) for _ in range(2))
    value = b"%d" % choose.randrange(1000, 9000)
    was_there = key in held
    kind = choose.randrange(9)
    if kind == 0:
        held[key] = value
        return b"set %b 0 0 4 noreply\r\n%b\r\n" % (key, value), b""
    if kind == 1:
        held.setdefault(key, value)
        return b"add %b 0 0 4\r\n%b\r\n" % (key, value), b"NOT_" * was_there + b"STORED\r\n"
    if kind == 2:
        held.pop(key, None)
        return choose.choice([
            (b"delete %b noreply\r\n" % key, b""),
            (b"md %b\r\n" % key, b"HD\r\n" if was_there else b"NF\r\n")])
    if kind == 3 and was_there:
        held[key] = b"%d" % (int(held[key]) + 1)
    if kind == 3:
        return b"incr %b 1\r\n" % key, held.get(key, b"NOT_FOUND") + b"\r\n"
    if kind == 4:
        return b"mg %b v q\r\n" % key, b"VA 4\r\n%b\r\n" % held[key] if was_there else b""
    if kind == 5:
        return choose.choice([
            (b"bogus\r\n", b"ERROR\r\n"), (b"mn\r\n", b"MN\r\n"), (b"incr x y noreply\r\n", b""),
            (b"set %b 0 0 1\r\nxyz" % key, b"CLIENT_ERROR bad data chunk\r\n"),
            (b"get %b %b\r\n" % (key, 251 * b"k"), b"CLIENT_ERROR bad command line format\r\n")])
    return b"get %b %b\r\n" % (key, other), text_reply(held, [key, other])


@pytest.mark.parametrize("count, piece_bytes", [(150, 1), (600, 7), (10_000, MIB)])
@pytest.mark.sanitized
def test_a_pipeline_reads_its_own_writes_however_it_arrives(router, count, piece_bytes):
    choose, held, client = random.Random(count), {}, router.connect()
    stream, due = map(b"".join, zip(*(text_step(choose, held) for _ in range(count))))

    def send():
        for start in range(0, len(stream), piece_bytes):
            client.send(stream[start:start + piece_bytes])
            time.sleep(0.0001)
    sender = threading.Thread(target=send)
    sender.start()
    try:
        assert client.read(len(due)) == due
    finally:
        sender.join()


@pytest.mark.sanitized
def test_quiet_binary_requests_a_byte_at_a_time(router):
    client, keys = router.connect(), list(rows(10))
    stream = b"".join(
        wire.store_packet(wire.SETQ, key, b"41") + wire.packet(0x7f)
        + wire.packet(wire.INCRQ, key, extras=struct.pack("!QQI", 1, 0, 0))
        + wire.packet(wire.GETKQ, key) + wire.packet(wire.DELETEQ, key)
        + wire.packet(wire.GETKQ, key) for key in keys) + wire.packet(wire.NOOP)
    for byte in stream:
        client.send(bytes([byte]))
        time.sleep(0.0001)
    for key in keys:
        assert wire.read_packet(client).opcode == 0x7f
        assert read_binary_value(client, key) == b"42"
    assert wire.read_packet(client).opcode == wire.NOOP


@pytest.mark.sanitized
def test_writes_without_replies_run_although_the_client_has_gone(router):
    data, client = rows(3000), router.connect()
    client.set_many(data.items())
    with router.connect() as hasty:
        hasty.send(b"".join(b"delete %b noreply\r\n" % key for key in data))
    router.wait_for(lambda: not client.get_many(data), "the deletes")


def test_a_value_that_only_the_server_refuses_removes_the_old_one(fleet):
    client = fleet.start(MIXED).router("-I", "4m").connect()
    for key in rows(12):
        assert client.set(key, "old") == b"STORED"
        assert client.set(key, bytes(2 * MIB)) == b"SERVER_ERROR object too large for cache"
        assert client.get(key) is None


def test_a_key_with_line_ends_cannot_pass_for_replies_on_the_shared_connection(fleet):
    """After an append, memcached 1.6.18 echoes such a key without its base64."""
    router = fleet.start(MEMCACHED).router()
    client, key = router.connect(), base64.b64encode(b"a\r\nHD\r\nHD").decode()
    assert [client.command(f"ms {key} 1 b M{mode}", b"x") for mode in "SA"] == [b"HD"] * 2
    assert client.command(f"mg {key} s k b Otag") == f"HD s2 k{key} b Otag".encode()
    assert client.command(f"me {key} b").startswith(b"SERVER_ERROR")
    assert router.stats()["tcp_connects"] == 3


@pytest.mark.parametrize("line, stat, gutter", [
    ("incr key 1", "incr_hits", "[gutter spare]\nservers = {1}\n"),
    ("set key 0 0 1\r\n1", "cmd_set", "")], ids=["incr", "set"])
def test_the_writes_of_a_busy_key_do_not_wait_for_each_others_replies(fleet, line, stat, gutter):
    server = fleet.start(2 * ["memlane"], "").servers[0]
    server.connect().set("key", "0")
    before = server.stats()[stat]
    with SlowLink(server.address, trigger=b" key ") as link:
        fleet.lay_out(f"[pool main]\nservers = {link}\n{gutter}")
        client = fleet.router().connect()
        client.send(f"{line}\r\n" * 100)
        wait_until(lambda: server.stats()[stat] == before + 100, "all, before any reply")
        link.may_pass.set()
        replies = [client.read_line() for _ in range(100)]
    assert replies in ([b"STORED"] * 100, [b"%d" % number for number in range(1, 101)])


def test_pipelined_writes_of_one_key_take_effect_in_order(router):
    choose, client, value = random.Random(1), router.connect(), None
    for _ in range(50):
        lines, expected = [], []
        for digit in (str(choose.randrange(10)) for _ in range(20)):
            verb = choose.choice(["set", "append", "add", "delete"])
            works = verb == "set" or (value is None) == (verb == "add")
            lines.append("delete key" if verb == "delete" else f"{verb} key 0 0 1\r\n{digit}")
            expected.append([b"NOT_FOUND", b"DELETED"][works] if verb == "delete"
                            else [b"NOT_STORED", b"STORED"][works])
            if works:
                value = {"delete": None, "append": (value or "") + digit}.get(verb, digit)
        client.send("".join(f"{line}\r\n" for line in lines))
        assert [client.read_line() for _ in lines] == expected
        assert client.get("key") == (value and value.encode())


@pytest.mark.parametrize("text", ["get" + " big" * 512, "gat 0" + " big" * 512,
                                  "\r\n".join(["mg big v T0"] * 16)], ids=["get", "gat", "mg"])
def test_clients_that_ask_for_much_and_read_nothing_get_little_fetched(fleet, text):
    router = fleet.start().router()
    client = router.connect()
    client.set("big", bytes(1_000_000))
    greedy = [router.connect() for _ in range(30)]
    for each in greedy:
        each.send(text + "\r\n")
    assert [client.set("big", bytes(1_000_000)) for _ in range(20)] == [b"STORED"] * 20
    assert fleet.total("bytes_written") < len(greedy) * 40 * MIB
    assert int(status_of(router.pid)["VmHWM"].split()[0]) * 1024 < 200 * MIB
