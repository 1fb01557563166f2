# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A control plane that serves metrics, beside a stand-in that publishes known queue figures."""

import http.client
import signal

from harness import built_program, free_port

PORT_NAME = "0000:3b:00.0"


def fetch(port, path, method="GET", host="127.0.0.1"):
    connection = http.client.HTTPConnection(host, port, timeout=20)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


class Watched:
    def __init__(self, start_memlane, spawn, store_path):
        self._start_memlane, self._spawn, self.store_path = start_memlane, spawn, store_path
        self.metrics_port = free_port()

    def start(self, *flags):
        self.server = self._start_memlane("--store", self.store_path, "--metrics",
                                          self.metrics_port, *flags, udp=True)
        return self.server

    def attach(self, port_name=PORT_NAME):
        self.plane = self._spawn(built_program("tests/harness/publish_status"), self.store_path,
                                 port_name, self.store_path.parent)
        self.plane.wait_for(lambda: self.server.stats("queues").get("3:polled"), "the queues")

    def detach(self):
        self.plane.stop(signal.SIGKILL)

    def fault(self, name):
        """The stand-in has the fault (link, exception, queue or get) while this file exists."""
        return self.store_path.with_name(name)

    def health(self):
        return fetch(self.metrics_port, "/health")

    def page(self):
        status, text = fetch(self.metrics_port, "/metrics")
        assert status == 200
        return text

    def metrics(self):
        samples = [line.rsplit(" ", 1) for line in self.page().splitlines() if line[0] != "#"]
        assert len(dict(samples)) == len(samples)
        return {name: float(value) for name, value in samples}
