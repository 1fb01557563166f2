# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Replies on links and paths whose MTU is not 1500."""

import contextlib
import json
import random

import pytest

from harness import program, wait_until
from harness.appliance import METRICS_PORT, Appliance
from harness.namespaces import Link, Namespace

pytestmark = pytest.mark.sanitized

FAR_IPV4 = "198.51.100.2"
ALLOW_FAR = ("--udp-allow", "192.0.2.0/24,198.51.100.0/24,2001:db8::/32")
VALUE = random.Random(1).randbytes(1400)


def families_at(link, mtu):
    return [link.server_ipv4, *([link.server_ipv6] if mtu >= 1280 else [])]


def assert_lcores_answer_at_every_size(appliance, mtu):
    """The sizes cross the point where a reply outgrows one packet, in both families."""
    link = appliance.link
    sizes = [0, *range(min(mtu, 1448) - 82, min(mtu, 1448) - 50), 1400, 2770, 60_000]
    values = {f"k{size}": random.Random(size).randbytes(size) for size in sizes}
    appliance.tcp.set_many(values.items())
    before = appliance.await_balance()
    for address in families_at(link, mtu):
        udp = link.client.connect_udp((address, link.port))
        for key, value in values.items():
            assert udp.get(key) == value
            assert udp.get_many([key, "absent"]) == appliance.tcp.get_many([key])
    appliance.await_counters(
        answered_control=before["answered_control"],
        answered_dataplane=before["answered_dataplane"]
        + 2 * len(values) * len(families_at(link, mtu)))
    assert (appliance.counters()["replies_fragmented"] > before["replies_fragmented"]) == (
        mtu < 1448)


@pytest.mark.parametrize("mtu", [1280, 9000])
def test_lcores_answer_at_the_mtu_of_the_start(appliance, link, mtu):
    link.set_mtu(mtu)
    appliance.start_up("--metrics", METRICS_PORT)
    assert_lcores_answer_at_every_size(appliance, mtu)
    assert appliance.health() == (200, "healthy\n")
    # At 9000 this is one frame of several buffers, which is the kernel's to take.
    assert list(appliance.udp.get_many([*40 * [200 * "x"], "k0"])) == [b"k0"]


def test_lcores_follow_the_mtu_while_they_serve(appliance, link):
    appliance.start_up()
    for mtu in 1420, 9000, 1400, 1447, 1448, 1280, 576:
        link.set_mtu(mtu)
        appliance.up.wait_for_log(f"the MTU of wire is {mtu}")
        wait_until(lambda: appliance.tcp.stats("ports")["1:mtu_bytes"] == mtu)
        assert_lcores_answer_at_every_size(appliance, mtu)
    assert "restarting" not in appliance.up.log


def test_real_clients_read_fragmented_replies(appliance, link):
    link.set_mtu(1280)
    appliance.start_up().tcp.set("k", 1000 * "0123456789")
    script = f"""
        $pool = new MemcachePool();
        $pool->addServer('{link.server_ipv4}', {link.port}, {link.port});
        echo json_encode($pool->get(['k']));"""
    assert json.loads(link.client.run("php", "-r", script).stdout) == {"k": 1000 * "0123456789"}
    result = link.client.run(program("memlane"), "get", "--udp", "-s", link.server_ipv4, "k")
    assert 1000 * "0123456789" in result.stdout
    appliance.await_counters(answered_dataplane=2, replies_fragmented=2)
    assert appliance.tcp.stats()["cmd_get"] == 2, "neither asked again over TCP"


def test_a_port_that_dpdk_drives_keeps_to_a_small_mtu(appliance, link):
    link.set_mtu(1300)
    appliance.start_control(udp=False)
    appliance.start_data("--mtu", 1300, port=("--vdev", "net_af_packet0,iface=wire",
                                              "--address", "192.0.2.9/24"))
    appliance.tcp.set("k", VALUE)
    link.client.ip(f"neighbour add 192.0.2.9 lladdr {link.server_mac} dev wire")
    assert link.client.connect_udp(("192.0.2.9", link.port)).get("k") == VALUE
    appliance.await_counters(answered_dataplane=1, replies_fragmented=1)


