# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Where the lcore's time goes, from perf's samples and the inlined functions that they lie in."""

import re
from collections import Counter
from pathlib import Path

from .links import Contender, start_on_memif
from .memif import MULTIGET_KEYS, MULTIGET_WINDOW
from .rig import Failure, Rig, run
from .table import Table
from .trials import nominal_hertz

DRIVER, REST = "The memif driver, empty polls included", "Mbufs, counters and the loop"
# The stages of dataplane/udp/stages.h. A sample counts for the innermost of these functions that it
# lies in.
FUNCTIONS = {
    "stage_admit": "Admit",
    "admit_alike": "Admit",
    "stage_scan": "Scan",
    "store_hash": "Hash",
    "lookups_find": "Look up",
    "search": "Look up",
    "stage_answer": "Answer",
    "stage_seal": "Seal",
    "write_datagram": "Seal",
}
SAMPLE_HERTZ = 5000


def stage_of_each(program: Path, offsets: list[int]) -> list[str]:
    listing = run("addr2line", "--addresses", "--functions", "--inlines", "--exe", program,
                  data="".join(f"{offset:x}\n" for offset in offsets).encode())
    # A clone for another CPU has its function's name, a dot and a suffix.
    return [next((FUNCTIONS[name] for name in re.findall(r"(?m)^\w+", frames)
                  if name in FUNCTIONS), REST)
            for frames in re.split(r"(?m)^0x\w+$", listing)[1:]]


def sort_samples(script: str, program: Path, base: int) -> Counter[str]:
    """Counts the lcore's samples from its first work on a get to its last."""
    samples = re.findall(r"worker\S* +(\w+) \((.*)\)", script)
    own = iter(stage_of_each(program, [int(address, 16) - base for address, library in samples
                                       if library.endswith(program.name)]))
    names = [next(own) if library.endswith(program.name) else
             DRIVER if "librte_net_" in library else REST for _, library in samples]
    working = [place for place, name in enumerate(names) if name not in (DRIVER, REST)]
    if not working:
        raise Failure(f"no sample lies in a known function; build {program.name} with debug data")
    return Counter(names[working[0]:working[-1] + 1])


def cycles_by_stage(rig: Rig, ours: Contender, *options: object) -> dict[str, float]:
    """Cycles a key. The stages add up to all the lcore's time."""
    program = rig.plan.programs / "memlane-dataplane"
    with Rig(rig.plan) as own:
        samples = own.directory / "perf.data"
        with rig.polling(*ours.dataplane, "--spin") as pid, Rig(rig.plan) as sampling:
            maps = Path(f"/proc/{pid}/maps").read_text()
            base = int(re.findall(rf"(?m)^(\w+)-.*/{program.name}$", maps)[0], 16)
            sampling.start(("perf", "record", "--event", "cpu-clock", "--freq", SAMPLE_HERTZ,
                            "--no-buildid", "--pid", pid, "--output", samples),
                           lambda _: samples.exists() and samples.stat().st_size > 0, "perf",
                           rig.plan.load_cpu)
            report = ours.load(*ours.dpdk_load, "--seconds", 4 * rig.plan.seconds, *options)
        script = run("perf", "script", "--input", samples, "--fields", "comm,ip,dso")
    counts = sort_samples(script, program, base)
    cycles = nominal_hertz() / report["keys_per_second"]
    return {stage: cycles * counts[stage] / counts.total()
            for stage in (*FUNCTIONS.values(), DRIVER, REST)}


def stages(rig: Rig) -> Table:
    """the lcore's cycles a key on memif, by stage (root, perf)"""
    ours = start_on_memif(rig, rig.plan.keys)
    works = (cycles_by_stage(rig, ours),
             cycles_by_stage(rig, ours, "--multiget", MULTIGET_KEYS, "--window", MULTIGET_WINDOW))
    table = Table("Stage", "Single gets, cycles a key", f"{MULTIGET_KEYS}-key multigets")
    for stage in works[0]:
        table.add(stage, *(f"{work[stage]:.0f} ({work[stage] / sum(work.values()):.0%})"
                           for work in works))
    table.add("All", *(f"{sum(work.values()):.0f}" for work in works))
    return table
