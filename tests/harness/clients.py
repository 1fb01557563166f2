# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Clients that hide nothing. Requests may be text or bytes; replies are bytes."""

import io
import socket
import struct
from typing import NamedTuple, Optional

from .waiting import PATIENCE_S

FRAME = struct.Struct("!HHHH")  # request id, sequence number, datagram count, reserved


class Value(NamedTuple):
    data: bytes
    flags: int
    cas: Optional[int]


def _encode(text):
    return text if isinstance(text, bytes) else str(text).encode()


def _line(*words):
    return b" ".join(map(_encode, words)) + b"\r\n"


def _read_line(stream):
    line = stream.readline()
    if not line.endswith(b"\r\n"):
        raise ConnectionError(f"the reply ends in {line!r}")
    return line[:-2]


def _read_block(stream, length):
    block = stream.read(length + 2)
    if len(block) < length + 2:
        raise ConnectionError(f"the reply ends {len(block)} bytes into a value of {length}")
    assert block.endswith(b"\r\n"), f"a value of {length} bytes ends in {block[-8:]!r}"
    return block[:-2]


def _read_values(stream):
    values = {}
    while (line := _read_line(stream)) != b"END":
        assert line.startswith(b"VALUE "), line
        _, key, flags, length, *cas = line.split(b" ")
        values[key] = Value(_read_block(stream, int(length)), int(flags),
                            int(cas[0]) if cas else None)
    return values


class _Endpoint:
    """What both transports can do, given a socket and get_many()."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def get(self, key):
        """The key's data, or None."""
        value = self.get_many([key]).get(_encode(key))
        return None if value is None else value.data


class Client(_Endpoint):
    """The text and meta protocols, to a (host, port) or over a socket that is connected."""

    def __init__(self, peer, timeout_s=PATIENCE_S):
        if not isinstance(peer, socket.socket):
            peer = socket.create_connection(peer, timeout_s)
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        peer.settimeout(timeout_s)
        self.socket = peer
        self._stream = peer.makefile("rb")

    def close(self):
        self._stream.close()
        super().close()

    def send(self, data):
        self.socket.sendall(_encode(data))

    def read(self, count=-1):
        """`count` bytes, or fewer if the server closes. By default, all until it does."""
        return self._stream.read(count)

    def read_line(self):
        return _read_line(self._stream)

    def read_raw_line(self):
        """A line with its end, which may be a bare LF."""
        line = self._stream.readline()
        assert line.endswith(b"\n"), f"the reply ends in {line!r}"
        return line

    def read_block(self, length):
        return _read_block(self._stream, length)

    def command(self, line, data=None):
        """Sends a command with its data block, if any, and returns the reply's first line."""
        self.send(_line(line) + (b"" if data is None else _line(data)))
        return self.read_line()

    def lines(self, line):
        """Sends a command and returns the lines of its reply that come before END."""
        self.send(_line(line))
        lines = []
        while (reply := self.read_line()) != b"END":
            assert not reply.startswith((b"ERROR", b"CLIENT_ERROR", b"SERVER_ERROR")), reply
            lines.append(reply)
        return lines

    def meta(self, line, data=None):
        """Sends a meta command and returns its reply's line, and its value or None."""
        reply = self.command(line, data)
        return reply, self.read_block(int(reply.split()[1])) if reply.startswith(b"VA ") else None

    def set(self, key, data, ttl=0, flags=0, verb="set"):
        data = _encode(data)
        return self.command(_line(verb, key, flags, ttl, len(data))[:-2], data)

    def set_many(self, pairs, ttl=0):
        """Stores (key, data) pairs in one pipeline. Refusals go unnoticed."""
        with self.socket.makefile("wb", 1 << 16) as pipeline:
            for key, data in pairs:
                data = _encode(data)
                pipeline.write(b"set %b 0 %d %d noreply\r\n%b\r\n"
                               % (_encode(key), ttl, len(data), data))
        assert self.command("version").startswith(b"VERSION ")

    def delete(self, key):
        return self.command(b"delete " + _encode(key))

    def get_many(self, keys, verb="get"):
        """The hits, as a Value for each key in bytes."""
        self.send(_line(verb, *keys))
        return _read_values(self._stream)

    def stats(self, group=""):
        """Statistics by name. Whole numbers are ints, and the rest text."""
        rows = (line.decode().split(" ", 2) for line in self.lines(f"stats {group}".strip()))
        return {name: int(value) if value.isdigit() else value for _, name, value in rows}


class UdpClient(_Endpoint):
    """memcached's UDP framing, to a (host, port) or over a socket that is connected."""

    def __init__(self, peer, timeout_s=5):
        if not isinstance(peer, socket.socket):
            family = socket.AF_INET6 if ":" in peer[0] else socket.AF_INET
            address, peer = peer, socket.socket(family, socket.SOCK_DGRAM)
            peer.connect(address)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        peer.settimeout(timeout_s)
        self.socket = peer
        self._request_id = 0

    def send(self, payload):
        """Sends one framed request, and returns its id."""
        self._request_id = (self._request_id + 1) % 65536
        self.socket.send(FRAME.pack(self._request_id, 0, 1, 0) + _encode(payload))
        return self._request_id

    def receive(self, request_id):
        """The payloads of a reply's datagrams, in order. Raises TimeoutError if some are lost."""
        parts = {}
        while True:
            datagram = self.socket.recv(65536)
            reply_id, sequence, count, reserved = FRAME.unpack_from(datagram)
            if reply_id != request_id:
                continue
            assert sequence < count and sequence not in parts and reserved == 0, datagram[:8]
            parts[sequence] = datagram[FRAME.size:]
            if len(parts) == count:
                return [parts[number] for number in range(count)]

    def request(self, payload):
        return b"".join(self.receive(self.send(payload)))

    def get_many(self, keys, verb="get"):
        """The hits, as a Value for each key in bytes."""
        return _read_values(io.BytesIO(self.request(_line(verb, *keys))))
