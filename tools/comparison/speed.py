# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Gets a second on virtual links: medians of interleaved runs, with one core for each server."""

from dataclasses import dataclass
from statistics import median
from typing import Callable, Optional

from .rig import Failure, Report, Rig, Server, Words, run
from .table import Table

PORT = 11211
SERVER_MAC = "02:00:00:00:00:01"
# Room for every key, in either server.
MEGABYTES_PER_MILLION_KEYS = 192
VETH_WINDOW = 128
MEMIF_WINDOW = 512
FLOOD_RATE = 100_000_000
# The load has one core too, and a get this large costs the server more than it costs the load.
FLOOD_MULTIGET = 64


@dataclass(frozen=True)
class Contender:
    rig: Rig
    server: Server
    dataplane: Words  # empty for memcached
    dpdk_load: Words  # the options that take the load to it through DPDK

    def measure(self, *options: object) -> Report:
        """One run. A data plane spins, so it lives only as long as its run."""
        if not self.dataplane:
            return load(self.rig, self.server, *options)
        before = self.rig.stats(self.server)
        with self.rig.polling(*self.dataplane):
            report = load(self.rig, self.server, *options)
        after = self.rig.stats(self.server)
        answered, busy_us = (after[name] - before[name]
                             for name in ("udp_answered_dataplane", "dataplane_busy_us"))
        if answered < report["answered"]:
            raise Failure(f"the data plane sent only {answered} of {report['answered']} replies")
        return {**report, "busy": busy_us / 1e6 / self.rig.plan.seconds}


def load(rig: Rig, server: Server, *options: object) -> Report:
    report = rig.bench(server, "--no-preload", "--keys", rig.plan.keys, "--seconds",
                       rig.plan.seconds, *options)
    if report["hit_ratio"] < 1:
        raise Failure(f"{server.endpoint} missed keys that it was given")
    return report


