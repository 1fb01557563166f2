# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import re

import pytest

from harness import program
from e2e.host.hosts import ONE_SOCKET, TWO_SOCKETS, FakeHost, settings_of
from harness.namespaces import Link

NEAR, FAR, ONBOARD = "0000:3b:00.0", "0000:af:00.0", "0000:01:00.0"
ADDRESS = ("--address", "10.0.0.1/24")
BOTH_PORTS = ("--pci", NEAR, *ADDRESS, "--pci", FAR, "--address", "10.0.1.1/24")


@pytest.fixture
def host(tmp_path):
    """Two sockets, each with a NIC under vfio-pci."""
    made = FakeHost(tmp_path / "root", TWO_SOCKETS)
    made.add_nic(NEAR, 0, "vfio-pci")
    made.add_nic(FAR, 1, "vfio-pci")
    return made


def test_one_socket_gets_a_thread_of_each_late_core(tmp_path):
    host = FakeHost(tmp_path, ONE_SOCKET)
    host.add_nic(NEAR, -1, "vfio-pci")
    plan = settings_of(host.memlane("plan", *ADDRESS))
    assert (plan["pci"], plan["cores"], plan["threads"]) == (NEAR, "8,10,12,14", "4")
    assert (plan["store-node"], plan["memory-limit"]) == ("0", "16384m")
    assert (plan["cold-after"], plan["discard-store"]) == ("auto", "yes")


@pytest.mark.parametrize("flags, cores, node", [
    (("--pci", NEAR, *ADDRESS), "4,5,6,7", "0"),
    (("--pci", "AF:00.0", *ADDRESS), "12,13,14,15", "1"),
    (("--pci", FAR, *ADDRESS, "--queues", 32), "9,10,11,12,13,14,15", "1"),
    (("--pci", FAR, *ADDRESS, "-m", "60g"), "12,13,14,15", "interleave"),
    (BOTH_PORTS, "4,5,6,7,12,13,14,15", "interleave"),
])
def test_two_sockets_keep_cores_and_store_by_the_nic(host, tmp_path, flags, cores, node):
    result = host.memlane("plan", *flags)
    assert (settings_of(result)["cores"], settings_of(result)["store-node"]) == (cores, node)
    (tmp_path / "plan").write_text(result.stdout)
    assert host.memlane("doctor", "--config", tmp_path / "plan", status=1).stderr == ""


def test_isolated_cpus_are_the_pollers(host):
    host.write("sys/devices/system/cpu/isolated", "2,9-10,25-26")
    assert settings_of(host.memlane("plan", "--pci", FAR, *ADDRESS))["cores"] == "9,10"


def test_it_prefers_layouts_where_tcp_outlives_the_data_plane(host):
    def choice():
        plan = settings_of(host.memlane("plan", *ADDRESS))
        return plan.get("interface") or plan["pci"]
    host.add_nic(ONBOARD, 0, "igb", "eno1")
    host.set_default_route("eno1")
    host.add_nic("0000:5e:00.0", 0, "mlx5_core", "ens2")
    host.add_bond("bond0", "ens2", mode="broadcast 3")
    assert choice() == NEAR
    host.add_nic("0000:5f:00.0", 0, "ice", "ens3")
    assert choice() == "ens3"
    host.add_nic("0000:d8:00.0", 1, "mlx5_core", "ens4")
    assert choice() == "0000:d8:00.0"
    result = host.memlane("plan", "--pci", NEAR, *ADDRESS, "--tcp-address", "10.9.0.1/24")
    assert settings_of(result)["separate-tcp"] == "yes" and "listen = 10.9.0.1\n" in result.stdout


def test_a_nic_in_another_namespace_is_left_alone(tmp_path):
    host = FakeHost(tmp_path, ONE_SOCKET)
    host.add_nic(NEAR, 0, "ice")
    assert "found no PCI NIC" in host.memlane("plan", *ADDRESS, status=2).stderr
    (tmp_path / f"sys/bus/pci/devices/{NEAR}/driver").unlink()
    assert settings_of(host.memlane("plan", *ADDRESS))["pci"] == NEAR


def test_a_named_interface_need_not_be_a_pci_device(host):
    host.add_nic(ONBOARD, 1, "ice", "eno1")
    host.write("sys/class/net/veth0/operstate", "up")
    for name, cores in ("eno1", "12,13,14,15"), ("veth0", "4,5,6,7"):
        plan = settings_of(host.memlane("plan", "--interface", name, *ADDRESS))
        assert (plan["interface"], plan["cores"]) == (name, cores)


