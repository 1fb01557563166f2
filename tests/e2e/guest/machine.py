# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""An emulated host with an IOMMU and two NICs, whose wires end in a namespace of clients."""

import re
import socket
from pathlib import Path

from harness import program, wait_until

PATIENCE_S = 180
# Under emulation, loading every driver of DPDK's and plugin of hwloc's would take most of the time.
FEWER_PLUGINS = (
    "export HWLOC_PLUGINS_PATH=/run/none; mkdir /run/drivers && cd /usr/lib/*/dpdk/pmds-*/ && "
    "cp -a *_bus_pci.* *_bus_vdev.* *_mempool_ring.* *_net_virtio.* *_net_e1000.* /run/drivers && "
    "mount --bind /run/drivers $PWD && cd /")


class Nic:
    def __init__(self, name, slot, number):
        self.name, self.slot = name, slot
        self.pci = f"0000:00:{slot:02x}.0"
        self.mac = f"02:00:00:00:{number:02x}:01"
        self.ipv4, self.client_ipv4 = f"198.18.{number}.1", f"198.18.{number}.2"
        self.ipv6, self.client_ipv6 = f"2001:db8:{number}::1", f"2001:db8:{number}::2"
        self.address = (self.ipv4, 11211)


VIRTIO = Nic("virtio", 3, 1)
E1000 = Nic("e1000", 4, 2)


def _qemu_command(kernel, initrd, directory):
    tap = "tap,script=no,downscript=no,vhost=off"
    return (
        "qemu-system-x86_64", "-accel", "tcg,thread=multi", "-M", "q35", "-cpu", "max", "-smp", 2,
        "-m", 1024, "-nodefaults", "-display", "none", "-no-reboot",
        "-kernel", kernel, "-initrd", initrd, "-append",
        "console=ttyS0 quiet panic=-1 intel_iommu=on iommu=pt mitigations=off cryptomgr.notests",
        "-device", "intel-iommu,intremap=on,caching-mode=on",
        "-serial", "stdio", "-serial", f"unix:{directory}/shell,server=on,wait=on",
        "-monitor", f"unix:{directory}/monitor,server=on,wait=off",
        "-netdev", f"{tap},id=virtio,ifname=virtio,queues=4",
        "-device", f"virtio-net-pci,netdev=virtio,addr={VIRTIO.slot},mac={VIRTIO.mac},romfile=,"
        "disable-legacy=on,iommu_platform=on,mq=on,vectors=10,rss=on,hash=on,rx_queue_size=1024",
        "-netdev", f"{tap},id=e1000,ifname=e1000",
        "-device", f"e1000,netdev=e1000,addr={E1000.slot},mac={E1000.mac},romfile=",
        "-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap")


class Machine:
    def __init__(self, spawn, clients, kernel, initrd, directory):
        self.clients = clients
        self._directory = directory
        self._qemu = spawn(*clients.wrapper, *_qemu_command(kernel, initrd, directory))
        self._shell = clients.socket(socket.AF_UNIX)
        self._qemu.wait_for(lambda: self._shell.connect_ex(f"{directory}/shell") == 0, "its socket")
        self._shell.settimeout(PATIENCE_S)
        self._read_result()
        self.run(f"PATH={Path(program('memlane')).parent}:$PATH; ip link set lo up")
        self.run(FEWER_PLUGINS)
        for nic in VIRTIO, E1000:
            clients.ip(f"address add {nic.client_ipv4}/24 dev {nic.name}")
            clients.ip(f"address add {nic.client_ipv6}/64 dev {nic.name} nodad")
            clients.ip(f"link set {nic.name} mtu 9000 up")

    def _read_result(self):
        output = ""
        while not (end := re.search(r"<<(\d+)>>\n", output)):
            chunk = self._shell.recv(65536)
            assert chunk, f"the guest has ended:\n{self._qemu.log}"
            output += chunk.decode(errors="backslashreplace")
        return int(end[1]), output[:end.start()]

    def run(self, line, status=0):
        """Runs a line in the guest's one shell. A `status` of None accepts any."""
        self._shell.sendall(line.encode() + b"\n")
        outcome, output = self._read_result()
        assert status in (None, outcome), f"{line} exited with {outcome}:\n{output}"
        return output

    def set_link(self, nic, state):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(f"{self._directory}/monitor")
            monitor.sendall(f"set_link {nic.name} {state}\n".encode())
            replies = b""
            while replies.count(b"(qemu)") < 2:
                replies += monitor.recv(4096)


class Daemon:
    """A program in the guest's background, with its output in a file there."""

    def __init__(self, machine, command):
        self._machine = machine
        self._command = command
        self._log_path = f"/run/{command.split()[0]}.log"
        self.pid = None

    @property
    def log(self):
        return self._machine.run(f"cat {self._log_path}")

    def start(self, flags=""):
        self.pid = int(self._machine.run(
            f": >{self._log_path}; {self._command} {flags} >>{self._log_path} 2>&1 & echo $!"))

    def wait_for_log(self, text):
        # The guest's own loop, since each command costs it far more than a sleep.
        self._machine.run(f"until grep -q '{text}' {self._log_path}; do "
                          f"kill -0 {self.pid} || break; sleep 0.3; done")
        log = self.log
        assert re.search(text, log), log
        return log

    def send_signal(self, name):
        self._machine.run(f"kill -{name} {self.pid}")

    def stop(self, name="TERM", status=0):
        self._machine.run(f"kill -{name} {self.pid}; wait {self.pid}", status)


def patiently(action, what):
    """Repeats something that fails while the guest's link or neighbours are still settling."""
    def attempt():
        try:
            return action()
        except OSError:
            return None
    return wait_until(attempt, what, 60)
