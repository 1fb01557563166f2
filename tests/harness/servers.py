# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A server of the memcached protocol on a loopback port."""

import contextlib
import socket

from .clients import Client, UdpClient
from .processes import Process

TLS_ALERT = b"\x15"


class Server(Process):
    host = "127.0.0.1"

    def __init__(self, command, log_path, port, **options):
        super().__init__(command, log_path, **options)
        self.port = port
        self.address = (self.host, port)
        self.endpoint = f"{self.host}:{port}"
        self._clients = []

    def wait_until_serving(self):
        # The kernel completes a connection for a server that is not ready; only one that is
        # closes it in an orderly way. With TLS, memcached sends an alert first.
        def serves():
            with contextlib.suppress(OSError), socket.create_connection(self.address, 5) as probe:
                probe.shutdown(socket.SHUT_WR)
                return probe.recv(1) in (b"", TLS_ALERT)
            return False
        self.wait_for(serves, f"a server on port {self.port}")

    def connect(self):
        self._clients.append(Client(self.address))
        return self._clients[-1]

    def connect_udp(self):
        self._clients.append(UdpClient(self.address))
        return self._clients[-1]

    def stats(self, group=""):
        with Client(self.address) as client:
            return client.stats(group)

    def finish(self):
        for client in self._clients:
            client.close()
        super().finish()
