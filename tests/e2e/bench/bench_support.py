# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Ways to run memlane's commands, and a server that can be made to lie."""

import contextlib
import json
import os
import pty
import socketserver
import struct
import subprocess
import threading

from harness import free_port, program, run

FRAME = struct.Struct("!HHHH")


def memlane(server, *arguments, **options):
    return run(program("memlane"), *arguments, "--server", server.endpoint, **options)


def bench(server, *arguments, **options):
    return json.loads(memlane(server, "bench", *arguments, "--json", **options).stdout)


def on_terminal(server, *arguments):
    """The bytes that a command writes to a terminal. They must fit in its buffer."""
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as output:
        subprocess.run([program("memlane"), *map(str, arguments), "--server", server.endpoint],
                       stdin=terminal, stdout=terminal, stderr=terminal, timeout=60)
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while True:
                shown += output.read(4096)
    return shown


def hit(key, value, flags=0):
    return b"VALUE %b %d %d\r\n%b\r\nEND\r\n" % (key, flags, len(value), value)


class MockServer(contextlib.ExitStack):
    """Stores what it is given. `answer(key, items)` makes each get's reply, or None for silence.

    Its meta commands grant every miss a lease and take every fill.
    """

    def __init__(self, answer):
        super().__init__()
        self.items, self.answer = {}, answer
        address = ("127.0.0.1", free_port())
        self.endpoint = "%s:%d" % address
        for server in (socketserver.ThreadingTCPServer(address, self._serve_stream),
                       socketserver.UDPServer(address, self._serve_datagram)):
            self.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            self.callback(server.shutdown)

    def _serve_stream(self, connection, *_):
        with contextlib.suppress(ConnectionError), connection.makefile("rb") as stream:
            for line in stream:
                connection.sendall(self._reply(stream, *line.split()) or b"")

    def _serve_datagram(self, request, client, _):
        datagram, connection = request
        if reply := self.answer(datagram[FRAME.size:].split()[1], self.items):
            connection.sendto(datagram[:FRAME.size] + reply, client)

    def _reply(self, stream, verb, key=None, *words):
        if verb in (b"set", b"ms"):
            self.items[key] = stream.read(int(words[2 if verb == b"set" else 0]) + 2)[:-2]
            return b"STORED\r\n" if verb == b"set" else b"HD\r\n"
        if verb == b"delete":
            return b"NOT_FOUND\r\n" if self.items.pop(key, None) is None else b"DELETED\r\n"
        if verb == b"mg":
            value = self.items.get(key, b"")
            return b"VA %d c2%b\r\n%b\r\n" % (len(value), b"" if value else b" W", value)
        return self.answer(key, self.items)
