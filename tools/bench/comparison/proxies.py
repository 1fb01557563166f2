# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""One stock TCP load, straight to memcached, through twemproxy, and through memlane-router.

The load and the proxy share the load's CPU, as they would share an application host. The servers
have the other CPU, behind a veth.
"""

import contextlib
import re
import shutil
import time
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Iterator, Optional

from .links import PORT, SERVER_ADDRESS, Veth, dataplane_command, make_veth
from .probe import Probe, on_host
from .rig import Failure, Report, Rig, Server, Words, cpu_seconds, run
from .table import Table
from .trials import Runs, interleave, spread

CONNECTIONS = 32
# In memcaslap's format: 16-byte keys, 32-byte values, and about one set for every 30 gets.
MIX = "key\n16 16 1\nvalue\n32 32 1\ncmd\n0 0.03\n1 0.97\n"
# Room for all that memcaslap writes in a run of a few minutes.
MEGABYTES = 256
PROXY = f"127.0.0.1:{PORT}"
TWEMPROXY_CONFIG = f"""main:
  listen: {PROXY}
  preconnect: true
  servers:
    - {SERVER_ADDRESS}:{PORT}:1
"""


@dataclass(frozen=True)
class Path:
    """One way from the application to a cache."""

    veth: Veth
    server: Server
    proxy: Optional[Server] = None
    dataplane: Words = ()

    @property
    def endpoint(self) -> str:
        return (self.proxy or self.server).endpoint


def start_cache(rig: Rig, name: str, *flags: object) -> Path:
    veth = make_veth(rig, name)
    run(*veth.near, "ip", "link", "set", "lo", "up")
    return Path(veth, rig.start_server(name, "-m", MEGABYTES, *flags, host=SERVER_ADDRESS,
                                       port=PORT, inside=veth.far, client=veth.near))


def start_twemproxy(rig: Rig, cache: Path) -> Path:
    program = shutil.which("nutcracker") or shutil.which("nutcracker", path="/usr/sbin")
    if program is None:
        raise Failure("nutcracker is missing; run tools/install-packages benchmark")
    config = rig.directory / "nutcracker.yml"
    config.write_text(TWEMPROXY_CONFIG)
    proxy = rig.start_proxy("twemproxy", (program, "-a", "127.0.0.1", "-c", config), PROXY,
                            cache.veth.near)
    return Path(cache.veth, cache.server, proxy)


def start_router(rig: Rig) -> Path:
    cache = start_cache(rig, "memlane", "--store", rig.directory / "store", "-U", PORT)
    return Path(cache.veth, cache.server, rig.start_router(cache.server, port=PORT),
                (*cache.veth.far, *dataplane_command(rig, "--interface", "cache")))


@contextlib.contextmanager
def memcaslap(rig: Rig, endpoint: str, cache: Probe) -> Iterator[int]:
    """Keeps the load running while the block runs, and gives its pid. It checks every value."""
    mix = rig.directory / "memcaslap.cnf"
    mix.write_text(MIX)
    warm_at = cache.stats()["cmd_get"] + 100 * CONNECTIONS
    with Rig(rig.plan) as own:
        yield own.start(("memcaslap", "--servers", endpoint, "--threads", 1, "--concurrency",
                         CONNECTIONS, "--cfg_cmd", mix, "--verify", 1, "--verbose", "--time", "1h"),
                        lambda _: cache.stats()["cmd_get"] >= warm_at, "memcaslap",
                        rig.plan.load_cpu)
        if re.search(rb"verification failed|ERROR", (own.directory / "memcaslap.log").read_bytes()):
            raise Failure(f"memcaslap met a miss, a wrong value or an error at {endpoint}")


def read_meters(cache: Probe, pids: dict[str, int]) -> dict[str, float]:
    """The cache's counters, the time, and each process's CPU seconds."""
    return {**cache.stats(), "clock_s": time.monotonic(),
            **{name: cpu_seconds(pid) for name, pid in pids.items()}}


def costs_of(used: dict[str, float]) -> Report:
    """`used` is what the meters have gained under the load."""
    requests, report = used["cmd_get"] + used["cmd_set"], {}
    # memcached's time cannot be split between gets and sets, so each set counts as a get.
    for name in "gets_rate", "busy_rate", "whole_rate":
        report[name] = requests / used["server_s"]
    if "dataplane_s" in used:
        busy_s = used["dataplane_busy_us"] / 1e6
        by_lcores = used["dataplane_get_hits"] + used["dataplane_get_misses"]
        if by_lcores == 0:
            raise Failure("no get reached the data plane")
        report.update(gets_rate=by_lcores / busy_s, lcore_share=by_lcores / used["cmd_get"],
                      busy_rate=requests / (busy_s + used["server_s"]),
                      whole_rate=requests / (used["dataplane_s"] + used["server_s"]))
    proxy_us = used.get("proxy_s", 0) * 1e6 / requests
    return {**report, "rate": requests / used["clock_s"], "proxy_us": proxy_us,
            "application_us": proxy_us + used["load_s"] * 1e6 / requests}


def measure(rig: Rig, path: Path) -> Report:
    """An idle data plane still wakes up, so it runs only during its own trials."""
    pids = {"server_s": path.server.pid, **({"proxy_s": path.proxy.pid} if path.proxy else {})}
    with contextlib.ExitStack() as stack:
        if path.dataplane:
            pids["dataplane_s"] = stack.enter_context(rig.polling(*path.dataplane))
        stack.enter_context(on_host(str(path.veth.near[-1]), rig.plan.load_cpu))
        cache, probe = (stack.enter_context(Probe(endpoint))
                        for endpoint in (path.server.endpoint, path.endpoint))
        probe.store()
        idle = probe.time_gets(rig.plan.seconds / 4)
        with memcaslap(rig, path.endpoint, cache) as pids["load_s"]:
            before = read_meters(cache, pids)
            loaded = probe.time_gets(rig.plan.seconds)
            after = read_meters(cache, pids)
    return {**costs_of({name: after[name] - before[name] for name in before}),
            **dict(zip(("idle_p50_us", "idle_p99_us", "p50_us", "p99_us"), idle + loaded))}


class Results:
    """The table, with a column for each path."""

    def __init__(self, straight: Runs, twemproxy: Runs, ours: Runs) -> None:
        self.straight, self.twemproxy, self.ours = straight, twemproxy, ours
        self.table = Table("Figure", "Straight to memcached", "Through twemproxy",
                           "Through memlane-router", "Ratio")

    def compare(self, label: str, name: str, peer: Runs, unit: float = 1, least: float = 0,
                most: float = 0) -> None:
        ratios = [{name: our[name] / their[name]} for our, their in zip(self.ours, peer)]
        ratio = median(each[name] for each in ratios)
        cells = (spread(runs, name, unit) if runs[0][name] else ""
                 for runs in (self.straight, self.twemproxy, self.ours))
        whose = "straight" if peer is self.straight else "twemproxy"
        self.table.add(label, *cells, f"{spread(ratios, name, 1)} of {whose}",
                       target=f"{least:g}" if least else f"{most:g} at most",
                       met=ratio >= least if least else ratio <= most if most else None)

    def add_hop(self, label: str, name: str) -> None:
        """What each proxy adds to the straight path's figure, within a round."""
        added = (median(via[name] - straight[name] for via, straight in zip(runs, self.straight))
                 for runs in (self.twemproxy, self.ours))
        self.table.add(label, "", *(f"{each:+.1f}" for each in added), "")


