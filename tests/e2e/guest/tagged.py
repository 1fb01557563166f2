# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A client on a VLAN, frame by frame, for a kernel that may have no VLAN interfaces."""

import socket
import struct
from types import SimpleNamespace

from harness import frames

SOL_PACKET, PACKET_AUXDATA, ALL_PROTOCOLS = 263, 8, 3
ARP, VLAN = 0x0806, 0x8100


class TaggedWire:
    def __init__(self, clients, nic):
        self._link = SimpleNamespace(server_ipv4=nic.ipv4, client_ipv4=nic.client_ipv4, port=11211,
                                     server_mac=nic.mac, client_mac="02:00:00:00:00:99")
        self._socket = clients.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, True)
        self._socket.bind((nic.name, ALL_PROTOCOLS))
        self._socket.settimeout(20)
        self._mac = bytes.fromhex(self._link.client_mac.replace(":", ""))

    def _exchange(self, vlan, frame):
        """The reply's VLAN, which the kernel has taken out of it, and the reply."""
        self._socket.send(frame[:12] + struct.pack("!HH", VLAN, vlan) + frame[12:])
        while True:
            reply, [(_, _, details)], _, _ = self._socket.recvmsg(2048, 64)
            if reply[:6] == self._mac and reply[12:14] == frame[12:14]:
                return struct.unpack_from("H", details, 16)[0], reply

    def ask_arp(self, vlan):
        """The VLAN that the answer comes on."""
        return self._exchange(vlan, b"".join((
            b"\xff" * 6, self._mac, struct.pack("!HHHBBH", ARP, 1, frames.IPV4, 6, 4, 1), self._mac,
            socket.inet_aton(self._link.client_ipv4), bytes(6),
            socket.inet_aton(self._link.server_ipv4))))[0]

    def ask_udp(self, vlan, text):
        """The VLAN that the reply comes on, and its text."""
        tag, reply = self._exchange(vlan, frames.request_frame(self._link, frames.datagram(text)))
        return tag, frames.checked_payload(self._link, reply)[8:]
