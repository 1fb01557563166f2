# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Requests and replies of any size, cut anywhere, arrive whole and in order."""

import random
import socket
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