def tabulate(straight: Runs, twemproxy: Runs, ours: Runs) -> Table:
    results = Results(straight, twemproxy, ours)
    row = results.compare
    row("Thousand requests a second", "rate", twemproxy, 1e3)
    share = min(report["lcore_share"] for report in ours)
    results.table.add("Gets answered by lcores, in the worst run", "", "", f"{share:.2%}", "",
                      target="99%", met=share >= 0.99)
    row("Cache host: M gets a CPU second, by the lcore's busy time", "gets_rate", straight, 1e6,
        least=8)
    row("Cache host: M requests a CPU second, with the control plane", "busy_rate", straight, 1e6)
    row("Cache host: the same, with empty polls too", "whole_rate", straight, 1e6)
    row("Proxy: CPU µs a request", "proxy_us", twemproxy, most=1)
    row("Load and proxy: CPU µs a request", "application_us", twemproxy)
    row("Loaded p50, µs", "p50_us", twemproxy, most=1)
    row("Loaded p99, µs", "p99_us", twemproxy, most=1)
    row("Idle p50, µs", "idle_p50_us", twemproxy)
    row("Idle p99, µs", "idle_p99_us", twemproxy)
    results.add_hop("The hop adds to idle p50, µs", "idle_p50_us")
    results.add_hop("The hop adds to loaded p50, µs", "p50_us")
    results.add_hop("The hop adds to the application host, CPU µs a request", "application_us")
    return results.table


def router(rig: Rig) -> Table:
    """memcaslap straight to memcached, through twemproxy and through memlane-router (root)"""
    if shutil.which("memcaslap") is None:
        raise Failure("memcaslap is missing; run tools/install-packages benchmark")
    straight = start_cache(rig, "memcached")
    paths = straight, start_twemproxy(rig, straight), start_router(rig)
    return tabulate(*interleave(rig, *(partial(measure, rig, path) for path in paths)))
