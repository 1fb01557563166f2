# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Under overload memory is flat, deletes land, service returns and the counters add up."""

import signal
import socket
import threading

import pytest

from harness.appliance import status_of

FLOOD_REQUESTS = 30_000
GROWTH_LIMIT_KB = 4096
# A packet socket that honours the interface's qdisc, so that a test can block it.
AF_PACKET = ("--vdev", "net_af_packet0,iface=wire,qdisc_bypass=0",
             "--address", "192.0.2.1/24")


def private_memory_kb(appliance):
    return sum(int(status_of(plane.pid)["RssAnon"].split()[0])
               for plane in (appliance.control, appliance.data))


def flood(appliance, request_of, count=FLOOD_REQUESTS):
    """Sends without reading, and checks sets and deletes for as long as that takes."""
    udp = appliance.link.client.connect_udp(appliance.link.address)
    sender = threading.Thread(
        target=lambda: [udp.send(request_of(number)) for number in range(count)])
    sender.start()
    try:
        while True:
            assert appliance.tcp.set("doomed", "v") == b"STORED"
            assert appliance.tcp.delete("doomed") == b"DELETED"
            if not sender.is_alive():
                return
    finally:
        sender.join()


def assert_recovered(appliance, memory_before_kb):
    appliance.await_fast_path("small", b"v", timeout_s=5)
    assert private_memory_kb(appliance) < memory_before_kb + GROWTH_LIMIT_KB
    return appliance.await_balance()


@pytest.mark.parametrize("request_of, outcome", [
    (lambda number: "get small\r\n", "answered_dataplane"),
    (lambda number: f"lease-get absent{number}\r\n", "handed_off"),
    (lambda number: f"get {100 * 'medium '}\r\n", "answered_dataplane"),
    (lambda number: f"get {600 * 'L '}\r\n", "refused_too_large"),
], ids=["gets", "lease-misses", "multigets", "oversize-multigets"])
def test_a_flood(appliance, request_of, outcome):
    appliance.start()
    appliance.tcp.set_many([("small", "v"), ("medium", 200 * "v"), ("L", 100_000 * "v")])
    memory_kb = private_memory_kb(appliance)
    flood(appliance, request_of)
    assert assert_recovered(appliance, memory_kb)[outcome] > 100


def test_a_full_hand_off_ring_delays_no_get(appliance):
    appliance.start().tcp.set("small", "v")
    appliance.control.send_signal(signal.SIGSTOP)
    for number in range(1000):
        appliance.udp.send(f"lease-get absent{number}\r\n")
    assert appliance.udp.get("small") == b"v"
    appliance.control.send_signal(signal.SIGCONT)
    counters = appliance.await_balance()
    assert 0 < counters["dropped_handoff_full"] == 1000 - counters["handed_off"]


def start_on_a_packet_socket(appliance, *flags):
    appliance.start_control(udp=False)
    # The kernel sees these requests too, and must not answer that the port is closed.
    appliance.link.server.socket(socket.AF_INET, socket.SOCK_DGRAM).bind(appliance.link.address)
    appliance.start_data(*flags, port=AF_PACKET)


def test_a_blocked_transmit_queue(appliance, link):
    start_on_a_packet_socket(appliance)
    appliance.tcp.set_many([("small", "v"), ("large", 20_000 * "v")])
    appliance.await_fast_path("small", b"v")
    memory_kb = private_memory_kb(appliance)
    # Deletes come over loopback meanwhile, since nothing at all leaves by the wire.
    appliance.tcp = link.server.connect(link.address)
    link.client.ip(f"neighbour replace {link.server_ipv4} lladdr {link.server_mac} dev wire")
    link.server.run(*"tc qdisc add dev wire root pfifo limit 0".split())
    flood(appliance, lambda number: f"get {'small' if number % 2 else 'large'}\r\n", 5000)
    link.server.run(*"tc qdisc delete dev wire root".split())
    assert assert_recovered(appliance, memory_kb)["dropped_transmit"] > 100


def test_mbufs_run_out(appliance):
    start_on_a_packet_socket(appliance, "--packet-buffers", 64)
    appliance.tcp.set_many([("small", "v"), ("large", 100_000 * "v")])
    memory_kb = private_memory_kb(appliance)
    flood(appliance, lambda number: f"get {'small' if number % 2 else 'large'}\r\n", 5000)
    assert assert_recovered(appliance, memory_kb)["dropped_no_buffer"] > 0


def test_the_longest_replies_do_not_wedge_the_smallest_af_xdp_pool(appliance):
    appliance.start_control("-I", "4m")
    appliance.start_data("--packet-buffers", 4096, "--udp-reply-limit", "2m")
    appliance.tcp.set_many([("small", "v"), ("huge", 2_000_000 * "v")])
    memory_kb = private_memory_kb(appliance)
    flood(appliance, lambda number: "get huge\r\n", 100)
    assert assert_recovered(appliance, memory_kb)["requests"] > 100
