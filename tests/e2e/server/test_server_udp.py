# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The control plane's own UDP socket."""

import os
import socket
import struct

import pytest
from harness import UdpClient, built_program, program, run, wait_until

pytestmark = pytest.mark.sanitized

HEADER = b"\0\1\0\0\0\1\0\0"


def connect_from(source, address):
    peer = socket.socket(type=socket.SOCK_DGRAM)
    peer.bind((source, 0))
    peer.connect(address)
    return UdpClient(peer)


def settled_stats(server, requests):
    """Statistics once this many requests have each been answered or dropped."""
    def settled():
        stats = server.stats()
        ends = sum(count for name, count in stats.items()
                   if name.startswith(("udp_answered_", "udp_dropped_")))
        return stats["udp_requests"] == ends == requests and stats
    return wait_until(settled, f"{requests} requests to be accounted for")


def test_values_of_any_size_are_counted_as_the_slow_path(server, client):
    udp, sizes = server.connect_udp(), [0, 1, 1366, 1367, 1368, 100000]
    for size in sizes:
        data = os.urandom(size)
        client.set("key", data)
        assert udp.get("key") == data
    stats = settled_stats(server, len(sizes))
    assert (stats["udp_answered_control"], stats["udp_answered_dataplane"]) == (len(sizes), 0)


def test_a_burst_from_several_clients_is_answered_to_each(server, client):
    client.set_many((number, f"value{number}") for number in range(60))
    peers = [server.connect_udp() for _ in range(60)]
    request_ids = [peer.send(f"get {number}\r\n") for number, peer in enumerate(peers)]
    for number, peer in enumerate(peers):
        assert b"\r\nvalue%d\r\n" % number in peer.receive(request_ids[number])[0]


@pytest.mark.root
def test_a_wildcard_socket_answers_from_the_address_that_was_asked(spawn):
    # A network of its own keeps the wildcard off this host's interfaces.
    server = spawn("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
                   program("memlane-control"), "-v", "-l", "0.0.0.0,::", "-U", 11211)
    server.wait_for_log("serving")
    inside = ["nsenter", "--net", "--target", server.pid, program("memlane")]
    run(*inside, "set", "key", "value")
    # The client's socket is connected, so it hears no other address.
    for endpoint in "127.0.0.9:11211", "[::1]:11211":
        assert run(*inside, "get", "--udp", "--server", endpoint, "key").stdout == "value"


def test_only_allowed_networks_are_answered(start_memlane):
    server = start_memlane("--udp-allow", "127.0.1.0/24", udp=True)
    with connect_from("127.0.2.1", server.address) as stranger:
        stranger.send("get key\r\n")
    with connect_from("127.0.1.1", server.address) as friend:
        assert friend.request("get key\r\n") == b"END\r\n"
    assert settled_stats(server, 2)["udp_dropped_not_allowed"] == 1
    assert "refused UDP from 127.0.2.1" in server.log


def test_a_source_over_its_limit_leaves_others_theirs(start_memlane):
    server = start_memlane("--udp-source-limit", "2k", "-t", 1, udp=True)
    server.connect().set("key", b"x" * 50000)
    greedy = server.connect_udp()
    assert greedy.get("key")
    for _ in range(10):
        greedy.send("get key\r\n")
    assert settled_stats(server, 11)["udp_dropped_rate_limited"] == 10
    with connect_from("127.0.0.2", server.address) as other:
        assert other.get("key")


@pytest.mark.parametrize("flags, stored", [((), None), (("--udp-writes",), b"x")])
def test_writes_need_their_flag_and_stats_are_never_sent(start_memlane, flags, stored):
    udp = start_memlane(*flags, udp=True).connect_udp()
    assert (udp.request("set key 0 0 1\r\nx\r\n") == b"STORED\r\n") == bool(stored)
    assert udp.get("key") == stored
    assert b"STAT " not in udp.request("stats\r\n")


