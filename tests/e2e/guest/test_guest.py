# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The installed programs on NICs under vfio-pci, set up as docs/deploy.md says. This shows that
they work, and nothing of their speed."""

import re
import socket

import pytest

from e2e.guest.flood import flooding
from e2e.guest.machine import E1000, PATIENCE_S, VIRTIO, Daemon, patiently
from e2e.guest.tagged import TaggedWire
from harness import wait_until

CONFIG = "/run/memlane.conf"
REMOTE_CLIENT = "198.19.0.7"


class Host:
    def __init__(self, machine):
        self.machine = machine
        self.clients = machine.clients
        self.control = Daemon(machine, f"memlane-control --config {CONFIG} -u nobody")
        self.data = Daemon(machine, f"memlane-dataplane --config {CONFIG} -u nobody")
        self.tcp = None

    def add_settings(self, section, *lines):
        words = " ".join(f"'{line}'" for line in (f"[{section}]", *lines))
        self.machine.run(f"printf '%s\\n' {words} >>{CONFIG}")

    def set_up(self, flags, *lines):
        """Writes the plan, and does as the doctor says until it finds no fault."""
        self.machine.run(f"memlane plan -m 32 {flags} >{CONFIG}")
        self.add_settings("dataplane", "packet-buffers = 4096", *lines)
        report = self.machine.run(f"memlane doctor --config {CONFIG}", status=1)
        for cure in re.findall(r"^FAULT .*\n +run: (.*)", report, re.MULTILINE):
            self.machine.run(cure)
        self.machine.run(f"memlane doctor --config {CONFIG}")
        return report

    def start(self, nic):
        self.control.start()
        self.data.start()
        self.data.wait_for_log("serving UDP")
        self.tcp = self.connect(nic.address)

    def connect(self, address):
        return patiently(lambda: self.clients.connect(address), "a connection")

    def ping(self, address, *flags):
        self.clients.run("ping", "-c", 1, "-w", 30, *flags, address)

    def counter(self, name):
        return self.tcp.stats()[f"udp_{name}"]

    def rows(self, having):
        """The rows of `stats queues` that have this figure."""
        rows = {}
        for name, value in self.tcp.stats("queues").items():
            number, _, figure = name.partition(":")
            rows.setdefault(number, {})[figure] = value
        return [row for row in rows.values() if having in row]

    def expect_from_lcore(self, address, key, value, udp=None):
        udp = udp or self.clients.connect_udp(address)
        before = self.counter("answered_dataplane")
        assert patiently(lambda: [udp.get(key)], "a reply") == [value]
        wait_until(lambda: self.counter("answered_dataplane") > before, "an lcore to count it")

    def check_basics(self, nic):
        for address in nic.ipv4, nic.ipv6:
            self.ping(address)
            tcp = self.connect((address, 11211))
            for value in b"short", bytes(range(256)) * 40:
                assert tcp.set(address, value) == b"STORED"
                self.expect_from_lcore((address, 11211), address, value)
        assert self.counter("answered_control") == 0


@pytest.fixture(scope="module")
def host(machine):
    machine.run("mkdir -m 777 /dev/hugepages/memlane /run/captures")
    return Host(machine)


@pytest.fixture(scope="module")
def virtio(host):
    report = host.set_up(
        f"--pci {VIRTIO.pci} --queues 4 --address {VIRTIO.ipv4}/24,{VIRTIO.ipv6}/64",
        "mtu = 9000", f"route = 198.19.0.0/24 via {VIRTIO.client_ipv4}",
        "capture = /run/captures/wire.pcap", "capture-packets = 8")
    assert "bound to virtio-pci, not vfio-pci" in report and "of huge pages" in report
    host.add_settings("memlane", "udp-port-count = 4", "cold-after = 1h")
    host.start(VIRTIO)
    host.tcp.set("k", "v")
    return host


def test_ping_tcp_and_udp_share_one_address(virtio):
    virtio.check_basics(VIRTIO)
    log = virtio.data.log
    assert "through virtio-user" in log and "checked by the NIC and made by the NIC" in log
    assert VIRTIO.mac in virtio.clients.ip(f"neighbour show {VIRTIO.ipv4}")


def test_it_runs_on_huge_pages_as_the_stores_owner(virtio):
    maps = virtio.machine.run(f"grep ' huge ' /proc/{virtio.data.pid}/numa_maps")
    assert "memfd:seg" in maps and "/dev/hugepages/memlane/store" in maps
    assert "Uid:\t65534" in virtio.machine.run(f"cat /proc/{virtio.data.pid}/status")


def test_every_queue_serves(virtio):
    before = [row["packets"] for row in virtio.rows("queue")]
    for _ in range(100):
        assert virtio.clients.connect_udp(VIRTIO.address).get("k") == b"v"
    gains = [row["packets"] - count for row, count in zip(virtio.rows("queue"), before)]
    assert len(gains) == 4 and min(gains) >= 5, gains


def test_each_udp_port_serves_gets_and_leases(virtio):
    for port in range(11211, 11215):
        udp = virtio.clients.connect_udp((VIRTIO.ipv4, port))
        virtio.expect_from_lcore(None, "k", b"v", udp)
        assert udp.request(f"lease-get absent{port}\r\n").startswith(b"LVALUE")


def test_jumbo_frames_reach_an_lcore_and_fragments_the_kernel(virtio):
    virtio.ping(VIRTIO.ipv4, "-M", "do", "-s", 8972)
    udp = virtio.clients.connect_udp(VIRTIO.address)
    for key_count, through_kernel in (80, 0), (200, 1):
        keys = [f"{number:0100}" for number in range(key_count)]
        assert list(udp.get_many([*keys, "k"])) == [b"k"]
        wait_until(lambda: virtio.counter("answered_control") == through_kernel, "the count")


def test_a_reload_admits_clients_behind_a_router(virtio):
    virtio.clients.ip(f"address add {REMOTE_CLIENT}/32 dev lo")
    remote = virtio.clients.socket(socket.AF_INET, socket.SOCK_DGRAM)
    remote.bind((REMOTE_CLIENT, 0))
    remote.connect(VIRTIO.address)
    udp = virtio.clients.connect_udp(remote)
    udp.send("get k\r\n")
    wait_until(lambda: virtio.counter("dropped_not_allowed") == 1, "the refusal")
    virtio.add_settings("memlane", "udp-allow = 198.18.0.0/15, 2001:db8::/32")
    virtio.data.send_signal("HUP")
    virtio.data.wait_for_log("reloaded")
    virtio.expect_from_lcore(None, "k", b"v", udp)
    virtio.ping(VIRTIO.ipv4, "-I", REMOTE_CLIENT)


def test_a_capture_holds_the_fast_path(virtio):
    virtio.data.send_signal("USR1")
    virtio.data.wait_for_log("capturing")
    for _ in range(8):
        virtio.clients.connect_udp(VIRTIO.address).get("k")
    virtio.data.wait_for_log("wrote 8 packets")
    virtio.machine.run("grep -qa 'VALUE k 0 1' /run/captures/wire.pcap")


def test_a_restart_keeps_the_cache_and_the_connections(virtio):
    virtio.data.stop("KILL", status=137)
    virtio.data.start("--map 0:3@0")
    assert "map = 0:0@1, 0:1@1, 0:2@1, 0:3@0" in virtio.data.wait_for_log("serving UDP")
    assert virtio.tcp.set("after", "restart") == b"STORED"
    virtio.expect_from_lcore(VIRTIO.address, "k", b"v")
    virtio.expect_from_lcore((VIRTIO.ipv6, 11211), "after", b"restart")
    assert sorted(row["cpu"] for row in virtio.rows("queue")) == [0, 1, 1, 1]


def test_a_long_loss_of_the_link_is_a_write_outage(virtio):
    virtio.add_settings("memlane", "cold-after = 2")
    virtio.control.send_signal("HUP")
    virtio.control.wait_for_log("eloaded")
    virtio.expect_from_lcore(VIRTIO.address, "k", b"v")
    virtio.machine.set_link(VIRTIO, "off")
    virtio.data.wait_for_log("is down")
    virtio.control.wait_for_log("the cache has been emptied")
    virtio.machine.set_link(VIRTIO, "on")
    virtio.data.wait_for_log("is up")
    virtio.expect_from_lcore(VIRTIO.address, "k", None)
    assert virtio.tcp.set("k", "again") == b"STORED"


@pytest.fixture(scope="module")
def two_ports(host):
    """The e1000 first, then the virtio NIC, each behind a TAP."""
    for plane in host.data, host.control:
        if plane.pid:
            plane.stop()
    host.machine.run("ip link delete memlane-p0; rm -f /dev/hugepages/memlane/store")
    host.set_up(f"--pci {E1000.pci} --address {E1000.ipv4}/24,{E1000.ipv6}/64 "
                f"--pci {VIRTIO.pci} --address {VIRTIO.ipv4}/24,{VIRTIO.ipv6}/64",
                "exception = tap")
    host.add_settings("memlane", "cold-after = 1h")
    host.start(E1000)
    return host


def test_the_basics_on_e1000_beside_a_second_port(two_ports):
    log = two_ports.data.log
    # Unlike virtio, the e1000 makes its checksums, and so the clients' kernel checks them.
    assert log.count("through a TAP") == 2 and log.count("made by the NIC") == 2
    for nic in E1000, VIRTIO:
        two_ports.check_basics(nic)
    assert [(row["port"], row["packets"] > 0) for row in two_ports.rows("queue")] == [
        (E1000.pci, True), (VIRTIO.pci, True)]


def test_the_nic_leaves_the_checksums_of_fragments_alone(two_ports):
    value = bytes(range(256)) * 12
    two_ports.tcp.set("long", value)
    two_ports.machine.run("ip link set memlane-p0 mtu 1300")
    try:
        wait_until(lambda: two_ports.tcp.stats("ports")["1:mtu_bytes"] == 1300, "the new MTU")
        for address in E1000.ipv4, E1000.ipv6:
            two_ports.expect_from_lcore((address, 11211), "long", value)
        assert two_ports.counter("replies_fragmented") >= 2
    finally:
        two_ports.machine.run("ip link set memlane-p0 mtu 1500")


@pytest.mark.parametrize("nic", [E1000, VIRTIO], ids=lambda nic: nic.name)
def test_writes_get_through_a_flood_of_gets(two_ports, nic):
    """The e1000's driver tells how full its ring is, and virtio's does not. Each has one queue
    here, since QEMU's software RSS stops reading the wire for good once a ring has filled."""
    tcp = two_ports.connect(nic.address)
    tcp.set("large", 20_000 * "x")
    shed = tcp.stats()["udp_dropped_overload"]
    with flooding(two_ports.clients, nic, "get large\r\n"):
        wait_until(lambda: tcp.stats()["udp_dropped_overload"] > shed, "shedding", PATIENCE_S)
        for number in range(5):
            assert tcp.set("during", number) == b"STORED"
    # The pool is the smallest allowed, and by now both rings hold as much of it as they can.
    assert tcp.stats()["udp_dropped_no_buffer"] == 0
    two_ports.expect_from_lcore(nic.address, "large", 20_000 * b"x")


