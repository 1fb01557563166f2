# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Which gets a port with an exception port drops, so that the kernel's frames get through."""

import os
import socket

import pytest

from harness import wait_until
from harness.appliance import status_of

RING_FRAMES = 2048
BURST_FRAMES = 32
DISCARD_PORT = 9


@pytest.fixture(autouse=True)
def behind_a_tap(appliance, link):
    """The socket holds four rings' worth, so that what would overflow a NIC waits to be counted."""
    appliance.start_control(udp=False)
    # A packet socket only copies frames, so the kernel must ignore those on the veth.
    link.server.ip("address flush dev wire")
    link.server.ip("link set wire arp off")
    link.server.run("sh", "-c", "echo 1 >/proc/sys/net/ipv4/conf/wire/rp_filter")
    link.client.run(*"ethtool -K wire tx off".split())
    appliance.start_data("--exception", "tap", port=(
        "--vdev", f"net_af_packet0,iface=wire,framecnt={4 * RING_FRAMES}",
        "--address", "192.0.2.1/24"))
    link.server.socket(socket.AF_INET, socket.SOCK_DGRAM).bind((link.server_ipv4, DISCARD_PORT))
    appliance.reconnect()
    appliance.tcp.set("small", "v")
    appliance.await_fast_path("small", b"v")


def queue_up(appliance, count, frames_per_get=1):
    """Leaves this many frames waiting for the lcore. Those that are not gets are the kernel's."""
    link = appliance.link
    with link.client.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender, appliance.data.frozen():
        for number in range(1, count + 1):
            if number % frames_per_get == 0:
                appliance.udp.send("get small\r\n")
            else:
                sender.sendto(b"", (link.server_ipv4, DISCARD_PORT))
    # Its reply follows them all.
    appliance.tcp.command("version")


def test_a_write_does_not_wait_for_a_backlog_of_gets_to_be_answered(appliance):
    before = appliance.await_balance()
    with appliance.data.frozen():
        for _ in range(3 * RING_FRAMES):
            appliance.udp.send("get small\r\n")
        appliance.tcp.send("delete small\r\n")
    assert appliance.tcp.read_line() == b"DELETED"
    after = appliance.await_balance()
    answered, shed = (after[name] - before[name]
                      for name in ("answered_dataplane", "dropped_overload"))
    assert answered + shed == 3 * RING_FRAMES
    assert answered == pytest.approx(RING_FRAMES, abs=4 * BURST_FRAMES)


def test_shedding_drops_none_of_the_kernels_frames(appliance):
    queue_up(appliance, 3 * RING_FRAMES, frames_per_get=3)
    figures = appliance.tcp.stats("ports")
    assert appliance.counters()["dropped_overload"] > 0
    assert figures["1:exception_drops"] == 0 and figures["1:to_kernel"] > 2 * RING_FRAMES


def test_a_few_gets_among_the_kernels_frames_are_not_shed(appliance):
    queue_up(appliance, 3 * RING_FRAMES, frames_per_get=8)
    assert appliance.await_balance()["dropped_overload"] == 0


def count_sleeps(process):
    return max(int(status_of(process.pid, thread)["voluntary_ctxt_switches"])
               for thread in os.listdir(f"/proc/{process.pid}/task"))


def test_a_pause_ends_a_flood(appliance):
    queue_up(appliance, 3 * RING_FRAMES)
    shed = appliance.await_balance()["dropped_overload"]
    assert shed > 0
    # Asking for counters would be traffic, so the lcore is watched from outside.
    sleeps = count_sleeps(appliance.data)
    wait_until(lambda: count_sleeps(appliance.data) > sleeps + 1200, "the lcore to rest")
    queue_up(appliance, RING_FRAMES // 2)
    assert appliance.await_balance()["dropped_overload"] == shed
