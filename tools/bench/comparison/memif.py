# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The lcore on memif, a link in shared memory that leaves the kernel out."""

import itertools
import time
from functools import cache, partial
from typing import Callable

from .links import Contender, fill, fresh_sets, memif_end, start_on_memif
from .rig import BASELINE, Failure, Plan, Report, Rig
from .table import Table
from .trials import RATE, Runs, compare, interleave, middle, spread

MULTIGET_KEYS = 24
# A multiget's reply is two frames, and a window's replies must fit in the memif ring of 1024.
MULTIGET_WINDOW = 256
ETC_BYTES_PER_KEY = 640
STEADY_SETS_PER_SECOND = 50_000

GETS, MORE_KEYS, MULTIGETS = "Single gets", "Ten times the keys", f"{MULTIGET_KEYS}-key multigets"
WORKS = GETS, MORE_KEYS, MULTIGETS
BARE_ECHO, CHECKED_ECHO = "The bare echo", "The echo with its replies checked"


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


def get_trials(rig: Rig, name: str) -> dict[str, Callable[[], Report]]:
    small, large = (start_on_memif(rig, scale * rig.plan.keys, name=name) for scale in (1, 10))
    return {GETS: partial(measure, small), MORE_KEYS: partial(measure, large),
            MULTIGETS: partial(measure, small, "--multiget", MULTIGET_KEYS, "--window",
                               MULTIGET_WINDOW),
            BARE_ECHO: partial(echo, small, "--unchecked"), CHECKED_ECHO: partial(echo, small)}


@cache
def rounds(plan: Plan) -> dict[tuple[str, str], Runs]:
    """By work and server. The baseline does each work straight after this build."""
    names = ["memlane", BASELINE] if plan.baseline else ["memlane"]
    order = [(BARE_ECHO, "memlane"), *itertools.product(WORKS, names), (CHECKED_ECHO, "memlane")]
    with Rig(plan) as rig:
        trials = {name: get_trials(rig, name) for name in names}
        results = interleave(rig, *(trials[name][work] for work, name in order),
                             runs=2 * plan.runs - 1)
    return dict(zip(order, results))


def memif(rig: Rig) -> Table:
    """gets on memif against a bare echo, with ten times the keys, and as multigets"""
    runs = rounds(rig.plan)
    table = Table("Work, against what", "M items/s", "Against", "Ratio", "Cycles a get",
                  "Lcore busy")
    for work, other, least in ((GETS, BARE_ECHO, 0.65), (GETS, CHECKED_ECHO, None),
                               (MORE_KEYS, GETS, 0.85), (MULTIGETS, GETS, None)):
        ours = runs[work, "memlane"]
        compare(table, f"{work}, against {other.lower()}", ours, runs[other, "memlane"],
                *lcore_notes(ours), name="keys_per_second", least=least)
    if rig.plan.baseline:
        table.baseline = Table("Work", "This build", "Baseline", "Ratio")
        for work in WORKS:
            pair = runs[work, "memlane"], runs[work, BASELINE]
            compare(table.baseline, f"{work}, M items/s", *pair, name="keys_per_second")
            compare(table.baseline, f"{work}, cycles a get", *pair, name="cycles", unit=1)
    return table


def churn(rig: Rig) -> Table:
    """lcore cycles a get beside steady sets that evict, against the same gets alone"""
    ours, seeds = start_on_memif(rig, rig.plan.keys), itertools.count(1000)
    # Read the keys first, so that eviction takes the keys of the sets and leaves these.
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