def test_by_default_a_restart_that_cuts_off_stock_clients_empties_the_cache(two_ports):
    two_ports.tcp.set("k", "old")
    two_ports.add_settings("memlane", "cold-after = auto")
    two_ports.control.send_signal("HUP")
    two_ports.control.wait_for_log("eloaded")
    two_ports.data.stop()
    two_ports.control.wait_for_log("the cache has been emptied")
    two_ports.add_settings("memlane", "cold-after = 1h")
    two_ports.control.send_signal("HUP")
    two_ports.data.start()
    two_ports.data.wait_for_log("serving UDP")
    two_ports.expect_from_lcore(E1000.address, "k", None)


def test_a_vlan_is_tagged_both_ways(two_ports):
    two_ports.tcp.set("k", "tagged")
    two_ports.data.stop()
    two_ports.data.start("--vlan 7 --software-checksums")
    two_ports.data.wait_for_log("serving UDP")
    wire = TaggedWire(two_ports.clients, VIRTIO)
    assert wire.ask_arp(7) == 7
    assert wire.ask_udp(7, b"get k\r\n") == (7, b"VALUE k 0 6\r\ntagged\r\nEND\r\n")


def test_a_bond_is_refused_by_name(host):
    host.machine.run("ip link add team type bond; ip link set team up")
    output = host.machine.run("memlane-dataplane --store /dev/shm/s --interface team --cores 1", 1)
    assert "team is a bond" in output
