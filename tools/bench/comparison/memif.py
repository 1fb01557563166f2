# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The lcore on memif, a link in shared memory that leaves the kernel out."""

import itertools
import time
from functools import cache, partial
from typing import NamedTuple

from .links import Contender, fill, fresh_sets, memif_end, start_on_memif
from .rig import Failure, Plan, Report, Rig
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


class Rounds(NamedTuple):
    """In the order in which each round takes them."""

    bare_echo: Runs
    gets: Runs
    more_keys: Runs
    multigets: Runs
    checked_echo: Runs


@cache
def rounds(plan: Plan) -> Rounds:
    with Rig(plan) as rig:
        small, large = start_on_memif(rig, plan.keys), start_on_memif(rig, 10 * plan.keys)
        results = interleave(
            rig, partial(echo, small, "--unchecked"), partial(measure, small),
            partial(measure, large),
            partial(measure, small, "--multiget", MULTIGET_KEYS, "--window", MULTIGET_WINDOW),
            partial(echo, small), runs=2 * plan.runs - 1)
    return Rounds(*results)


def memif(rig: Rig) -> Table:
    """gets on memif against a bare echo, with ten times the keys, and as multigets"""
    bare_echo, gets, more_keys, multigets, checked_echo = rounds(rig.plan)
    table = Table("Work, against what", "M items/s", "Against", "Ratio", "Cycles a get",
                  "Lcore busy")
    for label, ours, theirs, least in (
            ("Single gets, against the bare echo", gets, bare_echo, 0.65),
            ("Single gets, against the echo with its replies checked", gets, checked_echo, None),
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
        with Rig(rig.plan) as writer:
            writer.start((rig.memlane, "bench", *fresh_sets(next(seeds)), "--server",
                          ours.server.endpoint, "--clients", 1, "--seconds", 600, "--rate",
                          STEADY_SETS_PER_SECOND), lambda _: True, "sets", rig.plan.load_cpu)
            before, start_s = rig.stats(ours.server), time.monotonic()
            report = measure(ours, least_hits=0.9)
            after, seconds = rig.stats(ours.server), time.monotonic() - start_s
        if after["evictions"] == before["evictions"]:
            raise Failure("the sets evicted nothing")
        return {**report, **{name: (after[name] - before[name]) / seconds
                             for name in ("cmd_set", "evictions")}}

    beside, alone = interleave(rig, beside_sets, partial(measure, ours, least_hits=0.9))
    table = Table("Work", "Cycles a get", "Alone", "Ratio", "Sets a second", "Evictions", "Hits")
    compare(table, "Gets beside steady sets", beside, alone, f"{middle(beside, 'cmd_set'):,.0f}",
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
