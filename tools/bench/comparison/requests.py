# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What each kind of read costs one lcore, with no link and no load on another core."""

import itertools
from collections import ChainMap
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import quantiles
from typing import Optional, Sequence

from .feed import OVER_IPV6, Feed, Items, Store
from .memif import ETC_BYTES_PER_KEY, MULTIGET_KEYS
from .rig import BASELINE, Plan, Report, Rig
from .table import Table
from .trials import Runs, interleave, middle, nominal_hertz

# A shared host changes its speed within a second, so runs are many and short.
ROUNDS_PER_RUN, SLICES_PER_SECOND = 3, 50
# callgrind runs the lcore about fifty times slower, so this is some thousands of keys.
COUNTED_SHARE_OF_SECONDS = 0.2
# Storing keys leaves each CPU idle while the other works, unless several stores are filled at once.
STORES_AT_ONCE = 3
COMMANDS = 8
RATE = "keys_per_second"


@dataclass(frozen=True)
class Work:
    label: str
    options: tuple[object, ...] = ()
    items: Items = Items()
    least: Optional[float] = None  # the target, in keys a second against the reference
    against: Optional["Work"] = None

    @property
    def reference(self) -> "Work":
        return self.against or PLAIN


SEVERAL, MULTIGET = ("--multiget", COMMANDS), ("--multiget", MULTIGET_KEYS)
ETC_ITEMS = Items(("--sizes", "etc"), ETC_BYTES_PER_KEY)
PLAIN = Work("get")
SEVERAL_GETS = Work(f"{COMMANDS} x get", (*SEVERAL, "--split"), least=0.85)
ETC = Work("get, ETC sizes", items=ETC_ITEMS)
ETC_MULTIGET = Work(f"{MULTIGET_KEYS}-key multiget, ETC sizes", MULTIGET, ETC_ITEMS)
WORKS = (
    PLAIN,
    *(Work(command, ("--request", command), least=0.85) for command in ("gets", "mg", "lease-get")),
    Work("get over IPv6", OVER_IPV6, least=0.85),
    SEVERAL_GETS,
    *(Work(f"{COMMANDS} x {label}", (*SEVERAL, *options), least=0.85, against=SEVERAL_GETS)
      for label, options in (
        ("gets", ("--split", "--request", "gets")), ("mg", ("--request", "mg")),
        ("lease-get", ("--request", "lease-get")), ("get over IPv6", ("--split", *OVER_IPV6)))),
    Work(f"{MULTIGET_KEYS}-key multiget", MULTIGET, least=2.5),
    Work("get, 64-byte keys", items=Items(("--key-bytes", 64), 224)),
    Work("get, 250-byte keys", items=Items(("--key-bytes", 250), 448)),
    ETC,
    ETC_MULTIGET,
    Work("get, 1 KB values", items=Items(("--value-bytes", "1k"), 1536, key_divisor=4)),
    Work("get, 4 KB values", items=Items(("--value-bytes", "4k"), 5632, key_divisor=16)),
)


@dataclass(frozen=True)
class Result:
    runs: Runs
    reference_runs: Runs  # each from just before the run of the same round


Stores = dict[Items, Store]


def start_stores(rig: Rig, name: str, works: Sequence[Work]) -> Stores:
    kinds = list(dict.fromkeys(work.items for work in (PLAIN, *works)))
    with ThreadPoolExecutor(STORES_AT_ONCE) as threads:
        return dict(zip(kinds, threads.map(partial(Store, rig, name), kinds)))


def run_slice(plan: Plan, feed: Feed, work: Work) -> Report:
    """The first run is not kept, since it finds another store's lines in the CPU's caches."""
    options = (*work.options, "--seconds", max(plan.seconds / SLICES_PER_SECOND, 0.001))
    feed.run(*options)
    report = feed.run(*options)
    return {**report, "cycles": nominal_hertz() / report[RATE]}


def time_works(plan: Plan, builds: Sequence[Stores],
               works: Sequence[Work]) -> list[dict[Work, Result]]:
    """For each build, the result of each work. The builds take turns at every work."""
    with Rig(plan) as rig:
        feeds = {store: rig.enter_context(store.feed(plan.server_cpu))
                 for stores in builds for store in stores.values()}
        for feed in feeds.values():
            # The first hits on a key also write its access mark, and fault its page in.
            feed.run("--seconds", plan.seconds)
        trials = (partial(run_slice, plan, feeds[stores[each.items]], each)
                  for work in works for stores in builds for each in (work.reference, work))
        runs = iter(interleave(rig, *trials, runs=ROUNDS_PER_RUN * plan.runs))
    results: list[dict[Work, Result]] = [{} for _ in builds]
    for work, of_build in itertools.product(works, results):
        of_build[work] = Result(reference_runs=next(runs), runs=next(runs))
    return results


def count_instructions(plan: Plan, stores: Stores, works: Sequence[Work]) -> dict[Work, float]:
    """A count does not depend on what else runs, so both CPUs are used."""
    seconds = max(COUNTED_SHARE_OF_SECONDS * plan.seconds, 0.001)

    def count(items: Items, cpu: int) -> dict[Work, float]:
        own = [work for work in works if work.items == items]
        orders = [(*work.options, "--seconds", seconds) for work in own]
        return dict(zip(own, stores[items].count_instructions(cpu, orders)))

    with ThreadPoolExecutor(2) as threads:
        return dict(ChainMap(*threads.map(count, dict.fromkeys(work.items for work in works),
                                          itertools.cycle((plan.server_cpu, plan.load_cpu)))))


def ratio_of(ours: Runs, theirs: Runs) -> tuple[float, str]:
    """The median of the rounds' ratios, and a cell that adds their middle half."""
    low, ratio, high = quantiles((our[RATE] / their[RATE] for our, their in zip(ours, theirs)),
                                 method="inclusive")
    return ratio, f"{ratio:.2f} ({low:.2f} to {high:.2f})"


def compare_works(rig: Rig, works: Sequence[Work]) -> Table:
    names = ["memlane", BASELINE] if rig.plan.baseline else ["memlane"]
    builds = [start_stores(rig, name, works) for name in names]
    results = time_works(rig.plan, builds, works)
    instructions = [count_instructions(rig.plan, stores, works) for stores in builds]

    def costs(build: int, work: Work) -> tuple[str, str]:
        return (f"{middle(results[build][work].runs, 'cycles'):.0f}",
                f"{instructions[build][work]:.0f}")

    table = Table("Request", "M keys/s", "Against", "Ratio", "Cycles a key",
                  "Instructions a key")
    for work, ours in results[0].items():
        ratio, cell = ratio_of(ours.runs, ours.reference_runs)
        table.add(work.label, f"{middle(ours.runs, RATE) / 1e6:.1f}", work.reference.label, cell,
                  *costs(0, work), target=str(work.least),
                  met=None if work.least is None else ratio >= work.least)
    if rig.plan.baseline:
        table.baseline = Table("Request", "Keys a second, against the baseline",
                               "Baseline, cycles a key", "Instructions a key")
        for work, theirs in results[1].items():
            table.baseline.add(work.label, ratio_of(results[0][work].runs, theirs.runs)[1],
                               *costs(1, work))
    return table


def requests(rig: Rig) -> Table:
    """cycles and instructions a key for each kind of read, on an lcore fed from its own process"""
    return compare_works(rig, WORKS)
