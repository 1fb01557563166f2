# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""memlane pktgen's pcap, replayed into the data plane by DPDK's pcap driver."""

import json
import os
import re
import socket
import struct
from collections import Counter

import pytest
from bench_support import memlane
from harness import program, wait_until

ENDS = ("--address", "192.0.2.2", "--target", "192.0.2.1:11211", "--source-mac",
        "02:00:00:00:00:02", "--target-mac", "02:00:00:00:00:01")
IPV6 = ("--address", "2001:db8::2", "--target", "[2001:db8::1]:11211")
USUAL_KEY = bytes.fromhex("6d5a56da255b0ec24167253d43a38fb0d0ca2bcb"
                          "ae7b30b477cb2da38030f20c6a42b73bbeac01fa")
PACKETS = 1200


def write_kit(server, tmp_path, *options):
    return json.loads(memlane(server, "pktgen", tmp_path / "gets", *ENDS, "--keys", 500,
                              "--packets", PACKETS, "--json", *options).stdout)


def read_frames(path):
    with open(path, "rb") as file:
        file.read(24)
        return [file.read(struct.unpack("4I", record)[2])
                for record in iter(lambda: file.read(16), b"")]


def toeplitz(key, data):
    hashed, wide = 0, int.from_bytes(key, "big")
    for place in range(8 * len(data)):
        if data[place // 8] << place % 8 & 0x80:
            hashed ^= wide >> 8 * len(key) - 32 - place & 0xffffffff
    return hashed


def test_the_reference_hash_gives_the_published_value():
    flow = socket.inet_aton("66.9.149.187") + socket.inet_aton("161.142.100.80")
    assert toeplitz(USUAL_KEY, flow + struct.pack("!HH", 2794, 1766)) == 0x51ccc178


@pytest.mark.parametrize("queues, key, options, flow", [
    (4, USUAL_KEY, (), slice(26, 38)),
    (6, bytes(range(7, 59)), ("--rss-key", bytes(range(7, 59)).hex(":").upper()), slice(26, 38)),
    (3, USUAL_KEY, IPV6, slice(22, 58)),
])
def test_every_queue_gets_the_same_share(server, tmp_path, queues, key, options, flow):
    frames = read_frames(write_kit(server, tmp_path, "--queues", queues, *options)["pcap"])
    shares = Counter(toeplitz(key, frame[flow]) % 128 % queues for frame in frames)
    assert shares == dict.fromkeys(range(queues), PACKETS // queues)


@pytest.mark.parametrize("options, keys_per_get", [
    ((), 1),
    (("--multiget", 5, "--workload", "zipf", "--key-bytes", 18, *IPV6), 5),
    (("--sizes", "varied"), 1),
    (("--request", "lease-get", "--multiget", 3, *IPV6), 3),
])
def test_the_replayed_pcap_hits_every_time(start_memlane, spawn, store_path, tmp_path, options,
                                           keys_per_get):
    server, replies = start_memlane("--store", store_path), tmp_path / "replies.pcap"
    kit = write_kit(server, tmp_path, "--queues", 4, *options)
    data = spawn(program("memlane-dataplane"), "--store", store_path, "--cores",
                 max(os.sched_getaffinity(0)), "--address", "192.0.2.1/24,2001:db8::1/64",
                 "--vdev", f"net_pcap0,rx_pcap={kit['pcap']},tx_pcap={replies}")
    wait_until(lambda: server.stats()["udp_answered_dataplane"] == PACKETS, "every answer")
    data.stop()
    stats = server.stats()
    assert (stats["udp_requests"], stats["get_hits"], stats["get_misses"]) == (
        PACKETS, PACKETS * keys_per_get, 0)
    for request, reply in zip(read_frames(kit["pcap"]), read_frames(replies), strict=True):
        keys = re.findall(rb" (mlbench:\S+)", request)
        assert len(keys) == keys_per_get and all(b"VALUE %b 0 " % key in reply for key in keys)
        assert request.count(b"lease-get ") == keys_per_get * ("lease-get" in options)


@pytest.mark.parametrize("arguments, message", [
    (ENDS[2:], "--address"),
    (ENDS[:4] + ENDS[6:], "--source-mac"),
    ((*ENDS, "--address", "2001:db8::2"), "both be IPv4 or IPv6"),
    ((*ENDS, "--rss-key", "6d5a"), "--rss-key takes"),
    ((*ENDS, "--rss-key", "00" * 40, "--queues", 2), "all 2 queues"),
    ((*ENDS, "--rate", 9, "--steps", 10), "raise --rate"),
    ((*ENDS, "--keys", 1), "cannot write"),
])
def test_a_mistake_gets_one_line(server, tmp_path, arguments, message):
    result = memlane(server, "pktgen", tmp_path / "absent/gets", *arguments, status=2)
    assert message in result.stderr and result.stderr.count("\n") == 1
