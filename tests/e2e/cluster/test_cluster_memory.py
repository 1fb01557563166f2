# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A client's memory is bounded, however slowly a server answers."""

import ctypes
import itertools

import pytest

from harness.libmemlane import DELETE, FETCH, GET, INCR, LEASE, OVER_TCP, SET, Batch, request
from e2e.cluster.stand_ins import Trickler
from harness import SlowLink

MEBIBYTE = 1 << 20


class MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in (
        "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split())]


def allocated_bytes():
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    return mallinfo2().uordblks + mallinfo2().hblkhd


@pytest.fixture(params=["slow", "trickling a value", "trickling a line", "silent"])
def peer(request, hosts, cleanups):
    if request.param == "trickling a value":
        return cleanups.enter_context(Trickler(b"VA 1000000 kkey\r\n", b"x"))
    if request.param == "trickling a line":
        return cleanups.enter_context(Trickler(b"SERVER_ERROR ", b"x"))
    host = hosts[0].start()
    if request.param == "silent":
        cleanups.enter_context(host.frozen())
        return host
    link = cleanups.enter_context(SlowLink(host.address))
    cleanups.enter_context(link.dripping(0.01))
    return link


def held_after_a_batch(client, one, keys, **options):
    """Runs `one` for each key with a short deadline, and frees the batch."""
    with Batch(client, timeout_ms=30, **options) as batch:
        for one.key in keys:
            batch.add(one)
        batch.run()
    client.process()
    client.process()
    return allocated_bytes()


def test_reads_that_timed_out_do_not_pile_up(peer, connect):
    client = connect([peer])
    before = allocated_bytes()
    held = [held_after_a_batch(client, request(verb, options=options), 50000 * [b"key"]) - before
            for verb, options in ((GET, OVER_TCP), (GET, OVER_TCP), (GET, 0), (LEASE, OVER_TCP))]
    print("MiB held after each batch:", [round(count / MEBIBYTE, 1) for count in held])
    assert max(held) < 12 * MEBIBYTE and client["timeouts"] > 190000


def test_writes_that_timed_out_do_not_pile_up(peer, connect):
    client = connect([peer], late_limit="1m", tcp_timeout_ms=200, queue_limit=1000)
    keys = (b"key:%d" % number for number in itertools.count())

    def held_after_writes():
        return [held_after_a_batch(client, request(verb, value=1000 * b"v", delta=1),
                                   itertools.islice(keys, 2000))
                for verb in (SET, DELETE, INCR)][-1]
    while client["late_refusals"] == client["server_failures"] == 0:
        held_after_writes()
    before = held_after_writes()
    assert max(held_after_writes() for _ in range(4)) < before + 2 * MEBIBYTE


def test_fetches_do_not_pile_up_where_udp_answers_and_tcp_does_not(hosts, connect, relay_to):
    relay = relay_to(hosts[0].start())
    client = connect(relay.names)
    client.set("key", "value", version=1)
    before = allocated_bytes()
    with relay.stalling():
        # Each finds too low a version, and has a delete to send.
        while client["misses"] < 30000:
            held = held_after_a_batch(client, request(FETCH, version=2), 3000 * [b"key"],
                                      loader=print)
    assert held - before < 12 * MEBIBYTE