def test_limits_are_answered_with_an_error(start_memlane):
    server = start_memlane("--udp-reply-limit", "8k", "--udp-key-limit", 10, udp=True)
    server.connect().set_many([("small", b"x" * 3000), ("large", b"x" * 1000000)])
    udp = server.connect_udp()
    assert b"too many keys" in udp.request("get" + " k" * 11 + "\r\n")
    assert b"reply too large" in udp.request("get large\r\n")
    assert b"reply too large" in udp.request("get" + " small" * 9 + "\r\n")
    assert udp.get("small") == b"x" * 3000


def test_a_value_of_any_size_past_the_limit_draws_the_advice_to_use_tcp(start_memlane):
    server = start_memlane("-I", "8m", udp=True)
    client, udp = server.connect(), server.connect_udp()
    for size in 130_000, 1_500_000, 8_000_000, 130_000:
        assert client.set("large", b"x" * size) == b"STORED"
        assert udp.request("get large\r\n") == b"END_PARTIAL reply too large for UDP; use TCP\r\n"
        for request in "mg large v", "lease-get large", "mn\r\nget large":
            assert (udp.request(request + "\r\n")
                    == b"SERVER_ERROR reply too large for UDP; use TCP\r\n")
        binary_get = struct.pack("!BBH4xII8x", 0x80, 0, 5, 5, 77) + b"large"
        advice = b"reply too large for UDP; use TCP"
        assert udp.request(binary_get) == struct.pack("!B5xHII8x", 0x81, 3, 32, 77) + advice


def test_bad_datagrams_are_counted_and_leave_no_trace(start_memlane):
    server = start_memlane("-t", 1, "--udp-writes", udp=True)
    udp = server.connect_udp()
    datagrams = [b"", HEADER[:5], HEADER, HEADER + b"ERROR\r\n", b"\0\1\0\0\0\2\0\0get k\r\n",
                 HEADER + b"get unfinished", HEADER + b"set key 0 0 9000\r\nshort"]
    for datagram in datagrams:
        udp.socket.send(datagram)
    stats = settled_stats(server, len(datagrams))
    assert [stats[f"udp_dropped_{reason}"] for reason in
            ("malformed", "not_request", "multipart")] == [2, 3, 1]
    assert server.connect_udp().request("get key\r\n") == b"END\r\n"


def hand_off(store_path, udp, service_port, line):
    """As if an lcore had received this for 127.0.0.2, with the request id 7."""
    run(built_program("tests/harness/hand_off"), store_path, udp.socket.getsockname()[1],
        service_port, line)


def test_a_hand_off_is_answered_from_the_service_address(start_memlane, store_path):
    # The lcore has applied the allow-list, so this one must not be applied again.
    server = start_memlane("--store", store_path, "--udp-allow", "127.0.9.9", udp=True)
    with UdpClient(("127.0.0.2", server.port)) as udp:
        hand_off(store_path, udp, server.port, "lease-get key")
        token = int(udp.receive(7)[0].split()[2])
    assert server.connect().command(f"lease-set key {token} 0 0 1", "x") == b"STORED"
    wait_until(lambda: server.stats()["udp_handoffs_answered"] == 1, "the count")
    assert server.stats()["udp_answered_control"] == 0


def test_a_hand_off_that_cannot_be_answered_takes_no_lease(start_memlane, store_path):
    server = start_memlane("--store", store_path)
    hand_off(store_path, server.connect_udp(), server.port, "lease-get key")
    server.wait_for_log(f"start with -l 127.0.0.2 -U {server.port}")
    assert (server.stats()["udp_handoffs_lost"], server.stats()["lease_grants"]) == (1, 0)


def test_a_placeholder_made_over_udp_is_an_empty_value_as_in_memcached(server, start_memcached):
    for peer in server, start_memcached(udp=True):
        assert peer.connect_udp().request("mg key N30\r\n") == b"HD W\r\n"
        assert peer.connect().get("key") == b""