@pytest.mark.parametrize("flags, message", [
    (("--interface", "absent"), "no interface 'absent'"),
    (("--interface", "team"), "the bond team has 0 members"),
    (("--tcp-address", "10.9.0"), "'10.9.0'"),
    (("--address", "10.0.1.1/24, fd00::1"), "'fd00::1' lacks the length of its network"),
    (("-m", "200g"), "a smaller -m"),
    (BOTH_PORTS, "once for each port"),
])
def test_a_plan_that_cannot_work_is_refused(host, flags, message):
    host.write("sys/class/net/team/operstate", "up")
    host.write("sys/class/net/team/bonding/mode", "802.3ad 4")
    assert message in host.memlane("plan", *ADDRESS, *flags, status=2).stderr


@pytest.mark.parametrize("flags, maps, warning", [
    (("--cores", "9,2,10"), ("0:0@2", "1:0@9, 1:1@10"), ""),
    (("--cores", "2,9", "--queues", 2), ("0:0@2, 0:1@2", "1:0@9, 1:1@9"), ""),
    (("--cores", "2,3,9", "--map", "0:0@3"), ("0:0@3, 0:1@2", "1:0@9"), ""),
    (("--map", "0:0@4 0:1@4", "--map", "1:0@12"), ("0:0@4, 0:1@4", "1:0@12"), ""),
    (("--cores", "2"), ("0:0@2", "1:0@2"), "queue 1:0 is on node 1, but its CPU 2 is on node 0"),
    (("--cores", "2,18,9"), ("0:0@2, 0:1@18", "1:0@9"), "CPUs 2 and 18 share a physical core"),
])
def test_queues_are_placed_by_topology(host, flags, maps, warning):
    result = host.examine(*BOTH_PORTS, *flags, status=1)
    assert tuple(line.partition("map = ")[2] for line in result.stdout.splitlines()[:2]) == maps
    assert warning in result.stderr and result.stderr.count("\n") == bool(warning)


@pytest.mark.parametrize("flags, message", [
    (("--map", "0:0@2,0:2@3"), "no CPU polls queue 0:1"),
    (("--map", "0:0@2", "--queues", 2), "no CPU polls queue 0:1"),
    (("--map", "0:0@2,0:0@3"), "polled twice"),
    (("--map", "0:0@32"), "lacks CPU 32"),
    (("--cores", "30-33"), "lacks CPU 32"),
    (("--map", "1:0@2"), "absent port"),
    (("--cores", 2, "--queues", 2, "--map", "0:2@2"), "absent queue"),
    (("--map", "0@2"), "not PORT:QUEUE@CPU"),
    (("--cores", 2, "--address", "10.0.1.1"), "'10.0.1.1' lacks the length of its network"),
    (("--cores", 2, "--pci", FAR), "--address once for each port"),
    (("--cores", 2, "--pci", "3b:00.0", *ADDRESS), "named twice"),
    (("--cores", 2, "--pci", "eth0", *ADDRESS), "not a PCI address"),
    (("--cores", 2, "--vdev", "net_bonding0,mode=4", *ADDRESS), "net_bonding0 is a bond"),
])
def test_a_bad_map_is_an_error(host, flags, message):
    assert message in host.examine("--pci", NEAR, *ADDRESS, *flags, status=2).stderr


def test_the_doctor_names_each_fault_with_its_cure_and_changes_nothing(host):
    host.add_nic(ONBOARD, 1, "i40e", "eno1")
    host.set_default_route("eno1")
    host.set_huge_pages(0, 5000, 5000)
    host.set_huge_pages(1, 100, 10)
    before = host.snapshot()
    report = host.memlane(
        "doctor", "--pci", ONBOARD, *ADDRESS, "--cores", "9,10", "-U", 11211, "-m", "1g",
        "--store", "/dev/hugepages/memlane/store", "--store-node", 1, status=1,
        wrapper=("setpriv", "--bounding-set=-ipc_lock", "prlimit", "--memlock=65536")).stdout
    for text in ("bound to i40e, not vfio-pci", f"echo {ONBOARD} > /sys/bus/pci/drivers_probe",
                 "may cut this host off", "isolcpus=9,10", "--memlock=unlimited",
                 "node 1 needs 1090 MiB of huge pages, and has 20 MiB free",
                 "echo 635 > /sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_"):
        assert text in report
    assert report.count("FAULT") == 3 and host.snapshot() == before


