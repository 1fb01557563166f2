# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A TCP relay that keeps a server's replies back."""

import contextlib
import select
import socket
import socketserver
import threading
import time


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        link = self.server
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with socket.create_connection(link.target) as target, contextlib.suppress(OSError):
            is_triggered = False
            while True:
                source = select.select([self.request, target], [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                if source is target:
                    self._pass_reply(data, is_triggered)
                else:
                    is_triggered |= link.trigger is not None and link.trigger in data
                    target.sendall(data)

    def _pass_reply(self, data, is_held):
        link = self.server
        if is_held:
            link.holds_reply.set()
            link.may_pass.wait()
        for part in data.splitlines(keepends=True) if link.pause_s else [data]:
            time.sleep(link.pause_s)
            self.request.sendall(part)


class SlowLink(socketserver.ThreadingTCPServer):
    """Carries TCP from a loopback port to `target`.

    Once a client has sent `trigger`, its connection's replies wait for `may_pass`.
    """

    daemon_threads = True
    pause_s = 0

    def __init__(self, target, trigger=None):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.target, self.trigger = target, trigger
        self.holds_reply, self.may_pass = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *_):
        self.may_pass.set()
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
