# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A server that holds the keys, and the virtual link that leads to it."""

from dataclasses import dataclass
from typing import Optional

from .rig import Failure, Report, Rig, Server, Words, run
from .trials import nominal_hertz

PORT = 11211
SERVER_ADDRESS, LOAD_ADDRESS = "192.0.2.1", "192.0.2.2"
SERVER_MAC, LOAD_MAC = "02:00:00:00:00:01", "02:00:00:00:00:02"
# Room for every key, in either server.
BYTES_PER_KEY = 160
MEMIF_WINDOW = 512


@dataclass(frozen=True)
class Contender:
    """One of the servers that a section compares, with its keys stored."""

    rig: Rig
    server: Server
    dataset: Words  # the options that name the keys it holds
    dataplane: Words  # empty for memcached
    dpdk_load: Words  # the options that take the load to it through DPDK

    def load(self, *options: object, least_hits: float = 1) -> Report:
        report = self.rig.bench(self.server, "--no-preload", *self.dataset, "--seconds",
                                self.rig.plan.seconds, *options)
        if report["hit_ratio"] < least_hits:
            raise Failure(f"only {report['hit_ratio']:.2%} of the gets to {self.server.endpoint} "
                          "were hits")
        return report

    def measure(self, *options: object, least_hits: float = 1, spin: bool = True) -> Report:
        """One run. A spinning data plane takes a whole CPU, so it is started for the run alone."""
        if not self.dataplane:
            return self.load(*options, least_hits=least_hits)
        before = self.rig.stats(self.server)
        with self.rig.polling(*self.dataplane, *["--spin"] * spin):
            report = self.load(*options, least_hits=least_hits)
        after = self.rig.stats(self.server)
        answered, busy_us = (after[name] - before[name]
                             for name in ("udp_answered_dataplane", "dataplane_busy_us"))
        if answered < report["answered"]:
            raise Failure(f"the data plane sent only {answered} of {report['answered']} replies")
        return {**report, "busy": busy_us / 1e6 / self.rig.plan.seconds,
                "cycles": busy_us / 1e6 * nominal_hertz() / answered}


@dataclass(frozen=True)
class Veth:
    """Two namespaces, joined by the interfaces `load` and `cache`."""

    near: Words
    far: Words


def make_veth(rig: Rig, name: str, server_has_address: bool = True) -> Veth:
    near, far = rig.make_namespace(f"{name}-load"), rig.make_namespace(name)
    run("ip", "-n", near, "link", "add", "load", "address", LOAD_MAC, "type", "veth", "peer",
        "name", "cache", "address", SERVER_MAC, "netns", far)
    run("ip", "-n", near, "address", "add", f"{LOAD_ADDRESS}/24", "dev", "load")
    if server_has_address:
        run("ip", "-n", far, "address", "add", f"{SERVER_ADDRESS}/24", "dev", "cache")
    for namespace, interface in (near, "load"), (far, "cache"), (far, "lo"):
        run("ip", "-n", namespace, "link", "set", interface, "up")
    return Veth(("ip", "netns", "exec", near), ("ip", "netns", "exec", far))


def megabytes_for(keys: int, bytes_per_key: int = BYTES_PER_KEY) -> int:
    return max(64, bytes_per_key * keys >> 20)


def store_flags(rig: Rig, name: str, keys: int, bytes_per_key: int = BYTES_PER_KEY) -> Words:
    store = ("--store", rig.directory / "store") if name != "memcached" else ()
    return ("-m", megabytes_for(keys, bytes_per_key), *store)


def preload(rig: Rig, server: Server, dataset: Words) -> None:
    rig.bench(server, "--transport", "tcp", *dataset, "--seconds", 0.01)


def dataplane_command(rig: Rig, *port: object, cores: Optional[str] = None,
                      name: str = "memlane") -> Words:
    return (rig.plan.programs_of(name) / "memlane-dataplane", "--store", rig.directory / "store",
            "--cores", cores or rig.plan.server_cpu, *port)


def start_on_veth(rig: Rig, name: str) -> Contender:
    """Each server has a link of its own, since an XDP program changes how a veth delivers."""
    veth, dataset = make_veth(rig, name), ("--keys", rig.plan.keys)
    server = rig.start_server(name, *store_flags(rig, name, rig.plan.keys), "-U", PORT,
                              host=SERVER_ADDRESS, port=PORT, inside=veth.far, client=veth.near)
    preload(rig, server, dataset)
    dataplane = (*veth.far, *dataplane_command(rig, "--interface", "cache"))
    return Contender(rig, server, dataset, dataplane if name == "memlane" else (),
                     ("--transport", "dpdk", "--interface", "load", "--target-mac", SERVER_MAC))


def memif_end(rig: Rig, role: str) -> Words:
    # An abstract socket, which ends with its process.
    return ("--vdev", f"net_memif0,socket={rig.directory}/memif,role={role}")


def start_on_memif(parent: Rig, keys: int, *sizes: object, name: str = "memlane",
                   bytes_per_key: int = BYTES_PER_KEY) -> Contender:
    """The control plane runs beside the load, so that the lcore has its core to itself."""
    rig, dataset = parent.enter_context(Rig(parent.plan)), ("--keys", keys, *sizes)
    server = rig.start_server(name, *store_flags(rig, name, keys, bytes_per_key),
                              cpu=rig.plan.load_cpu)
    preload(rig, server, dataset)
    return Contender(
        rig, server, dataset,
        dataplane_command(rig, *memif_end(rig, "server"), "--address", f"{SERVER_ADDRESS}/24",
                          name=name),
        ("--transport", "dpdk", *memif_end(rig, "client"), "--address", LOAD_ADDRESS, "--target",
         f"{SERVER_ADDRESS}:{PORT}", "--target-mac", SERVER_MAC, "--window", MEMIF_WINDOW))


def fill(rig: Rig, server: Server) -> None:
    """Writes other keys until the server evicts."""
    for seed in range(1, 200):
        rig.bench(server, *fresh_sets(seed), "--seconds", 0.5)
        if rig.stats(server)["evictions"] > 0:
            return
    raise Failure(f"{server.endpoint} never evicted")


def fresh_sets(seed: int) -> Words:
    """The options for sets of keys that hardly ever repeat."""
    return ("set", "--prefix", "mlother:", "--keys", 2**32 - 1, "--seed", seed)