def start_loaded(rig: Rig, name: str, host: str = "127.0.0.1", port: int = 0, inside: Words = (),
                 client: Words = ()) -> Server:
    megabytes = max(64, MEGABYTES_PER_MILLION_KEYS * rig.plan.keys // 1_000_000)
    store = ("--store", rig.directory / "store") if name == "memlane" else ()
    server = rig.start_server(name, "-m", megabytes, "-U", port, *store, host=host, port=port,
                              inside=inside, client=client)
    rig.bench(server, "--transport", "tcp", "--keys", rig.plan.keys, "--seconds", 0.01)
    return server


def dataplane_command(rig: Rig, *port: object) -> Words:
    return (rig.plan.programs / "memlane-dataplane", "--store", rig.directory / "store", "--cores",
            rig.plan.server_cpu, "--spin", *port)


def start_on_veth(rig: Rig, name: str) -> Contender:
    """Each server has a link of its own, since an XDP program changes how a veth delivers."""
    near, far = rig.make_namespace(f"{name}-load"), rig.make_namespace(name)
    run("ip", "-n", near, "link", "add", "load", "type", "veth", "peer", "name", "cache",
        "address", SERVER_MAC, "netns", far)
    for namespace, interface, address in (near, "load", "192.0.2.2"), (far, "cache", "192.0.2.1"):
        run("ip", "-n", namespace, "address", "add", f"{address}/24", "dev", interface)
        run("ip", "-n", namespace, "link", "set", interface, "up")
    inside = ("ip", "netns", "exec", far)
    server = start_loaded(rig, name, "192.0.2.1", PORT, inside, ("ip", "netns", "exec", near))
    dataplane = (*inside, *dataplane_command(rig, "--interface", "cache"))
    return Contender(rig, server, dataplane if name == "memlane" else (),
                     ("--transport", "dpdk", "--interface", "load", "--target-mac", SERVER_MAC))


def interleave(rig: Rig, *trials: Callable[[], Report]) -> list[list[Report]]:
    """Takes the trials in turn, so that a drift in the machine's speed touches them alike."""
    rounds = [[trial() for trial in trials] for _ in range(rig.plan.runs)]
    return [list(reports) for reports in zip(*rounds)]


def middle(reports: list[Report], name: str = "gets_per_second") -> float:
    return float(median(report[name] for report in reports))


def spread(reports: list[Report], name: str = "gets_per_second") -> str:
    """The median and the range, in millions."""
    rates = [report[name] / 1e6 for report in reports]
    return f"{median(rates):.3f} ({min(rates):.3f} to {max(rates):.3f})"


def compare(table: Table, label: str, ours: list[Report], theirs: list[Report],
            target: Optional[float] = None) -> None:
    ratio = middle(ours) / middle(theirs)
    table.add(label, spread(ours), spread(theirs), f"{ratio:.2f}", f"{middle(ours, 'busy'):.0%}",
              target=str(target), met=None if target is None else ratio >= target)


def veth(rig: Rig) -> Table:
    """gets on a veth against memcached, under a socket load and an AF_XDP load (needs root)"""
    ours, theirs = start_on_veth(rig, "memlane"), start_on_veth(rig, "memcached")
    table = Table("Load", "memlane, M gets/s", "memcached", "Ratio", "Lcore busy")
    for label, transport, target in ("Socket", (), 1.7), ("AF_XDP", ours.dpdk_load, 3):
        options = (*transport, "--window", VETH_WINDOW)
        results = interleave(rig, lambda: ours.measure(*options), lambda: theirs.measure(*options))
        compare(table, label, results[0], results[1], target)
    return table


def memif(rig: Rig) -> Table:
    """gets on memif against a bare echo with replies of the same size"""
    # An abstract socket, which ends with its process.
    device = f"net_memif0,socket={rig.directory}/memif,role="
    serve = ("--vdev", f"{device}server")
    ours = Contender(rig, start_loaded(rig, "memlane"),
                     dataplane_command(rig, *serve, "--address", "192.0.2.1/24"),
                     ("--transport", "dpdk", "--vdev", f"{device}client", "--address", "192.0.2.2",
                      "--target", f"192.0.2.1:{PORT}", "--target-mac", SERVER_MAC,
                      "--window", MEMIF_WINDOW))

    def echo(*options: object) -> Report:
        with rig.polling(rig.memlane, "bench", "echo", *serve):
            return rig.bench(ours.server, *ours.dpdk_load, "--no-preload", "--keys", 1,
                             "--seconds", rig.plan.seconds, *options)

    def bare_echo() -> Report:
        return {"gets_per_second": echo("--unchecked")["unchecked_datagrams_per_second"]}

    gets, limits, ceilings = interleave(rig, lambda: ours.measure(*ours.dpdk_load), bare_echo, echo)
    table = Table("Echo's load", "memlane, M gets/s", "Echo", "Ratio", "Lcore busy")
    compare(table, "Unchecked: the link's limit", gets, limits, 0.45)
    compare(table, "Checked: the load's limit", gets, ceilings)
    return table


def overload(rig: Rig) -> Table:
    """what memlane serves on a veth when it is offered more than it can (needs root)"""
    ours = start_on_veth(rig, "memlane")
    table = Table("Keys a get", "Peak, M gets/s", "Offered", "Served", "Share of peak")
    for keys in 1, FLOOD_MULTIGET:
        options = (*ours.dpdk_load, "--multiget", keys)
        peaks, floods = interleave(rig, lambda: ours.measure(*options, "--window", VETH_WINDOW),
                                   lambda: ours.measure(*options, "--rate", FLOOD_RATE))
        share = middle(floods) / middle(peaks)
        # A load that cannot outrun the server proves nothing.
        overloaded = middle(floods, "offered_per_second") > 1.1 * middle(peaks)
        table.add(str(keys), spread(peaks), spread(floods, "offered_per_second"), spread(floods),
                  f"{share:.2f}" if overloaded else "not overloaded", target="0.8",
                  met=share >= 0.8 if overloaded else None)
    return table
