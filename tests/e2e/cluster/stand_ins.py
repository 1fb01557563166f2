# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Peers that no real server can be made to play: a failing router, and one that trickles."""

import contextlib
import socketserver
import threading
import time

from harness import Client


class StandIn(socketserver.ThreadingTCPServer):
    """On a loopback port. A subclass has serve(connection)."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self._serve)
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def __str__(self):
        return "%s:%d" % self.server_address

    def _serve(self, connection, *_):
        with contextlib.suppress(OSError):
            self.serve(connection)


class FailingRouter(StandIn):
    """Passes deletes and meta gets on to one server, but fails the deletes of `failing` keys."""

    def __init__(self, backend, failing):
        self.backend, self.failing = backend, set(failing)
        super().__init__()

    def serve(self, connection):
        with Client(self.backend.address) as backend:
            for line in connection.makefile("rb"):
                verb, key, *_ = *line.decode().split(), ""
                if verb == "delete" and key in self.failing:
                    connection.sendall(b"SERVER_ERROR backend failure\r\n")
                    continue
                backend.send(line)
                reply = backend.read_raw_line()
                if reply.startswith(b"VA "):
                    reply += backend.read(int(reply.split()[1]) + 2)
                connection.sendall(reply)


class Trickler(StandIn):
    """Answers a connection's opening, and then sends `start` and `piece` after `piece`."""

    def __init__(self, start, piece):
        self.start, self.piece = start, piece
        super().__init__()

    def serve(self, connection):
        has_promise = connection.recv(100).startswith(b"mn ")
        connection.sendall(has_promise * b"MN\r\n" + b"VERSION 1.6.18\r\n")
        connection.recv(1)
        connection.sendall(self.start)
        while True:
            time.sleep(0.01)
            connection.sendall(self.piece)
