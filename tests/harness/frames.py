# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Ethernet frames built and checked by hand, with no code in common with the server."""

import socket
import struct

IPV4, IPV6 = 0x0800, 0x86DD


def checksum(data):
    data += b"\0" * (len(data) % 2)
    return -sum(struct.unpack(f"!{len(data) // 2}H", data)) % 0xFFFF


def _packed(address):
    return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address)


def _mac(text):
    return bytes.fromhex(text.replace(":", ""))


def _pseudo_header(addresses, length):
    return addresses + struct.pack("!HH", socket.IPPROTO_UDP, length)


def datagram(body, request_id=1, total=1):
    return struct.pack("!HHHH", request_id, 0, total, 0) + body


def request_frame(link, payload, source=None, source_port=4000, source_mac=None):
    source = source or link.client_ipv4
    is_ipv6 = ":" in source
    addresses = _packed(source) + _packed(link.server_ipv6 if is_ipv6 else link.server_ipv4)
    length = 8 + len(payload)
    udp = struct.pack("!HHH", source_port, link.port, length)
    udp += struct.pack("!H", checksum(_pseudo_header(addresses, length) + udp + payload) or 0xFFFF)
    if is_ipv6:
        ip = struct.pack("!IHBB", 6 << 28, length, socket.IPPROTO_UDP, 64)
    else:
        ip = struct.pack("!BBHIBB", 0x45, 0, 20 + length, 0, 64, socket.IPPROTO_UDP)
        ip += struct.pack("!H", checksum(ip + addresses))
    return (_mac(link.server_mac) + _mac(source_mac or link.client_mac)
            + struct.pack("!H", IPV6 if is_ipv6 else IPV4) + ip + addresses + udp + payload)


def checked_payload(link, frame):
    """The UDP payload of a sound reply, or None for a frame that is not UDP."""
    is_ipv6 = frame[12:14] == struct.pack("!H", IPV6)
    ip, udp = (frame[14:54], frame[54:]) if is_ipv6 else (frame[14:34], frame[34:])
    if ip[6 if is_ipv6 else 9] != socket.IPPROTO_UDP:
        return None
    assert frame[:12] == _mac(link.client_mac) + _mac(link.server_mac)
    if is_ipv6:
        assert int.from_bytes(ip[4:6], "big") == len(udp)
    else:
        assert int.from_bytes(ip[2:4], "big") == len(ip + udp) and checksum(ip) == 0
    source_port, _, length, check = struct.unpack_from("!HHHH", udp)
    assert (source_port, length) == (link.port, len(udp)) and check != 0
    assert checksum(_pseudo_header(ip[8:] if is_ipv6 else ip[12:], length) + udp) == 0
    return udp[8:]


class Tap:
    """The client's end of the link, frame by frame."""

    def __init__(self, link, ether_type=IPV4):
        self._link = link
        self._socket = link.client.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.bind((link.interface, ether_type))
        self._socket.settimeout(10)
        self.send = self._socket.send

    def receive(self):
        while (payload := checked_payload(self._link, self._socket.recv(2048))) is None:
            pass
        return payload
