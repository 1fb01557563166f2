# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The lcore on memif, a link in shared memory that leaves the kernel out."""

import itertools
from functools import partial

from .links import Contender, fill, fresh_sets, memif_end, start_on_memif
from .rig import Failure, Report, Rig
from .table import Table
from .trials import RATE, Runs, compare, interleave, middle, spread

MULTIGET_KEYS = 24
# Each reply is two frames, and the ring holds 1024.
MULTIGET_WINDOW = 256
ETC_BYTES_PER_KEY = 640
STEADY_SETS_PER_SECOND = 50_000


def lcore_notes(runs: Runs) -> tuple[str, str]:
    return f"{middle(runs, 'cycles'):.0f}", f"{middle(runs, 'busy'):.0%}"


def measure(ours: Contender, *options: object, least_hits: float = 1) -> Report:
    return ours.measure(*ours.dpdk_load, *options, least_hits=least_hits)


def echo(ours: Contender, *options: object) -> Report:
    rig = ours.rig
    with rig.polling(rig.memlane, "bench", "echo", *memif_end(rig, "server")):
        report = rig.bench(ours.server, *ours.dpdk_load, "--no-preload", "--keys", 1, "--seconds",
                           rig.plan.seconds, *options)
    return {"keys_per_second": report.get(RATE) or report["unchecked_datagrams_per_second"]}


def memif(rig: Rig) -> Table:
    """gets on memif against a bare echo, with ten times the keys, and as multigets"""
    small, large = start_on_memif(rig, rig.plan.keys), start_on_memif(rig, 10 * rig.plan.keys)
    limits, gets, more_keys, multigets, ceilings = interleave(
        rig, partial(echo, small, "--unchecked"), partial(measure, small), partial(measure, large),
        partial(measure, small, "--multiget", MULTIGET_KEYS, "--window", MULTIGET_WINDOW),
        partial(echo, small), runs=2 * rig.plan.runs - 1)
    table = Table("Work, against what", "M items/s", "Against", "Ratio", "Cycles a get",
                  "Lcore busy")
    for label, ours, theirs, least in (
            ("Single gets, against the bare echo", gets, limits, 0.65),
            ("Single gets, against the echo with its replies checked", gets, ceilings, None),
            ("Ten times the keys, against single gets", more_keys, gets, 0.85),
            (f"{MULTIGET_KEYS}-key multigets, against single gets", multigets, gets, 2)):
        compare(table, label, ours, theirs, *lcore_notes(ours), name="keys_per_second", least=least)
    return table


def churn(rig: Rig) -> Table:
    """lcore cycles a get beside steady sets that evict, against the same gets alone"""
    ours, seeds = start_on_memif(rig, rig.plan.keys), itertools.count(1000)
    # Keys that have been read outlast those that never are.
    for _ in range(2):
        measure(ours)
    fill(rig, ours.server)

    def beside_sets() -> Report:
        before = rig.stats(ours.server)
        with Rig(rig.plan) as writer:
            writer.start((rig.memlane, "bench", *fresh_sets(next(seeds)), "--server",
                          ours.server.endpoint, "--clients", 1, "--seconds", 600, "--rate",
                          STEADY_SETS_PER_SECOND), lambda _: True, "sets", rig.plan.load_cpu)
            report = measure(ours, least_hits=0.9)
        evictions = rig.stats(ours.server)["evictions"] - before["evictions"]
        if evictions == 0:
            raise Failure("the sets evicted nothing")
        return {**report, "evictions": evictions}

    beside, alone = interleave(rig, beside_sets, partial(measure, ours, least_hits=0.9))
    table = Table("Work", "Cycles a get", "Alone", "Ratio", "Evictions a run", "Hits")
    compare(table, f"Gets beside {STEADY_SETS_PER_SECOND:,} sets a second", beside, alone,
            f"{middle(beside, 'evictions'):,.0f}", f"{middle(beside, 'hit_ratio'):.1%}",
            name="cycles", unit=1, most=1.15)
    return table


def mixes(rig: Rig) -> Table:
    """gets on memif with Zipf's popularity, and with Facebook's ETC mix"""
    fixed = start_on_memif(rig, rig.plan.keys)
    mixed = start_on_memif(rig, rig.plan.keys, "--sizes", "etc", bytes_per_key=ETC_BYTES_PER_KEY)
    results = interleave(rig, partial(measure, fixed, "--workload", "zipf"),
                         partial(measure, mixed, "--workload", "etc", "--window", MULTIGET_WINDOW,
                                 least_hits=0.99))
    table = Table("Workload", "M gets/s", "Sets a second", "Cycles a get", "Lcore busy")
    for label, runs in zip(("Zipf", "ETC"), results):
        sets = middle(runs, "sets_per_second") if label == "ETC" else 0
        table.add(label, spread(runs), f"{sets:,.0f}", *lcore_notes(runs))
    return table
