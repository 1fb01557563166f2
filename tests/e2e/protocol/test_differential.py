# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The same random streams, cut at random bytes, draw the same replies from memcached.

MEMLANE_DIFFERENTIAL_SEEDS sets the number of seeds for a longer run.
"""

import os
import re
import time
from random import Random

import pytest

import streams
import wire

pytestmark = pytest.mark.sanitized

SEEDS = int(os.environ.get("MEMLANE_DIFFERENTIAL_SEEDS", 3))
ROUNDS = 150
LAST_OPAQUE = 2**32 - 1
COUNTERS = ["cmd_set", "cmd_flush", "delete_hits", "incr_hits", "incr_misses", "decr_hits",
            "decr_misses", "cas_hits", "cas_misses", "cas_badval"]
CLASSIC_COUNTERS = ["cmd_get", "get_hits", "get_misses", "cmd_touch", "touch_hits", "touch_misses"]


class Peer:
    """One of the two servers, with its replies put in terms that do not depend on which it is."""

    def __init__(self, server, protocol):
        self.server = server
        self.protocol = protocol
        self.client = server.connect()
        self.inspector = server.connect()
        self.cas_ranks = {0: 0}

    def cas_of(self, key):
        found = re.search(rb" cas=(\d+)", self.inspector.command(b"me " + key))
        return int(found[1]) if found else streams.WRONG_CAS

    def rank(self, cas):
        """Numbers CAS values as they appear, which still shows when one changes."""
        return self.cas_ranks.setdefault(int(cas), len(self.cas_ranks))

    def play(self, seed):
        random = Random(seed)
        makers = random.choices(streams.MAKERS[self.protocol], k=random.randint(1, 12))
        requests = [make(random, self.cas_of) for make in makers]
        binary = self.protocol == "binary"
        ending = wire.packet(wire.NOOP, opaque=LAST_OPAQUE) if binary else b"mn\r\n"
        self.send_in_pieces(random, b"".join(requests) + ending)
        return requests, list(iter(self.read_packet if binary else self.read_text, None))

    def send_in_pieces(self, random, stream):
        cuts = sorted(random.randrange(len(stream)) for _ in range(random.randint(0, 6)))
        for start, end in zip([0, *cuts], [*cuts, len(stream)]):
            self.client.send(stream[start:end])
            time.sleep(0.0001)

    def read_packet(self):
        reply = wire.read_packet(self.client)
        if reply.opaque == LAST_OPAQUE:
            return None
        has_data = len(reply.extras) > 0
        return reply._replace(cas=self.rank(reply.cas),
                              value=unpadded(reply.value) if has_data else reply.value)

    def read_text(self):
        code, *words = self.client.read_line().split(b" ")
        if code == b"VALUE":
            key, flags, length, *cas = words
            return code, key, flags, *map(self.rank, cas), self.read_data(length)
        if code == b"VA":
            return code, *map(self.meta_flag, words[1:]), self.read_data(words[0])
        if code in (b"HD", b"NS", b"EX", b"NF"):
            return code, *map(self.meta_flag, words)
        return None if code == b"MN" else (code, *words)

    def read_data(self, length):
        return unpadded(self.client.read_block(int(length)))

    def meta_flag(self, flag):
        if flag.startswith(b"c"):
            return "cas", self.rank(flag[1:])
        if flag.startswith(b"t") and flag != b"t-1":
            return "ttl", round(int(flag[1:]), -3)
        return flag


def unpadded(value):
    return value.rstrip(b" ") if value[:1].isdigit() else value


def compare_replies(ours, theirs, seed):
    for number in range(ROUNDS):
        requests, our_replies = ours.play(f"{seed} {number}")
        _, their_replies = theirs.play(f"{seed} {number}")
        assert our_replies == their_replies, (number, [request[:300] for request in requests])


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("protocol", streams.MAKERS)
def test_replies_and_counters_match_memcached(start_memlane, start_memcached, protocol, seed):
    ours, theirs = Peer(start_memlane(), protocol), Peer(start_memcached(), protocol)
    compare_replies(ours, theirs, seed)

    names = COUNTERS + CLASSIC_COUNTERS * (protocol != "meta")
    our_stats, their_stats = ours.server.stats(), theirs.server.stats()
    assert {name: our_stats[name] for name in names} == {name: their_stats[name] for name in names}
