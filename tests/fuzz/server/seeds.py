# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Where each fuzzer starts: one or two sound inputs for everything that its parser knows."""

import struct

LARGE = "7" * 4500  # chained, in the fuzzers' small store

TEXT = [
    "set a 1 0 2\r\n10\r\nget a b\r\ngets a\r\nincr a 5\r\ndecr a 99 noreply\r\ncas a 0 0 1 3\r\nx",
    "add a 9000000000 30 1\r\nx\r\nreplace a 0 -1 1 noreply\r\ny\r\ntouch a 5\r\ngat 9 a b",
    f"set a 0 0 4500\r\n{LARGE}\r\nappend a 0 0 1\r\nx\r\nprepend a 0 0 1\r\ny\r\ngats 1 a a",
    "set k7 0 0 1\r\nx\r\ndelete k7 2\r\nadd k7 0 0 1\r\ny\r\nmetaget k7\r\ndelete k7 noreply",
    "set a 0 0 1\r\nx\r\ndelete a\r\nlease-get a\r\nlease-get a\r\nlease-set a 4 0 0 1\r\ny",
    "set a 0 0 70000\r\nxx",
    "version\r\nverbosity 1\r\nflush_all 2\r\nflush_all noreply\r\nstats reset\r\nquit",
    "set a:b 0 0 1\r\nx\r\nlease-get a:c\r\nflush_prefix a:\r\nflush_prefix k 4000000000",
    "set a:b 0 9 1\r\nx\r\nstats cachedump 1 0\r\nlru_crawler metadump 1,2",
    *(f"set sess_1 0 0 1\r\nx\r\nget sess_1\r\nstats {group}" for group in
      ["", "settings", "items", "slabs", "sizes", "conns", "pools", "udp", "audit", "hot"]),
]

META = [
    "ms a 2 T30 F5 c s k Oxy\r\n10\r\nmg a v c f s t h l k u\r\nme a\r\nmn",
    "mg a v c N30\r\nmg a v N30 q\r\nms a 1 C2 I E9\r\nx\r\nmg a R60 T5 t C9 v",
    "ms YQ== 1 b ME\r\nx\r\nms a 1 MA N5\r\ny\r\nms a 1 MP q\r\nz\r\nms a 1 MR\r\nw\r\nmg YQ== b k",
    "ma a N0 J7 v\r\nma a D3 MD t c T9 v\r\nma a M+ C1 E4 q",
    "ms a 1\r\nx\r\nmd a I T30\r\nmg a v\r\nmd a x q\r\nmd a C5 E6 k O1",
    "ms a 1 V5\r\nx\r\nms a 1 V4\r\ny\r\nmg a V v\r\nmd a V7 T30\r\nms a 1 V7\r\nz",
    f"ms a 4500 V1 T2\r\n{LARGE}\r\nmd a I\r\nmg a v T100\r\nms a 1 MA\r\nx",
]


def binary(opcode, key=b"", extras=b"", value=b""):
    body = extras + key + value
    return struct.pack("!BBHBBHIIQ", 0x80, opcode, len(key), len(extras), 0, 0, len(body), 7,
                       0) + body


def binary_requests():
    """Every opcode, in each shape that some opcode takes, after a set of its key."""
    shapes = [(b"", 0, b""), (b"", 4, b""), (b"a", 0, b""), (b"a", 4, b""), (b"a", 20, b""),
              (b"a", 8, b"1"), (b"a", 0, b"1"), (b"items", 0, b"")]
    for opcode in range(0x25):
        for key, extras_bytes, value in shapes:
            yield binary(1, b"a", bytes(8), b"5") + binary(opcode, key, bytes(extras_bytes), value)


def in_several_deliveries(conversations):
    """session_fuzz reads the way of delivery from the first byte."""
    for conversation in conversations:
        for delivery in 0x00, 0x91, 0x0e, 0x60:
            yield bytes([delivery]) + conversation


def lines(conversations):
    return [conversation.encode() + b"\r\n" for conversation in conversations]


def record(wrapping, data):
    return struct.pack("<BH", wrapping, len(data)) + data


def bursts():
    """For packet_fuzz, whose store holds k0 to k99."""
    requests = lines([
        "get k1", "get k3", "get absent", "gets k1 k2 k3 k64 k10", "get" + " k1" * 60, "version",
        "lease-get k10", "lease-get k5", "lease-get absent", "metaget k1", "stats", "delete k1",
        "mg k4 v c f t s k O1 V\r\nmg k13 v q\r\nmn", "mg azE= b v", "mg absent N5"])
    datagrams = [struct.pack("!HHHH", 1, 0, 1, 0) + body for body in [*requests, binary(0, b"k1")]]
    for datagram in datagrams:
        # The second frame of each family is admitted by comparison with the first.
        yield 2 * record(0, datagram) + 2 * record(1, datagram)
    yield b"".join(record(0, datagram) for datagram in datagrams)
    udp = struct.pack("!HHHH", 40000, 11211, 8 + len(datagrams[0]), 0) + datagrams[0]
    ipv4 = struct.pack("!BBHHHBBH4B4B", 0x45, 0, 20 + len(udp), 0, 0, 64, 17, 0,
                       10, 0, 0, 2, 10, 0, 0, 1)
    ipv6 = struct.pack("!IHBBH13xBH13xB", 6 << 28, len(udp), 17, 64, 0xfd00, 2, 0xfd00, 1)
    yield 2 * record(3, bytes(12) + b"\x08\x00" + ipv4 + udp)
    yield 2 * record(2, bytes(12) + b"\x86\xdd" + ipv6 + udp)


def store_changes():
    """The spare bytes in front set store_fuzz's choices."""
    for part in range(6):
        for kind in range(4):
            yield bytes(kind) + struct.pack("<BBHB3s", part, kind, 3, 8, b"\x01\x00\x10")


# For each target: its program, its seeds, and its longest input.
TARGETS = {
    "packet": ("packet_fuzz", list(bursts()), 4000),
    "text": ("session_fuzz", list(in_several_deliveries(lines(TEXT))), 6000),
    "meta": ("session_fuzz", list(in_several_deliveries(lines(META))), 6000),
    "binary": ("session_fuzz", list(in_several_deliveries(binary_requests())), 6000),
    "store": ("store_fuzz", list(store_changes()), 256),
}
