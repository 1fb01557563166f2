# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A server of the memcached protocol on a loopback port."""

import socket

from .clients import Client, UdpClient
from .processes import Process


class Server(Process):
    host = "127.0.0.1"

    def __init__(self, command, log_path, port, **options):
        super().__init__(command, log_path, **options)
        self.port = port
        self.address = (self.host, port)
        self.endpoint = f"{self.host}:{port}"
        self._clients = []

    def wait_until_listening(self):
        def accepts():
            with socket.socket() as probe:
                return probe.connect_ex(self.address) == 0
        self.wait_for(accepts, f"a listener on port {self.port}")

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
