# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Where the lcore's time goes, from perf's samples and the inlined functions that they lie in."""

import re
from collections import Counter
from pathlib import Path

from .links import start_on_memif
from .rig import Failure, Rig, run
from .table import Table
from .trials import nominal_hertz

DRIVER, REST = "The memif driver, empty polls included", "Mbufs, counters and the loop"
# The stages of dataplane/udp/fast_path.c. A sample counts for the innermost of these functions
# that it lies in.
FUNCTIONS = {
    "pick_frames": "Parse and verify",
    "store_hash": "Hash",
    "reader_get_batch": "Look up",
    "write_text": "Write the reply",
    "write_reply_headers": "Headers and checksums",
}
SAMPLE_HERTZ = 5000


def stage_of_each(program: Path, offsets: list[int]) -> list[str]:
    listing = run("addr2line", "--addresses", "--functions", "--inlines", "--exe", program,
                  data="".join(f"{offset:x}\n" for offset in offsets).encode())
    return [next((FUNCTIONS[name] for name in frames.split() if name in FUNCTIONS), REST)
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


def stages(rig: Rig) -> Table:
    """the lcore's cycles a get on memif, by stage (root, perf)"""
    ours, samples = start_on_memif(rig, rig.plan.keys), rig.directory / "perf.data"
    program = rig.plan.programs / "memlane-dataplane"
    with rig.polling(*ours.dataplane, "--spin") as pid:
        maps = Path(f"/proc/{pid}/maps").read_text()
        base = int(re.findall(rf"(?m)^(\w+)-.*/{program.name}$", maps)[0], 16)
        with Rig(rig.plan) as sampling:
            sampling.start(("perf", "record", "--event", "cpu-clock", "--freq", SAMPLE_HERTZ,
                            "--no-buildid", "--pid", pid, "--output", samples),
                           lambda _: samples.exists() and samples.stat().st_size > 0, "perf",
                           rig.plan.load_cpu)
            report = ours.load(*ours.dpdk_load, "--seconds", 4 * rig.plan.seconds)
    counts = sort_samples(run("perf", "script", "--input", samples, "--fields", "comm,ip,dso"),
                          program, base)
    cycles = nominal_hertz() / report["gets_per_second"]
    table = Table("Stage", "Cycles a get", "Share")
    for stage in *FUNCTIONS.values(), DRIVER, REST:
        share = counts[stage] / counts.total()
        table.add(stage, f"{share * cycles:.0f}", f"{share:.0%}")
    table.add(f"All, at {report['gets_per_second'] / 1e6:.1f} M gets a second", f"{cycles:.0f}", "")
    return table
