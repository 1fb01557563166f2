# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The binary protocol's packets, and exchanges that compare whole replies."""

import struct
from typing import NamedTuple

HEADER = struct.Struct("!BBHBBHIIQ")

GET, SET, ADD, REPLACE, DELETE, INCR, DECR, QUIT, FLUSH, GETQ, NOOP, VERSION = range(12)
GETK, GETKQ, APPEND, PREPEND, STAT, SETQ, ADDQ, REPLACEQ, DELETEQ, INCRQ, DECRQ = range(12, 23)
QUITQ, FLUSHQ, APPENDQ, PREPENDQ = range(23, 27)
TOUCH, GAT, GATQ, GATK, GATKQ = 0x1c, 0x1d, 0x1e, 0x23, 0x24


class Packet(NamedTuple):
    opcode: int
    status: int
    opaque: int
    cas: int
    extras: bytes
    key: bytes
    value: bytes


def packet(opcode, key=b"", value=b"", extras=b"", cas=0, opaque=0):
    body = extras + key + value
    return HEADER.pack(0x80, opcode, len(key), len(extras), 0, 0, len(body), opaque, cas) + body


def store_packet(opcode, key, value, flags=0, ttl=0, **fields):
    return packet(opcode, key, value, struct.pack("!II", flags, ttl), **fields)


def read_packet(stream):
    magic, opcode, key_length, extras_length, _, status, body_length, opaque, cas = (
        HEADER.unpack(stream.read(HEADER.size)))
    assert magic == 0x81
    return Packet(opcode, status, opaque, cas, stream.read(extras_length), stream.read(key_length),
                  stream.read(body_length - extras_length - key_length))


def ask(client, request):
    client.send(request)
    return read_packet(client)


def crlf(text):
    """Bytes from text in which | ends a line."""
    return text.replace("|", "\r\n").encode("latin-1")


def exchange(client, requests):
    """All that the server says to `requests`, in the same notation. It must stay in step."""
    client.send(crlf(requests + "mn|"))
    lines = iter(client.read_line, b"MN")
    return "".join(line.decode("latin-1") + "|" for line in lines)
