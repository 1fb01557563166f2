# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Requests and replies of any size, cut anywhere, arrive whole and in order."""

import random
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from control_program import MIB

pytestmark = pytest.mark.sanitized

# Around each size at which a connection changes the way that it buffers.
SIZES = [0, 1, 100, 2000, 2100, 16300, 16400, 65500, 65600, 300000]


def send_in_pieces(client, data, generator):
    view = memoryview(data)
    while view:
        count = generator.choice([1, 7, 1000, 20000, 200000])
        client.socket.sendall(view[:count])
        view = view[count:]
    client.socket.shutdown(socket.SHUT_WR)


@pytest.mark.parametrize("seed, turn_requests", [(1, 1), (2, 3), (3, 128)])
def test_a_pipeline_cut_at_random_is_answered_in_full(start_memlane, seed, turn_requests):
    server = start_memlane("-R", turn_requests)
    client, generator = server.connect(), random.Random(seed)
    requests, replies = [], []
    for number in range(400):
        key, data = b"key%d" % (number % 9), generator.randbytes(generator.choice(SIZES))
        block = b"%d\r\n%b\r\n" % (len(data), data)
        requests += [b"set %b 0 0 %b" % (key, block), b"get %b absent %b\r\n" % (key, key)]
        replies += [b"STORED\r\n", b"VALUE %b 0 %b" % (key, block) * 2, b"END\r\n"]
    with ThreadPoolExecutor() as pool:
        pool.submit(send_in_pieces, client, b"".join(requests), generator)
        assert client.read() == b"".join(replies)
    stats = server.stats()
    assert stats["buffer_bytes"] == stats["buffer_refusals"] == 0
    assert stats["bytes_written"] == sum(map(len, replies))


@pytest.mark.parametrize("request_bytes, ending", [
    (b"get a b c\r\n", b""), (b"gat 0 a b c\r\n", b""),
    (b"get a\r\nget b\r\nget c\r\n", b"END\r\n")])
def test_each_of_several_large_values_is_sent(client, request_bytes, ending):
    """A turn's output has one gap at most, for a value that is sent from the store."""
    values = {key: random.Random(key).randbytes(70000) for key in (b"a", b"b", b"c")}
    client.set_many(values.items())
    client.send(request_bytes)
    replies = ending.join(b"VALUE %b 0 70000\r\n%b\r\n" % pair for pair in values.items())
    assert client.read(len(replies) + 5) == replies + b"END\r\n"


def test_a_value_that_is_overwritten_as_it_is_sent_arrives_whole(start_memlane):
    server = start_memlane("-m", 16, "-t", 4)
    values = [bytes([number]) * 900000 for number in range(7)]
    server.connect().set("key", values[0])

    def converse(number):
        client = server.connect()
        for turn in range(300):
            if number < 2:
                assert client.set("key", values[turn % 7]) == b"STORED"
            else:
                assert client.get("key") in values
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, range(4)))


def test_a_short_request_is_noticed_after_a_large_value_that_came_in_parts(client):
    data = random.Random(1).randbytes(500000)
    for _ in range(5):
        client.send(b"mn\r\nset large 0 0 500000\r\n" + data[:100])
        assert client.read_line() == b"MN"
        client.send(data[100:] + b"\r\n")
        assert client.read_line() == b"STORED"
        assert client.get("large") == data


def test_a_client_that_sends_a_large_value_slowly_is_not_idle(start_memlane):
    client = start_memlane("-o", "idle_timeout=1").connect()
    client.send("set large 0 0 500000\r\n")
    for _ in range(20):
        client.send(b"x" * 25000)
        time.sleep(0.1)
    assert client.command("") == b"STORED"


def test_a_get_of_30000_of_the_longest_keys(client):
    keys = [b"%0250d" % number for number in range(30000)]
    client.set_many((key, key[-5:] * 50) for key in keys)
    with ThreadPoolExecutor() as pool:
        pool.submit(client.send, b"get " + b" ".join(keys) + b"\r\n")
        for key in keys:
            assert client.read_line() == b"VALUE %b 0 250" % key
            assert client.read_block(250) == key[-5:] * 50
    assert client.read_line() == b"END"


def test_a_value_of_tens_of_megabytes(start_memlane):
    client = start_memlane("-m", 128, "-I", "40m").connect()
    data = random.Random(1).randbytes(39 * MIB)
    assert client.set("large", data) == b"STORED"
    assert client.get("large") == data


def test_quit_comes_after_the_replies_before_it(client):
    client.set("key", b"x" * 900000)
    client.send("get key\r\n" * 20 + "quit\r\n")
    assert client.read() == (b"VALUE key 0 900000\r\n" + b"x" * 900000 + b"\r\nEND\r\n") * 20


def test_many_clients_on_many_threads_each_get_their_own_replies(server):
    def converse(number):
        client, generator = server.connect(), random.Random(number)
        for _ in range(50):
            data = generator.randbytes(generator.choice(SIZES))
            assert client.set(number, data) == b"STORED"
            assert client.get(number) == data
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(converse, range(16)))