@pytest.mark.root
def test_a_ready_host_has_no_fault(host):
    host.set_huge_pages(1, 100, 100)
    host.write("sys/devices/system/cpu/isolated", "8-15")
    host.write("sys/class/misc/vhost-net/dev", "10:238")
    report = host.examine("--pci", FAR, *ADDRESS, "--cores", "9,10", "--cold-after", 30,
                          "-l", "10.0.0.1").stdout
    assert {line.split()[0] for line in report.splitlines()[1:]} == {"ok"}


@pytest.mark.root
def test_the_doctor_minds_an_address_without_writes_and_not_a_store_to_be_resized(host):
    host.set_huge_pages(1, 100, 100)
    host.write("dev/shm/none", (2 << 20) * "x")
    flags = "--pci", FAR, *ADDRESS, "--cores", 9
    assert "leases at 10.0.0.1" in host.examine(*flags).stdout
    assert "leases at" not in host.examine(*flags, "-l", "0.0.0.0").stdout


@pytest.mark.root
def test_the_doctor_counts_the_huge_pages_that_a_store_would_grow_into(host):
    host.set_huge_pages(1, 40, 40)
    host.write("dev/hugepages/store", (2 << 20) * "x")
    flags = ("--pci", FAR, *ADDRESS, "--cores", 9, "--store-node", 1, "--store",
             "/dev/hugepages/store")
    host.examine(*flags, "-m", 36)
    assert "node 1 needs 81 MiB" in host.examine(*flags, "-m", 38, status=1).stdout


@pytest.mark.parametrize("store, message", [
    ("/dev/hugepages", "is not a regular file"),
    ("/dev/hugepages/file/store", "cannot examine the store"),
])
@pytest.mark.root
def test_the_doctor_sees_a_path_that_can_hold_no_store(host, store, message):
    host.set_huge_pages(1, 100, 100)
    host.write("dev/hugepages/file", "")
    report = host.examine("--pci", FAR, *ADDRESS, "--cores", 9, "--store", store, status=1).stdout
    assert message in report and report.count("FAULT") == 1


@pytest.mark.root
def test_gibibyte_pages_serve_the_buffers_but_not_a_store_on_smaller_ones(host):
    host.set_huge_pages(1, 8, 8, size_kib=1 << 20)
    flags = "--pci", FAR, *ADDRESS, "--cores", 9, "--store-node", 1
    host.examine(*flags)
    report = host.examine(*flags, "--store", "/dev/hugepages/store", status=1).stdout
    assert re.findall(r"FAULT.*another size\n +run: (.*)", report) == [
        "echo 32 > /sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages"]


@pytest.mark.parametrize("flags, message", [
    (("--cores", 9, "-m", 33, "--store", "/dev/hugepages/store"), "pages of 2 MiB"),
    (("--cores", "9-13", "-m", 32), "lanes for 4 polling CPUs"),
    (("--cores", 9, "--queues", 33, "-m", 32, "--packet-buffers", 4096, "--pci", NEAR, *ADDRESS),
     "and 64 queues"),
])
@pytest.mark.root
def test_the_doctor_sees_a_store_of_the_wrong_size(host, flags, message):
    for node in 0, 1:
        host.set_huge_pages(node, 500, 500)
    report = host.examine("--pci", FAR, *ADDRESS, *flags, status=1).stdout
    assert message in report and report.count("FAULT") == 1


@pytest.mark.root
def test_the_doctor_sees_a_kernel_driver_in_the_iommu_group(host):
    host.set_huge_pages(1, 100, 100)
    flags = "--pci", FAR, *ADDRESS, "--cores", 9
    host.add_nic("0000:af:00.1", 1, "vfio-pci")
    host.examine(*flags)
    host.add_nic("0000:af:00.2", 1, "ixgbe")
    assert "with 0000:af:00.2, which is bound to ixgbe" in host.examine(*flags, status=1).stdout
    second_port = "--pci", "af:00.2", "--address", "10.0.1.1/24"
    assert "IOMMU group" not in host.examine(*flags, *second_port, status=1).stdout


@pytest.mark.root
def test_the_doctor_gives_a_shared_interface_its_address():
    with Link() as link:
        command = (program("memlane"), "doctor", "--store", "/dev/shm/none", "-U", 11211,
                   "--interface", "wire", "--cores", 0, "--address", "192.0.2.1/24,192.0.2.9/24")
        report = link.server.run(*command, status=1).stdout
        assert re.findall(r"FAULT.*\n +run: (.*)", report) == [
            "ip address add 192.0.2.9/24 dev wire"]
        link.server.ip("address add 192.0.2.9/24 dev wire")
        link.server.run(*command)
