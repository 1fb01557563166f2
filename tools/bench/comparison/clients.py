# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""TCP clients that wait for each reply before they send again, as most applications do."""

import contextlib
import itertools
import os
import random
import socket
import struct
import time
from typing import Iterator, NamedTuple, Sequence

from .rig import Failure

CONNECTIONS = 16
REPLY_TIMEOUT_S = 5


class Exchange(NamedTuple):
    request: bytes
    reply: bytes  # the only right one


def sets_and_gets(keys: int, value_bytes: int) -> tuple[list[Exchange], list[Exchange]]:
    """A set and a get for each key, each list in an order of its own. All values differ."""
    chance = random.Random(value_bytes)
    sets, gets = [], []
    for number in range(keys):
        key, value = b"mlbench:%08d" % number, chance.randbytes(value_bytes)
        sets.append(Exchange(b"set %b 0 0 %d\r\n%b\r\n" % (key, value_bytes, value), b"STORED\r\n"))
        gets.append(Exchange(b"get %b\r\n" % key,
                             b"VALUE %b 0 %d\r\n%b\r\nEND\r\n" % (key, value_bytes, value)))
    chance.shuffle(gets)
    return sets, gets


@contextlib.contextmanager
def pinned(cpu: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


class Clients(contextlib.ExitStack):
    """Connections to one server, which stay open from run to run."""

    def __init__(self, endpoint: str) -> None:
        super().__init__()
        self.endpoint = endpoint
        self.connections = [self.connect() for _ in range(CONNECTIONS)]

    def connect(self) -> socket.socket:
        host, _, port = self.endpoint.rpartition(":")
        connection = self.enter_context(socket.create_connection((host, int(port))))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # Python's own timeout would add a poll() to every call, and defeat MSG_WAITALL.
        for option in socket.SO_RCVTIMEO, socket.SO_SNDTIMEO:
            connection.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", REPLY_TIMEOUT_S, 0))
        return connection

    def run(self, exchanges: Sequence[Exchange], seconds: float = 0) -> int:
        """Goes through the exchanges at least once, and until the time is up. Returns how many.

        Their replies must all have one length.
        """
        received = bytearray(len(exchanges[0].reply))
        awaited: dict[socket.socket, Exchange] = {}

        def check(connection: socket.socket, exchange: Exchange) -> None:
            count = connection.recv_into(received, 0, socket.MSG_WAITALL)
            if count != len(received) or received != exchange.reply:
                raise Failure(f"{self.endpoint} answered {exchange.request[:20]!r} wrongly, with "
                              f"{count} bytes that begin {bytes(received[:min(count, 40)])!r}")

        end, total = time.monotonic() + seconds, 0
        in_turn = itertools.cycle(self.connections)
        while total == 0 or time.monotonic() < end:
            for exchange, connection in zip(exchanges, in_turn):
                if connection in awaited:
                    check(connection, awaited[connection])
                connection.sendall(exchange.request)
                awaited[connection] = exchange
            total += len(exchanges)
        for connection, exchange in awaited.items():
            check(connection, exchange)
        return total
