# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Network namespaces without names: each ends with the last descriptor or process that holds it."""

import contextlib
import ctypes
import os
import socket
from pathlib import Path

from harness import Client, UdpClient, require, run, wait_until

CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)
CURRENT = "/proc/thread-self/ns/net"


@contextlib.contextmanager
def _returning():
    with open(CURRENT) as home:
        try:
            yield
        finally:
            assert LIBC.setns(home.fileno(), CLONE_NEWNET) == 0


class Namespace(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        with _returning():
            require(LIBC.unshare(CLONE_NEWNET) == 0, "root, to make network namespaces")
            self._file = self.enter_context(open(CURRENT))
        self.path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        self.wrapper = ("nsenter", f"--net={self.path}")
        self.ip("link set lo up")

    @contextlib.contextmanager
    def entered(self):
        with _returning():
            assert LIBC.setns(self._file.fileno(), CLONE_NEWNET) == 0
            yield

    def run(self, *command, **options):
        return run(*self.wrapper, *command, **options)

    def ip(self, line):
        return self.run("ip", *line.split()).stdout

    def socket(self, *arguments):
        with self.entered():
            return self.enter_context(socket.socket(*arguments))

    def connect(self, address):
        with self.entered():
            return self.enter_context(Client(address))

    def connect_udp(self, address, **options):
        with self.entered():
            return self.enter_context(UdpClient(address, **options))

    def frames_sent(self, interface):
        with self.entered():
            rows = map(str.split, Path("/proc/thread-self/net/dev").read_text().splitlines())
        return next(int(row[10]) for row in rows if row[0] == f"{interface}:")

    def kernel_udp_counters(self):
        with self.entered():
            lines = [line for name in ("snmp", "snmp6")
                     for line in Path("/proc/thread-self/net", name).read_text().splitlines()]
        return [line for line in lines if line.startswith(("Udp:", "Udp6"))]


class Link(contextlib.ExitStack):
    """A server's namespace and a client's, joined by a veth pair whose ends are both `wire`."""

    interface = "wire"
    server_ipv4, client_ipv4 = "192.0.2.1", "192.0.2.2"
    server_ipv6, client_ipv6 = "2001:db8::1", "2001:db8::2"
    server_mac, client_mac = "02:00:00:00:00:01", "02:00:00:00:00:02"
    port = 11211
    address = (server_ipv4, port)

    def __init__(self, queue_count=1):
        super().__init__()
        self.queue_count = queue_count
        self.server = self.enter_context(Namespace())
        self.client = self.enter_context(Namespace())
        self.make_wire()

    def make_wire(self):
        queues = f"numtxqueues {self.queue_count} numrxqueues {self.queue_count}"
        self.server.ip(f"link add wire address {self.server_mac} {queues} type veth peer name wire "
                       f"address {self.client_mac} {queues} netns {self.client.path}")
        self.set_up(self.server, self.server_ipv4, self.server_ipv6)
        self.set_up(self.client, self.client_ipv4, self.client_ipv6)
        wait_until(lambda: all("state UP" in side.ip("link show wire")
                               for side in (self.server, self.client)), "the link")

    @staticmethod
    def set_up(side, ipv4, ipv6):
        side.ip(f"address add {ipv4}/24 dev wire")
        side.ip(f"address add {ipv6}/64 dev wire nodad")
        side.ip("link set wire up")

    @property
    def cores(self):
        """A --cores list with a CPU for each queue, which repeats if there are too few."""
        cpus = sorted(os.sched_getaffinity(0), reverse=True)
        return ",".join(str(cpus[queue % len(cpus)]) for queue in range(self.queue_count))

    def set_mtu(self, mtu):
        for side in self.server, self.client:
            side.ip(f"link set wire mtu {mtu}")

    def has_xdp_program(self):
        return "prog/xdp" in self.server.ip("link show wire")