@pytest.mark.root
def test_the_kernel_answers_while_the_driver_refuses_xdp_at_a_jumbo_mtu(store_path, spawn):
    """No veth refuses for its MTU any longer, so this one does for its peer's queues."""
    with Link(2) as link:
        link.set_mtu(9000)
        link.server.run("ethtool", "-L", "wire", "rx", 1, "tx", 1)
        link.queue_count = 1
        appliance = Appliance(link, spawn, store_path).start_up("--metrics", METRICS_PORT, "-m", 8)
        assert "refuses XDP at its MTU of 9000" in appliance.up.log
        assert appliance.health() == (
            503, "wire refuses XDP at its MTU of 9000, so no lcore answers\n")
        for number in range(200):
            assert appliance.tcp.set(number, 100_000 * "x") == b"STORED"
        appliance.tcp.set("k", VALUE)
        assert appliance.udp.get("k") == VALUE
        stats = appliance.tcp.stats()
        assert (stats["dataplane_attached"], stats["readers_stalled"]) == (0, 0)

        link.client.run("ethtool", "-L", "wire", "rx", 1, "tx", 1)
        link.set_mtu(1500)
        appliance.await_fast_path("k", VALUE)
        appliance.await_health(200)


@pytest.fixture
def far(link):
    """A host behind the link's client, which is a router with a far link of 1420."""
    with Namespace() as host:
        router = link.client
        router.ip(f"link add far mtu 1420 type veth peer name far mtu 1420 netns {host.path}")
        router.run("sysctl", "-w", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
        for side, last in (router, 1), (host, 2):
            side.run("sysctl", "-w", "net.ipv6.conf.far.accept_dad=0")
            side.ip(f"address add 198.51.100.{last}/24 dev far")
            side.ip(f"address add 2001:db8:1::{last}/64 dev far")
            side.ip("link set far up")
        for side, routers in ((host, ("198.51.100.1", "2001:db8:1::1")),
                              (link.server, (link.client_ipv4, link.client_ipv6))):
            for address in routers:
                side.ip(f"route add default via {address}")
        yield host


def get_with_retries(udp, key, tries=5):
    for _ in range(tries):
        with contextlib.suppress(TimeoutError):
            return udp.get(key)
    raise AssertionError(f"no whole reply in {tries} tries")


@pytest.mark.parametrize("server", ["memcached", "memlane"])
def test_a_reply_crosses_a_narrow_path_on_a_retry(appliance, link, far, spawn, server):
    if server == "memlane":
        appliance.start_up(*ALLOW_FAR)
    else:
        spawn(*link.server.wrapper, "memcached", "-u", "root", "-U", link.port)
        appliance.reconnect()
    appliance.tcp.set_many([("k", VALUE), ("small", "v")])
    for address in link.server_ipv4, link.server_ipv6:
        assert far.connect_udp((address, link.port)).get("small") == b"v"
        assert get_with_retries(far.connect_udp((address, link.port), timeout_s=0.4), "k") == VALUE
    if server == "memlane":
        assert "has an MTU of 1420" in appliance.up.log
        assert appliance.udp.get("k") == VALUE
        counters = appliance.await_balance()
        assert (counters["replies_fragmented"], counters["answered_control"]) == (2, 0)


def test_a_routes_mtu_holds_from_the_first_reply_and_spares_neighbours(appliance, link, far):
    for address in link.client_ipv4, link.client_ipv6:
        link.server.ip(f"route replace default via {address} mtu 1400")
    appliance.start_up(*ALLOW_FAR).tcp.set("k", VALUE)
    for client in far, link.client:
        for address in link.server_ipv4, link.server_ipv6:
            assert client.connect_udp((address, link.port)).get("k") == VALUE
    appliance.await_counters(answered_dataplane=4, replies_fragmented=2)


def test_more_narrow_paths_than_the_table_holds_are_all_kept_to(appliance, link, far):
    routes = "".join(f"route add 10.0.{number // 256}.{number % 256} via {link.client_ipv4} "
                     "mtu 1424\n" for number in range(600))
    link.server.run("ip", "-batch", "-", input=routes)
    link.server.ip(f"route add {FAR_IPV4} via {link.client_ipv4} mtu 1400")
    appliance.start_up(*ALLOW_FAR).tcp.set("k", VALUE)
    for client in far, link.client:
        assert client.connect_udp(link.address).get("k") == VALUE
    appliance.await_counters(answered_dataplane=2, replies_fragmented=1)
