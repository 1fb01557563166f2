# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""memlane up and the quickstart."""

import os
import signal
import socket

import pytest

from harness import ROOT, program, wait_until
from packets.appliance import is_running, planes_of


def start_sandbox(host, spawn, *flags):
    up = spawn(*host.wrapper, program("memlane"), "up", "--sandbox", "-t", 1, *flags)
    return up, (up.wait_for_log(r"memlane is up at ([\d.]+):11211\n")[1], 11211)


def interfaces_of(namespace):
    return [line.split()[0] for line in namespace.ip("-brief link").splitlines()]


@pytest.mark.parametrize("plane", ["control", "dataplane"])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stalled"])
def test_a_plane_is_restarted_with_the_cache_warm(appliance, plane, number):
    up = appliance.start_up("--stall-limit", 2).up
    appliance.tcp.set("k", "v")
    before = planes_of(up)
    os.kill(before[plane], number)
    up.wait_for_log("restarting it")
    appliance.reconnect()
    appliance.await_fast_path("k", b"v")
    after = planes_of(up)
    assert {name for name in before if before[name] != after[name]} == {plane}
    assert ("stalled" in up.log) == (number == signal.SIGSTOP)
    assert not is_running(before[plane])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_a_sandbox(host, spawn, number):
    up, address = start_sandbox(host, spawn, "-u", "nobody")
    tcp = host.connect(address)
    tcp.set("k", "v")
    assert host.connect_udp(address).get("k") == b"v"
    wait_until(lambda: tcp.stats()["udp_answered_dataplane"] == 1)
    planes = planes_of(up).values()
    assert len(planes) == 2 and len(interfaces_of(host)) == 2
    tcp.close()

    def all_gone():
        return not any(map(is_running, planes)) and interfaces_of(host) == ["lo"]
    if number == signal.SIGKILL:
        up.kill()
        wait_until(all_gone)
    else:
        assert up.stop(number) == 0 and all_gone()


def test_sandboxes_run_side_by_side(host, spawn):
    addresses = [start_sandbox(host, spawn)[1] for _ in range(2)]
    for address in addresses:
        host.connect(address).set("k", address[0])
    for address in addresses:
        assert host.connect_udp(address).get("k") == address[0].encode()


def test_a_named_store_stays_warm_between_runs(appliance, link):
    appliance.start_up("--store", appliance.store_path).tcp.set("k", "v")
    assert appliance.up.stop() == 0 and not link.has_xdp_program()
    appliance.start_up("--store", appliance.store_path).await_fast_path("k", b"v")


def test_the_file_configures_both_planes(appliance, link, tmp_path):
    config = tmp_path / "memlane.ini"
    config.write_text(f"[memlane]\nudp-key-limit = 1\nlisten = {link.server_ipv4}\n"
                      "[dataplane]\nsilence-limit = 1m\n")
    up = appliance.start_up("--config", config).up
    assert appliance.udp.request("get a b\r\n").startswith(b"SERVER_ERROR too many keys")
    with open(f"/proc/{planes_of(up)['dataplane']}/cmdline") as words:
        assert any(word.startswith("--config=") for word in words.read().split("\0"))
    with pytest.raises(ConnectionRefusedError):
        link.client.connect_udp((link.server_ipv6, link.port)).get("k")


@pytest.mark.parametrize("link", [2], indirect=True)
@pytest.mark.parametrize("flags, message", [
    (["--interface", "wire", "--cores", "0"], "run: ethtool -L wire rx 1 tx 1"),
    (["--interface", "wire", "--cores", "0,0,0"], "wire takes 2 queues at most"),
    (["--interface", "absent", "--cores", "0"], "no interface 'absent'"),
    (["--interface", "wire"], "--cores is missing"),
    (["--interface", "wire", "--cores", "0,0", "-l", "127.0.0.1"], "names no address of wire"),
    (["--interface", "wire", "--cores", "0,0", "--store", "/absent/store"], "cannot make a store"),
    ([], "--interface NAME or --sandbox"),
])
def test_a_bad_start_gets_one_line(link, flags, message):
    result = link.server.run(program("memlane"), "up", *flags, status=None)
    assert result.returncode in (1, 2)
    assert message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("command", [("memlane", "up"), ("memlane-dataplane",)])
def test_want_of_privileges_gets_one_line(link, store_path, command):
    result = link.server.run("setpriv", "--bounding-set=-all", program(command[0]), *command[1:],
                             "--interface", "wire", "--cores", 0, "--store", store_path, status=1)
    assert "run as root" in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("link", [2], indirect=True)
def test_a_veth_with_fewer_queues_than_its_peer_is_named_as_a_cause(link):
    link.server.run("ethtool", "-L", "wire", "rx", 1, "tx", 1)
    result = link.server.run(program("memlane"), "up", "--interface", "wire", "--cores", 0,
                             status=1)
    assert "as many as its peer" in result.stderr


def test_quickstart_shows_dpdk_at_work_beside_another_server(host):
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        host.socket(socket.AF_INET, kind).bind(("", 11211))
    output = host.run(ROOT / "tools/quickstart", "--no-build").stdout
    assert "\nhello\n" in output and "answered by DPDK: 1\n" in output
    assert interfaces_of(host) == ["lo"]


def test_quickstart_falls_back_where_namespaces_are_denied(host):
    output = host.run("setpriv", "--bounding-set=-sys_admin,-net_admin",
                      ROOT / "tools/quickstart", "--no-build").stdout
    assert "control plane alone on loopback" in output
    assert "\nhello\n" in output and "answered through the kernel: 1\n" in output
    assert host.run("ss", "--no-header", "--listening", "--tcp", "--udp").stdout == ""
