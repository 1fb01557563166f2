# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The longest that one request waits while a full cache has the most work to do."""

import select
import socket
import time
from itertools import count
from typing import Callable, Iterator

from .rig import SERVERS, Failure, Rig, Server
from .table import Table

TARGET_MS = 20
BLOCK_KEYS = 10_000
SMALL_VALUE = b"v" * 32
LARGE_VALUE = b"v" * 1_000_000
# Each key in a block of requests holds this, which is replaced by the block's number.
PLACEHOLDER = b"########"
REPLY_TIMEOUT_S = 120


class Connection:
    def __init__(self, rig: Rig, server: Server) -> None:
        host, _, port = server.endpoint.rpartition(":")
        self.socket = rig.enter_context(
            socket.create_connection((host, int(port)), REPLY_TIMEOUT_S))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.replies = rig.enter_context(self.socket.makefile("rb"))
        self.numbers = count()

    def ask(self, request: bytes) -> bytes:
        self.socket.sendall(request)
        return self.replies.readline()

    def stat(self, name: bytes) -> int:
        """0 if the server has no such figure."""
        lines = [self.ask(b"stats\r\n"), *iter(self.replies.readline, b"END\r\n")]
        return next((int(line.split()[2]) for line in lines if line.split()[1] == name), 0)

    def time_set_ms(self, value: bytes, must_store: bool) -> float:
        request = b"set new:%012d 0 0 %d\r\n%b\r\n" % (next(self.numbers), len(value), value)
        began = time.perf_counter()
        reply = self.ask(request)
        wait_ms = 1000 * (time.perf_counter() - began)
        if must_store and reply != b"STORED\r\n":
            raise Failure(f"a set was answered with {reply!r}")
        return wait_ms


def blocks(request: bytes) -> Iterator[bytes]:
    """Endless blocks of one request for each key, with the same keys in every call."""
    block = b"".join(request % (b"%b%08d" % (PLACEHOLDER, key)) for key in range(BLOCK_KEYS))
    return (block.replace(PLACEHOLDER, b"%08d" % number) for number in count())


def fill(connection: Connection) -> int:
    """Writes small values until one is evicted, and returns the number of blocks."""
    sets = blocks(b"set %%b 0 0 %d noreply\r\n%b\r\n" % (len(SMALL_VALUE), SMALL_VALUE))
    block_count = 0
    while connection.stat(b"evictions") == 0:
        connection.socket.sendall(next(sets))
        block_count += 1
    return block_count


def fill_and_read_each_once(connection: Connection) -> None:
    block_count = fill(connection)
    gets = blocks(b"mg %b\r\n")
    for _ in range(block_count):
        connection.socket.sendall(next(gets))
        connection.replies.read(BLOCK_KEYS * len(b"HD\r\n"))


def until_end(connection: Connection) -> Callable[[int], bool]:
    """Tells whether the reply that the connection awaits is still coming."""
    received = bytearray()

    def is_unfinished(_: int) -> bool:
        if select.select([connection.socket], [], [], 0)[0]:
            received.extend(connection.socket.recv(1 << 16))
        return not received.endswith(b"END\r\n")

    return is_unfinished


def longest_waits_ms(rig: Rig, name: str, megabytes: int) -> dict[str, float]:
    server = rig.start_server(name, "-m", megabytes)
    client, other = Connection(rig, server), Connection(rig, server)

    def longest_ms(value: bytes, goes_on: Callable[[int], bool]) -> float:
        waits_ms: list[float] = []
        while not waits_ms or goes_on(len(waits_ms)):
            waits_ms.append(client.time_set_ms(value, must_store=name == "memlane"))
        return max(waits_ms)

    fill_and_read_each_once(client)
    waits = {"Small sets": longest_ms(SMALL_VALUE, lambda sets: sets < 20_000),
             "Sets of 1 MB": longest_ms(LARGE_VALUE, lambda sets: sets < 50)}
    if name == "memlane":
        other.socket.sendall(b"stats audit\r\n")
        waits["Small sets during an audit"] = longest_ms(SMALL_VALUE, until_end(other))
    client.ask(b"flush_all\r\n")
    waits["Small sets after flush_all"] = longest_ms(SMALL_VALUE, lambda sets: sets < 20_000)
    return waits


def waits(rig: Rig) -> Table:
    """the longest wait of a set in a full cache, at --megabytes and ten times that"""
    table = Table("Work", "-m", "memlane, longest wait in ms", "memcached")
    for megabytes in rig.plan.megabytes, 10 * rig.plan.megabytes:
        results = []
        for name in SERVERS:
            with Rig(rig.plan) as own:
                results.append(longest_waits_ms(own, name, megabytes))
        ours, theirs = results
        for work, wait_ms in ours.items():
            table.add(work, str(megabytes), f"{wait_ms:.1f}",
                      f"{theirs[work]:.1f}" if work in theirs else "",
                      target=f"{TARGET_MS} at most", met=wait_ms <= TARGET_MS)
    return table
