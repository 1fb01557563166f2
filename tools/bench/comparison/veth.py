# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The data plane on a veth through AF_XDP, against memcached with one thread, and any peers."""

import contextlib
import time
from functools import partial
from pathlib import Path

from .links import Contender, start_on_veth
from .peers import start_peer
from .rig import SERVERS, Rig, cpu_seconds, run
from .table import Table
from .trials import RATE, compare, interleave, middle, spread

WINDOW = 128
OVERLOAD_RATE = 100_000_000
# The load has only one core, as the server has. It can overload the server with gets of this many
# keys, because they cost the server more than they cost the load.
OVERLOAD_MULTIGET = 64
PLOT_COMMANDS = """
set terminal svg size 720,420 background 'white'
set xlabel 'Thousand gets answered a second'
set ylabel 'Latency, microseconds'
set xrange [0:*]
set logscale y
set grid
set key above
plot $memlane using 1:2 with linespoints lc 2 pt 6 dt 2 title 'memlane p50', \\
     $memlane using 1:3 with linespoints lc 2 pt 7 title 'memlane p99', \\
     $memcached using 1:2 with linespoints lc 7 pt 4 dt 2 title 'memcached p50', \\
     $memcached using 1:3 with linespoints lc 7 pt 5 title 'memcached p99'
"""


def veth(rig: Rig) -> Table:
    """gets on a veth against memcached and each --peer, under two loads (root)"""
    pair = [start_on_veth(rig, name) for name in SERVERS]
    peers = [start_peer(peer, pair[0]) for peer in rig.plan.peers]
    table = Table("Load", "memlane, M gets/s", "memcached, or the peer" if peers else "memcached",
                  "Ratio", "Lcore busy")
    for label, transport, least in ("Socket", (), 1.7), ("AF_XDP", pair[0].dpdk_load, 4.5):
        ours, theirs, *others = interleave(
            rig, *(partial(each.measure, *transport, "--window", WINDOW) for each in pair + peers))
        busy = f"{middle(ours, 'busy'):.0%}"
        compare(table, label, ours, theirs, busy, least=least)
        for peer, runs in zip(rig.plan.peers, others):
            compare(table, f"{label}, against {peer.name}", ours, runs, busy, least=1)
    return table


def sweep(contender: Contender) -> str:
    """Returns gnuplot's rows of rate, p50 and p99."""
    rig, poller = contender.rig, contender.dataplane
    with rig.polling(*poller, "--spin") if poller else contextlib.nullcontext():
        report = rig.bench(contender.server, "sweep", "--no-preload", *contender.dataset,
                           *contender.dpdk_load, "--window", WINDOW, "--seconds",
                           rig.plan.seconds / 2)
    return "".join(f"{step[RATE] / 1e3} {step['latency_p50_us']} {step['latency_p99_us']}\n"
                   for step in report["steps"])


def draw(pair: list[Contender], path: Path) -> None:
    blocks = [f"${name} << END\n{sweep(contender)}END\n" for name, contender in zip(SERVERS, pair)]
    path.write_text(run("gnuplot", data="".join([*blocks, PLOT_COMMANDS]).encode()))


def latency(rig: Rig) -> Table:
    """p99 on a veth at half of memcached's top rate, and the plot for --plot (root)"""
    pair = [start_on_veth(rig, name) for name in SERVERS]
    options = pair[0].dpdk_load
    peaks, = interleave(rig, partial(pair[1].measure, *options, "--window", WINDOW),
                        runs=min(rig.plan.runs, 3))
    rate = int(middle(peaks) / 2)
    ours, theirs, sleeping = interleave(
        rig, *(partial(contender.measure, *options, "--rate", rate) for contender in pair),
        partial(pair[0].measure, *options, "--rate", rate, spin=False))
    table = Table(f"At {rate:,} gets a second", "memlane, µs", "memcached", "Ratio")
    compare(table, "p50", ours, theirs, name="latency_p50_us", unit=1)
    compare(table, "p99", ours, theirs, name="latency_p99_us", unit=1, most=0.5)
    compare(table, "p50 without --spin", sleeping, theirs, name="latency_p50_us", unit=1)
    compare(table, "p99 without --spin", sleeping, theirs, name="latency_p99_us", unit=1)
    # Percentiles leave out the gets that were lost.
    table.add("Gets lost in all runs", *(f"{sum(report['lost'] for report in runs):,}"
                                         for runs in (ours + sleeping, theirs)), "")
    if rig.plan.plot:
        draw(pair, rig.plan.plot)
    return table


def idle(rig: Rig) -> Table:
    """the CPU time of an idle data plane with its default settings (root)"""
    ours = start_on_veth(rig, "memlane")
    with rig.polling(*ours.dataplane) as pid:
        time.sleep(rig.plan.seconds / 2)
        start_s, used_s = time.monotonic(), cpu_seconds(pid)
        time.sleep(3 * rig.plan.seconds)
        share = (cpu_seconds(pid) - used_s) / (time.monotonic() - start_s)
    table = Table("Work", "Share of one core")
    table.add("An idle data plane, all threads", f"{share:.1%}", target="under 10%",
              met=share < 0.1)
    return table


def overload(rig: Rig) -> Table:
    """what memlane serves on a veth when it is offered more than it can (root)"""
    ours = start_on_veth(rig, "memlane")
    table = Table("Keys a get", "Peak, M gets/s", "Offered", "Served", "Share of peak")
    for keys in 1, OVERLOAD_MULTIGET:
        options = (*ours.dpdk_load, "--multiget", keys)
        peaks, excess = interleave(rig, lambda: ours.measure(*options, "--window", WINDOW),
                                   lambda: ours.measure(*options, "--rate", OVERLOAD_RATE),
                                   runs=min(rig.plan.runs, 3))
        share = middle(excess) / middle(peaks)
        # A load that cannot outrun the server proves nothing.
        overloaded = middle(excess, "offered_per_second") > 1.25 * middle(excess)
        table.add(str(keys), spread(peaks), spread(excess, "offered_per_second"), spread(excess),
                  f"{share:.2f}" if overloaded else "not overloaded", target="0.8",
                  met=share >= 0.8 if overloaded else None)
    return table
