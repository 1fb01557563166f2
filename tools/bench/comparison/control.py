# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The control plane over TCP, with one worker thread, against memcached with one."""

import itertools
import re
from functools import partial
from typing import Callable, Optional, Sequence

from .clients import Clients, Exchange, pinned, sets_and_gets
from .links import PORT, SERVER_ADDRESS, dataplane_command, fill, fresh_sets, make_veth
from .links import store_flags
from .rig import BASELINE, SERVERS, Failure, Report, Rig, Server, cpu_seconds, run
from .table import Table
from .trials import Runs, compare, interleave

CLIENTS = 10_000
# memcaslap's own format: key lengths, value lengths, then the shares of sets and of gets.
MEMCASLAP_MIX = "key\n16 16 1\nvalue\n32 32 1\ncmd\n0 0.1\n1 0.9\n"
# memcached's limit of a mebibyte includes the key and the item's header.
VALUE_SIZES = {"100 bytes": 100, "1 KB": 1000, "10 KB": 10_000, "50 KB": 50_000, "200 KB": 200_000,
               "1 MB": 1_000_000}
# The values of one size take this much together, which is more than a CPU's cache holds, unless
# that would need more than a hundredth of --keys.
SIZES_TOTAL_BYTES = 64_000_000
SIZES_KEY_DIVISOR = 100


def run_on_each(rig: Rig, names: Sequence[str], trial: Callable[[Server], Report], *flags: object,
                full: bool = False) -> list[Runs]:
    """Starts a fresh server for each name, fills it if `full`, and interleaves the trial."""
    with Rig(rig.plan) as own:
        servers = [own.start_server(name, *flags) for name in names]
        for server in servers if full else ():
            fill(own, server)
        results = interleave(own, *(partial(trial, server) for server in servers))
    return results


def memcaslap(rig: Rig, server: Server) -> Report:
    mix = rig.directory / "memcaslap.cnf"
    mix.write_text(MEMCASLAP_MIX)
    before, used_s = rig.stats(server), cpu_seconds(server.pid)
    output = run("taskset", "-c", rig.plan.load_cpu, "memcaslap", "--servers", server.endpoint,
                 "--threads", 1, "--concurrency", 32, "--cfg_cmd", mix, "--verify", 1,
                 "--execute_number", max(3200, int(150_000 * rig.plan.seconds)))
    used_s, after = cpu_seconds(server.pid) - used_s, rig.stats(server)
    if not re.search(r"^verify_failed: 0$", output, re.MULTILINE):
        raise Failure(f"memcaslap read wrong values from {server.endpoint}")
    if after["get_misses"] > before["get_misses"]:
        raise Failure(f"memcaslap missed keys on {server.endpoint}")
    return {"rate": sum(after[name] - before[name] for name in ("cmd_get", "cmd_set")) / used_s}


def tcp(rig: Rig) -> Table:
    """TCP against memcached: memcaslap, pipelined sets into a full store, and leases"""
    seeds = itertools.count(1000)

    def bench(name: str, server: Server, *arguments: object) -> Report:
        return {"rate": rig.bench(server, *arguments, "--seconds", rig.plan.seconds)[name]}

    names = (BASELINE, *SERVERS) if rig.plan.baseline else SERVERS
    table = Table("Work", "memlane, M", "memcached", "Ratio")
    if rig.plan.baseline:
        table.baseline = Table("Work", "This build, M", "Baseline", "Ratio")

    def add_row(label: str, trial: Callable[[Server], Report], megabytes: int, full: bool = False,
                least: Optional[float] = None) -> None:
        runs = dict(zip(names, run_on_each(rig, names, trial, "-m", megabytes, full=full)))
        compare(table, label, runs["memlane"], runs["memcached"], name="rate", least=least)
        if table.baseline:
            compare(table.baseline, label, runs["memlane"], runs[BASELINE], name="rate")

    add_row("memcaslap, operations a CPU second", partial(memcaslap, rig), 256, least=1.35)
    add_row("Pipelined sets a second, into a full store",
            lambda server: bench("sets_per_second", server, *fresh_sets(next(seeds))), 64,
            full=True, least=1.5)
    add_row("Lease grants a second", lambda server: bench("grants_per_second", server, "lease"),
            256)
    return table


