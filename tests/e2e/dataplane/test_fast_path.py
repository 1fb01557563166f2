# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Sets over TCP and gets over UDP, across two namespaces."""

import contextlib
import json
import mmap
import os
import random
import re
import socket
import tempfile
from pathlib import Path

import pytest

from harness import frames

pytestmark = pytest.mark.sanitized

MADV_COLLAPSE = 25
SIZES = [0, 1, 32, *range(1360, 1372), 1392, 2760, 10_000, 65_536, 100_000, 102_400]


def test_values_of_every_size_bypass_the_kernel(appliance, link):
    appliance.start_up()
    values = {f"key{size}": random.Random(size).randbytes(size) for size in SIZES}
    appliance.tcp.set_many(values.items())
    before = link.server.kernel_udp_counters()
    for udp in appliance.udp, link.client.connect_udp((link.server_ipv6, link.port)):
        for key, value in values.items():
            assert udp.get(key) == value
        assert udp.request("get absent\r\n") == b"END\r\n"
    assert link.server.kernel_udp_counters() == before
    appliance.await_counters(answered_dataplane=2 * len(SIZES) + 2, answered_control=0)

    appliance.up.stop()
    appliance.start_control()
    assert appliance.udp.get("absent") is None
    assert link.server.kernel_udp_counters() != before, "these counters can move"


@pytest.mark.parametrize("link", [4], indirect=True)
def test_every_queue_is_served(appliance, link):
    appliance.start_up()
    appliance.tcp.set_many((number, number * "v") for number in range(200))
    before = link.server.kernel_udp_counters()
    for number in range(200):
        with link.client.connect_udp(link.address) as udp:
            assert udp.get(number) == number * b"v"
    assert link.server.kernel_udp_counters() == before
    driver = link.server.run("ethtool", "-S", "wire").stdout
    steered = [int(count) for count in re.findall(r"rx_queue_\d_xdp_redirect: (\d+)", driver)]
    assert len(steered) == 4 and min(steered) > 0
    appliance.await_counters(answered_dataplane=200)


def test_a_multiget_is_one_message_and_matches_tcp(appliance):
    appliance.start()
    for number in range(0, 100, 2):
        appliance.tcp.set(f"k{number}", number * "ab", flags=number)
    keys = [f"k{number}" for number in range(100)]
    for verb in "get", "gets":
        assert appliance.udp.get_many(keys, verb) == appliance.tcp.get_many(keys, verb)
    parts = appliance.udp.receive(appliance.udp.send(f"get {' '.join(keys)}\r\n"))
    assert len(parts) > 3 and {len(part) for part in parts[:-1]} == {1392}
    assert appliance.udp.request("get k2\nmn\r\nget k1 \r\n") == (
        b"VALUE k2 2 4\r\nabab\r\nEND\r\nMN\r\nEND\r\n")
    appliance.await_counters(answered_dataplane=4, answered_control=0)


def test_a_get_sees_the_write_before_it(appliance):
    appliance.start()
    for number in range(300):
        assert appliance.tcp.set("key", number) == b"STORED"
        assert appliance.udp.get("key") == b"%d" % number
        assert appliance.tcp.delete("key") == b"DELETED"
        assert appliance.udp.get("key") is None


def test_php_memcache_reads_through_the_data_plane(appliance, link):
    appliance.start_up()
    script = f"""
        $pool = new MemcachePool();
        $pool->addServer('{link.server_ipv4}', {link.port}, {link.port});
        $pool->set('small', 'hello');
        $pool->set('large', str_repeat('0123456789', 1000));
        echo json_encode($pool->get(['small', 'absent', 'large']));"""
    before = link.server.kernel_udp_counters()
    result = link.client.run("php", "-d", "display_errors=1", "-r", script)
    assert json.loads(result.stdout) == {"small": "hello", "large": 1000 * "0123456789"}
    appliance.await_counters(answered_dataplane=1)
    assert appliance.tcp.stats()["cmd_get"] == 3, "it did not ask again over TCP"
    assert link.server.kernel_udp_counters() == before


@pytest.mark.parametrize("ether_type", [frames.IPV4, frames.IPV6], ids=["ipv4", "ipv6"])
def test_replies_have_sound_headers_and_checksums(appliance, link, ether_type):
    appliance.start()
    tap = frames.Tap(link, ether_type)
    source = link.client_ipv6 if ether_type == frames.IPV6 else link.client_ipv4
    for size in *range(40), 1369, 5001:
        value = random.Random(size).randbytes(size)
        appliance.tcp.set("k", value)
        tap.send(frames.request_frame(link, frames.datagram(b"get k\r\n", size), source))
        expected = b"VALUE k 0 %d\r\n%b\r\nEND\r\n" % (size, value)
        parts = [tap.receive() for _ in range(0, len(expected), 1392)]
        assert b"".join(part[8:] for part in parts) == expected


