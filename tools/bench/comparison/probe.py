# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A plain, blocking TCP client, which times single gets as an application would see them.

`memlane bench` polls for its replies, and so would take the CPU from a proxy that shares it.
"""

import contextlib
import ctypes
import os
import socket
import time
from typing import Iterator

from .clients import pinned
from .rig import TIMEOUT_S, Failure

KEY, VALUE = b"mlbench:probe:00", b"v" * 32
PAUSE_S = 0.0005


def set_namespace(descriptor: int) -> None:
    if ctypes.CDLL(None, use_errno=True).setns(descriptor, 0) != 0:
        raise Failure(f"cannot enter a network namespace: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def on_host(namespace: str, cpu: int) -> Iterator[None]:
    """Moves this process to a network namespace and a CPU while the block runs."""
    with open("/proc/self/ns/net") as home, open(f"/run/netns/{namespace}") as away:
        try:
            set_namespace(away.fileno())
            with pinned(cpu):
                yield
        finally:
            set_namespace(home.fileno())


class Probe(contextlib.ExitStack):
    def __init__(self, endpoint: str) -> None:
        super().__init__()
        host, _, port = endpoint.rpartition(":")
        self.endpoint = endpoint
        self.link = self.enter_context(socket.create_connection((host, int(port)), TIMEOUT_S))
        self.link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def ask(self, request: bytes, end: bytes) -> bytes:
        self.link.sendall(request)
        reply = b""
        while not reply.endswith(end):
            reply += (part := self.link.recv(1 << 16))
            if not part or reply.startswith((b"ERROR", b"SERVER_ERROR")):
                raise Failure(f"{self.endpoint} answered {request!r} with {reply!r}")
        return reply

    def stats(self) -> dict[str, int]:
        rows = (line.split() for line in self.ask(b"stats\r\n", b"END\r\n").decode().splitlines())
        return {row[1]: int(row[2]) for row in rows if len(row) == 3 and row[2].isdigit()}

    def store(self) -> None:
        self.ask(b"set %b 0 0 %d\r\n%b\r\n" % (KEY, len(VALUE), VALUE), b"\r\n")

    def time_gets(self, seconds: float) -> tuple[float, float]:
        """Gets the stored key, with a pause after each reply. Returns p50 and p99 in µs."""
        request, end_s = b"get %b\r\n" % KEY, time.monotonic() + seconds
        times_us: list[float] = []
        while not times_us or time.monotonic() < end_s:
            time.sleep(PAUSE_S)
            start_ns = time.perf_counter_ns()
            reply = self.ask(request, b"END\r\n")
            times_us.append((time.perf_counter_ns() - start_ns) / 1000)
            if VALUE not in reply:
                raise Failure(f"{self.endpoint} missed a key that it had stored")
        times_us.sort()
        return times_us[len(times_us) // 2], times_us[len(times_us) * 99 // 100]
