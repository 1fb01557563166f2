# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Makes a server slow, and never silent."""

import contextlib
import socket
import socketserver
import threading
import time


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError), socket.create_connection(self.server.target) as target:
            threading.Thread(target=self._pass_replies, args=(target,), daemon=True).start()
            while data := self.request.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def _pass_replies(self, target):
        with contextlib.suppress(OSError), target.makefile("rb") as replies:
            for line in replies:
                time.sleep(self.server.pause_s)
                self.request.sendall(line)


class SlowLink(socketserver.ThreadingTCPServer):
    """Carries TCP from a loopback port to `target`."""

    daemon_threads = True
    pause_s = 0

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target = target
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def __str__(self):
        return "%s:%d" % self.server_address

    @contextlib.contextmanager
    def dripping(self, pause_s):
        """Each line of the replies waits this long after the one before."""
        self.pause_s = pause_s
        try:
            yield
        finally:
            self.pause_s = 0
