# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Medians of interleaved runs."""

import functools
import re
from pathlib import Path
from statistics import median
from typing import Callable, Optional

from .rig import Failure, Report, Rig
from .table import Table

Runs = list[Report]
RATE = "gets_per_second"


def interleave(rig: Rig, *trials: Callable[[], Report], runs: int = 0) -> list[Runs]:
    """Runs each trial once a round, so that a drift in the machine's speed affects all alike."""
    rounds = [[trial() for trial in trials] for _ in range(runs or rig.plan.runs)]
    return [list(reports) for reports in zip(*rounds)]


def middle(reports: Runs, name: str = RATE) -> float:
    return float(median(report[name] for report in reports))


def spread(reports: Runs, name: str = RATE, unit: float = 1e6) -> str:
    """The median and the range, by default in millions."""
    values = [report[name] / unit for report in reports]
    places = 3 if median(values) < 1 else 2 if median(values) < 10 else 1 * (median(values) < 100)
    return "{:.{n}f} ({:.{n}f} to {:.{n}f})".format(median(values), min(values), max(values),
                                                    n=places)


def compare(table: Table, label: str, ours: Runs, theirs: Runs, *notes: str, name: str = RATE,
            unit: float = 1e6, least: Optional[float] = None, most: Optional[float] = None) -> None:
    """Adds a row of both figures, their ratio round by round, and the notes."""
    ratios = [our[name] / their[name] for our, their in zip(ours, theirs)]
    ratio = median(ratios)
    target, met = "", None
    if least is not None:
        target, met = str(least), ratio >= least
    if most is not None:
        target, met = f"{most} at most", ratio <= most
    table.add(label, spread(ours, name, unit), spread(theirs, name, unit),
              f"{ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f})", *notes, target=target,
              met=met)


@functools.cache
def nominal_hertz() -> float:
    """Converts time to cycles, since a virtual machine cannot read a core's cycle counter."""
    found = re.search(r"cpu MHz\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text())
    if not found:
        raise Failure("/proc/cpuinfo gives no clock rate to count cycles by")
    return float(found[1]) * 1e6