def test_lcores_answer_all_of_a_lease_but_its_grant(appliance):
    udp = appliance.start().udp
    token = int(re.fullmatch(rb"LVALUE k (\d+) 0 0\r\n\r\nEND\r\n",
                             udp.request("lease-get k\r\n"))[1])
    assert token > 1
    appliance.await_counters(handed_off=1, handoffs_answered=1, answered_dataplane=0)

    assert udp.request("lease-get k\r\n") == b"LVALUE k 1 0 0\r\n\r\nEND\r\n"
    assert appliance.tcp.command(f"lease-set k {token} 0 0 2", "hi") == b"STORED"
    assert udp.request("lease-get k\r\n") == b"VALUE k 0 2\r\nhi\r\nEND\r\n"
    appliance.await_counters(handed_off=1, answered_dataplane=2)

    appliance.tcp.delete("k")
    assert re.fullmatch(rb"LVALUE k (?!1 )\d+ 0 2\r\nhi\r\nEND\r\n", udp.request("lease-get k\r\n"))
    assert udp.request("lease-get k\r\n") == b"LVALUE k 1 0 2\r\nhi\r\nEND\r\n"
    assert udp.get("k") is None
    appliance.await_counters(handed_off=2, answered_dataplane=4, answered_control=0)


def test_lcores_answer_meta_gets_that_write_nothing(appliance, link):
    appliance.start()
    udp = link.client.connect_udp((link.server_ipv6, link.port))
    appliance.tcp.set("k", "hi", flags=7)
    assert udp.request("mg k v f t k\r\n") == b"VA 2 f7 t-1 kk\r\nhi\r\n"
    assert udp.request("mg absent v q\r\nmg absent v\r\nmn\r\n") == b"EN\r\nMN\r\n"
    appliance.await_counters(answered_dataplane=2, handed_off=0)
    assert udp.request("mg new v N30\r\n") == b"VA 0 W\r\n\r\n"
    assert udp.request("mg new v N30\r\n") == b"VA 0 Z\r\n\r\n"
    appliance.await_counters(answered_dataplane=3, handed_off=1, handoffs_answered=1)


def test_a_fragmented_request_is_answered_through_the_kernel(appliance):
    appliance.start().tcp.set("k", "v")
    assert list(appliance.udp.get_many([*20 * [200 * "x"], "k"])) == [b"k"]
    appliance.await_counters(answered_control=1, answered_dataplane=0)


def test_other_udp_is_left_to_the_kernel(appliance, link):
    appliance.start()
    link.server.ip("address add 192.0.2.9/24 dev wire")
    for address in (link.server_ipv4, link.port + 1), ("192.0.2.9", link.port):
        neighbour = link.server.socket(socket.AF_INET, socket.SOCK_DGRAM)
        neighbour.bind(address)
        neighbour.settimeout(10)
        link.client.connect_udp(address).send("get k\r\n")
        assert neighbour.recv(100).endswith(b"get k\r\n")
    appliance.await_counters(requests=0)


def store_is_on_huge_pages(process, path):
    """By the kernel's account of that process's mapping."""
    smaps = Path(f"/proc/{process.pid}/smaps").read_text()
    size, mapped = re.search(rf" {os.stat(path).st_ino} .*\nSize: +(\d+)(?s:.*?)"
                             r"ShmemPmdMapped: +(\d+)", smaps).groups()
    return size == mapped


def host_gives_huge_pages(path):
    """Whether one page's worth of a new file there can be made a huge page."""
    with tempfile.TemporaryFile(dir=Path(path).parent) as file:
        file.write(bytes(2 << 20))
        file.flush()
        with mmap.mmap(file.fileno(), 0) as memory, contextlib.suppress(OSError):
            memory.madvise(MADV_COLLAPSE)
            return True
    return False


def test_both_planes_have_the_store_on_huge_pages_if_the_host_gives_any(appliance):
    appliance.start()
    appliance.tcp.set("key", "value")
    appliance.await_fast_path("key", b"value")
    mapped = [store_is_on_huge_pages(plane, appliance.store_path)
              for plane in (appliance.control, appliance.data)]
    assert mapped == 2 * [appliance.tcp.stats("settings")["huge_pages"] == "yes"]
    assert all(mapped) or not host_gives_huge_pages(appliance.store_path)
