# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What each server holds, misses and prevents, at the same -m. Every figure has a fresh server."""

import lzma
from array import array
from pathlib import Path
from statistics import mean

from .rig import SERVERS, Failure, Report, Rig, Words, free_port
from .table import Table

MEGABYTES = 64
# memcached overshoots its limit by a page a class, which would decide a smaller comparison.
TRACE_MEGABYTES = 32
KEY_BYTES = 16


def measure(rig: Rig, name: str, *arguments: object, megabytes: int = MEGABYTES,
            data: bytes = b"") -> Report:
    with Rig(rig.plan) as own:
        server = own.start_server(name, "-m", megabytes)
        report = own.bench(server, *arguments, data=data)
        report["resident"] = server.resident_megabytes()
    return report


def herd_through_router(rig: Rig) -> Report:
    with Rig(rig.plan) as own:
        port = free_port()
        server = own.start_server("memlane", "-m", MEGABYTES, "-U", port, port=port)
        router = own.start_router(server, "--lease-prefix", "mlbench:leased:")
        report = own.bench(router, "herd", "--leases", "router")
    return report


def herd(rig: Rig) -> Table:
    """backing-store reads and stale sets, without leases and with them"""
    table = Table("Server and leases", "Backing reads without", "With", "Times fewer",
                  "Stale sets without", "With")
    for name, leases in (("memlane", "mcrouter"), ("memlane", "meta"), ("memlane", "router"),
                         ("memcached", "meta")):
        report = (herd_through_router(rig) if leases == "router"
                  else measure(rig, name, "herd", "--leases", leases))
        fewer, stale = report["times_fewer_backing_reads"], report["stale_sets"]
        table.add(f"{name}, {leases}", *map(str, report["backing_reads"]), f"{fewer:.1f}",
                  *map(str, stale), target="13, none stale",
                  met=fewer >= 13 and stale[1] == 0 if name == "memlane" else None)
    return table


def density(rig: Rig) -> Table:
    """the items that 64 MB holds, and resident memory"""
    table = Table("Sizes", "memlane, items", "memcached", "Ratio", "memlane, resident MB",
                  "memcached")
    for label, sizes in ("16-byte keys, 32-byte values", "fixed"), ("ETC", "etc"):
        ours, theirs = (measure(rig, name, "density", "--sizes", sizes) for name in SERVERS)
        ratio = ours["items_held"] / theirs["items_held"]
        met = ratio >= 1.25 and ours["resident"] <= theirs["resident"]
        table.add(label, f"{ours['items_held']:,}", f"{theirs['items_held']:,}", f"{ratio:.2f}",
                  f"{ours['resident']:.1f}", f"{theirs['resident']:.1f}",
                  target="1.25, in no more memory", met=met if sizes == "fixed" else None)
    return table


def read_trace(path: Path) -> bytes:
    try:
        keys = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    except (OSError, lzma.LZMAError) as error:
        raise Failure(f"cannot read {path}: {error}") from error
    if not keys or len(keys) % 4 != 0:
        raise Failure(f"{path} is not a list of 32-bit keys")
    return keys


def trace_paths(rig: Rig) -> list[Path]:
    given = rig.plan.traces
    if given and given.is_file():
        return [given]
    paths = sorted([*given.glob("*.trace"), *given.glob("*.trace.xz")]) if given else []
    if not paths:
        raise Failure("give --traces a trace, or a directory of files named *.trace or *.trace.xz")
    return paths


def replay_arguments(keys: bytes) -> Words:
    """Values get the mean size that makes the data ten times TRACE_MEGABYTES."""
    value_bytes = (10 * TRACE_MEGABYTES << 20) // len(set(array("I", keys))) - KEY_BYTES
    return "replay", "--format", "be32", "--value-bytes", max(value_bytes, 1)


def replay(rig: Rig, path: Path) -> list[Report]:
    keys = read_trace(path)
    return [measure(rig, name, *replay_arguments(keys), megabytes=TRACE_MEGABYTES, data=keys)
            for name in SERVERS]


def misses(rig: Rig) -> Table:
    """miss ratios on each trace in --traces, with room for a tenth of the data"""
    table = Table("Trace", "memlane, miss ratio", "memcached", "Fewer misses",
                  "memlane, resident MB", "memcached")
    gains = []
    for path in trace_paths(rig):
        ours, theirs = replay(rig, path)
        gains.append(1 - ours["misses"] / theirs["misses"])
        table.add(path.name.partition(".")[0], f"{ours['miss_ratio']:.4f}",
                  f"{theirs['miss_ratio']:.4f}", f"{gains[-1]:.1%}", f"{ours['resident']:.1f}",
                  f"{theirs['resident']:.1f}", target="no more", met=gains[-1] >= 0)
    table.add("Mean", "", "", f"{mean(gains):.1%}", "", "", target="5%", met=mean(gains) >= 0.05)
    return table


def shift(rig: Rig) -> Table:
    """hit ratios as a full cache meets values of another size"""
    ours, theirs = (measure(rig, name, "shift") for name in SERVERS)
    table = Table("Shift", "memlane, hits in each pass", "memcached")
    for label, name in (("300 bytes to 90 KB", "hit_ratios_to_large"),
                        ("90 KB to 300 bytes", "hit_ratios_back_to_small")):
        passes = (", ".join(f"{ratio:.0%}" for ratio in report[name]) for report in (ours, theirs))
        table.add(label, *passes, target="95%", met=ours[name][-1] >= 0.95)
    return table


def expiry(rig: Rig) -> Table:
    """how soon 300,000 unread items go after their deadline"""
    table = Table("Server", "Items held", "All gone, seconds after the last deadline")
    for name in SERVERS:
        report = measure(rig, name, "expiry")
        late_s, held = report["seconds_from_deadline_to_gone"], report["items_held"]
        met = late_s is not None and late_s <= 2 and held == report["items_written"]
        table.add(name, f"{held:,}",
                  f"{report['items_left']:,} left after 10" if late_s is None else f"{late_s:.2f}",
                  target="2", met=met if name == "memlane" else None)
    return table
