# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What `stats sizing` estimates for other sizes, beside what servers of those sizes measure."""

from .behaviour import TRACE_MEGABYTES, read_trace, replay_arguments, trace_paths
from .rig import Failure, Rig, run
from .table import Table

SCALES = {"half": 0.5, "same": 1, "twice": 2, "four_times": 4}
ERROR_LIMIT = 0.02


def replay(rig: Rig, keys: bytes, megabytes: int) -> tuple[float, dict[str, str]]:
    """The miss ratio that the client saw, and the server's `stats sizing` afterwards."""
    with Rig(rig.plan) as own:
        server = own.start_server("memlane", "-m", megabytes)
        measured = own.bench(server, *replay_arguments(keys), data=keys)["miss_ratio"]
        estimates = run(own.memlane, "stats", "sizing", "--server", server.endpoint)
    return measured, dict(line.split() for line in estimates.splitlines())


def sizing(rig: Rig) -> Table:
    """the estimated miss ratios on each trace in --traces, beside replays at those sizes"""
    table = Table("Trace", "Sampled keys", "Size, MB", "Estimated", "Measured", "Error")
    for path in trace_paths(rig):
        keys = read_trace(path)
        sizes = {name: int(TRACE_MEGABYTES * scale) for name, scale in SCALES.items()}
        runs = {name: replay(rig, keys, megabytes) for name, megabytes in sizes.items()}
        estimates = runs["same"][1]
        if estimates["status"] != "ok":
            raise Failure(f"{path} gives no estimate: the status is {estimates['status']}")
        for name, (measured, _) in runs.items():
            estimated = float(estimates[f"{name}:miss_ratio"])
            table.add(path.name.partition(".")[0], f"1 in {estimates['sample_one_in']}",
                      str(sizes[name]), f"{estimated:.4f}", f"{measured:.4f}",
                      f"{estimated - measured:+.4f}", target=str(ERROR_LIMIT),
                      met=abs(estimated - measured) <= ERROR_LIMIT)
    return table
