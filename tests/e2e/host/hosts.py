# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Hosts that do not exist: a synthetic topology for hwloc, and a made-up /sys and /proc."""

import os

from harness import program, run

ONE_SOCKET = "pack:1 [numa(memory=32GiB)] core:8 pu:2"
# Numbered as Linux does: 0-7 and 8-15 are each node's cores, and 16-31 their second threads.
TWO_SOCKETS = "pack:2 [numa(memory=64GiB)] core:8 pu:2(indexes=2*16:1*2)"


class FakeHost:
    def __init__(self, root, topology):
        self.root = root
        self.environment = {**os.environ, "HWLOC_SYNTHETIC": topology}

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{text}\n")

    def add_nic(self, pci, node, driver, interface=None, iommu=True, bonded=False):
        device = f"sys/bus/pci/devices/{pci}"
        self.write(f"{device}/class", "0x020000")
        self.write(f"{device}/numa_node", node)
        (self.root / device / "driver").symlink_to(f"../drivers/{driver}")
        if iommu:
            group = f"groups/{pci[:-2]}"  # the functions of a card share one
            self.write(f"sys/bus/pci/devices/{group}/devices/{pci}", "")
            (self.root / device / "iommu_group").symlink_to(f"../{group}")
        if interface:
            self.write(f"{device}/net/{interface}/type", 1)
            self.write(f"sys/class/net/{interface}/operstate", "up")
            self.write(f"sys/class/net/{interface}/device/numa_node", node)
        if bonded:
            self.write(f"sys/class/net/{interface}/bonding_slave/state", "active")

    def set_default_route(self, interface):
        self.write("proc/net/route", f"Iface\tDestination\n{interface}\t00000000\t0100000A")

    def set_huge_pages(self, node, total, free, size_kib=2048):
        pages = f"sys/devices/system/node/node{node}/hugepages/hugepages-{size_kib}kB"
        self.write(f"{pages}/nr_hugepages", total)
        self.write(f"{pages}/free_hugepages", free)

    def snapshot(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def memlane(self, command, *flags, status=0, wrapper=()):
        return run(*wrapper, program("memlane"), command, "--root", self.root, *flags,
                   status=status, env=self.environment)