def sizes(rig: Rig) -> Table:
    """TCP gets and sets from 100 bytes to 1 MB, for each CPU second, against memcached"""
    names = (BASELINE, *SERVERS) if rig.plan.baseline else SERVERS
    table = Table("Thousands a CPU second", "memlane", "memcached", "Ratio")
    if rig.plan.baseline:
        table.baseline = Table("Thousands a CPU second", "This build", "Baseline", "Ratio")
    for size, value_bytes in VALUE_SIZES.items():
        for verb, results in measure_size(rig, names, value_bytes).items():
            label, runs = f"{verb} of {size}", dict(zip(names, results))
            compare(table, label, runs["memlane"], runs["memcached"], name="rate", unit=1e3,
                    least=1.1)
            if table.baseline:
                compare(table.baseline, label, runs["memlane"], runs[BASELINE], name="rate",
                        unit=1e3)
    return table


def measure_size(parent: Rig, names: Sequence[str], value_bytes: int) -> dict[str, list[Runs]]:
    """The gets come last, so that they also check what the sets have stored."""
    keys = min(SIZES_TOTAL_BYTES // value_bytes, max(parent.plan.keys // SIZES_KEY_DIVISOR, 1))
    sets, gets = sets_and_gets(keys, value_bytes)

    def trial(server: Server, clients: Clients, exchanges: Sequence[Exchange]) -> Report:
        before_s = cpu_seconds(server.pid)
        count = clients.run(exchanges, parent.plan.seconds / 2)
        return {"rate": count / (cpu_seconds(server.pid) - before_s)}

    with Rig(parent.plan) as rig:
        servers = [rig.start_server(name, "-m", 256) for name in names]
        loads = [(server, rig.enter_context(Clients(server.endpoint))) for server in servers]
        rig.enter_context(pinned(rig.plan.load_cpu))
        # Untimed, because memcached takes its memory from the kernel as it first stores values.
        for _, clients in loads:
            clients.run(sets)
        results = {verb: interleave(rig, *(partial(trial, *load, exchanges) for load in loads))
                   for verb, exchanges in (("Sets", sets), ("Gets", gets))}
    return results


def reconnect(rig: Rig) -> Table:
    """10,000 clients that connect at once and send a get each"""
    ours, theirs = run_on_each(
        rig, SERVERS, lambda server: rig.bench(server, "reconnect", "--clients", CLIENTS), "-c",
        CLIENTS + CLIENTS // 2)
    table = Table(f"{CLIENTS:,} clients", "memlane, ms", "memcached", "Ratio")
    compare(table, "Until all are served", ours, theirs, name="last_served_ms", unit=1)
    return table


def start_behind(parent: Rig, exception_port: bool) -> Callable[..., Report]:
    """Starts a control plane behind a veth, and returns a function that loads it.

    Transmit offloads are off, since a raw port would pass on their unfinished checksums.
    """
    rig = parent.enter_context(Rig(parent.plan))
    veth = make_veth(rig, "tap" if exception_port else "kernel", not exception_port)
    for inside, interface in (veth.near, "load"), (veth.far, "cache"):
        run(*inside, "ethtool", "-K", interface, "tx", "off")
    local = rig.start_server("memlane", *store_flags(rig, "memlane", 0), host="0.0.0.0", port=PORT,
                             inside=veth.far, client=veth.far, cpu=rig.plan.load_cpu)
    server = Server(local.pid, f"{SERVER_ADDRESS}:{PORT}", veth.near)
    bench = partial(rig.bench, server, "--transport", "tcp", "--keys", 1000, "--seconds",
                    rig.plan.seconds)
    if not exception_port:
        return bench
    # AF_PACKET only copies frames, so the kernel must ignore those that it sees on the veth.
    run(*veth.far, "ip", "link", "set", "cache", "arp", "off")
    run(*veth.far, "tee", "/proc/sys/net/ipv4/conf/cache/rp_filter", data=b"1")
    poller = dataplane_command(rig, "--vdev", "net_af_packet0,iface=cache", "--exception", "tap",
                               "--address", f"{SERVER_ADDRESS}/24", "--spin")

    def through_port(*options: object) -> Report:
        with rig.polling(*veth.far, *poller):
            return bench(*options)

    return through_port


def exception(rig: Rig) -> Table:
    """TCP through the exception port against the kernel's own path (root)"""
    pair = start_behind(rig, True), start_behind(rig, False)
    table = Table("Gets over one connection", "Exception port", "Kernel", "Ratio")
    for label, window, name, unit in (("64 at a time, M a second", 64, "gets_per_second", 1e6),
                                      ("One at a time, p50 in µs", 1, "latency_p50_us", 1)):
        ours, theirs = interleave(rig, *(partial(bench, "--window", window) for bench in pair),
                                  runs=min(rig.plan.runs, 3))
        compare(table, label, ours, theirs, name=name, unit=unit)
    return table
