# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The interface, addresses and routes that the kernel is given for an exception port."""

import pytest

from harness import program

PORT = ("--vdev", "net_af_packet0,iface=wire", "--address", "198.51.100.1/24,2001:db8:5::1/64")


def spawn_with_route(appliance, route):
    return appliance.spawn("memlane-dataplane", "--store", appliance.store_path, "--cores",
                           appliance.link.cores, *PORT, "--exception", "tap", "--route", route)


def test_they_are_set_up_without_ip_and_outlast_a_restart(appliance, link, spawn):
    routes = {"-4": ["default via 198.51.100.253", "10.8.0.0/16 via 198.51.100.254"],
              "-6": ["default via 2001:db8:5::fd", "2001:db8:8::/48 via 2001:db8:5::fe"]}
    flags = [f"--route={route}" for family in routes.values() for route in family]
    appliance.start_control()
    for mtu in (1400, 1300):
        data = spawn(*link.server.wrapper, "env", "PATH=/absent", program("memlane-dataplane"),
                     "--store", appliance.store_path, "--cores", link.cores, *PORT,
                     "--exception", "tap", "--mtu", mtu, *flags)
        data.wait_for_log("serving")
        assert data.stop() == 0
        shown = link.server.ip("address show memlane-p0")
        assert f",UP> mtu {mtu} " in shown and "inet 198.51.100.1/24 scope global" in shown
        assert "inet6 2001:db8:5::1/64 scope global nodad" in shown
        for family, wanted in routes.items():
            shown = link.server.ip(f"{family} route show dev memlane-p0")
            assert all(route in shown for route in wanted), shown


def test_a_refused_route_is_named_with_the_kernels_reason(appliance):
    appliance.start_control()
    data = spawn_with_route(appliance, "10.8.0.0/16 via 203.0.113.9")
    assert data.wait() == 1
    assert "10.8.0.0/16 via 203.0.113.9 failed: Nexthop has invalid gateway" in data.log


@pytest.mark.parametrize("route", [
    "10.8.0.0/16 via 2001:db8:5::fe", "10.8.0.0/16,10.9.0.0/16 via 198.51.100.254",
    "default via 198.51.100.254/24",
])
def test_a_route_takes_one_network_and_one_router_of_its_family(appliance, route):
    data = spawn_with_route(appliance, route)
    assert data.wait() == 2 and f"'{route}' is not a route" in data.log
