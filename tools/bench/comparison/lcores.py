# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Lcores with no load beside them: DPDK's pcap driver feeds each from a ring in its own process."""

import functools
import math
import time
from typing import ContextManager

from . import memif, requests
from .links import LOAD_ADDRESS, LOAD_MAC, SERVER_ADDRESS, SERVER_MAC
from .links import dataplane_command, store_flags
from .rig import Failure, Plan, Report, Rig
from .snapshots import lines_written_by_each
from .table import Table
from .trials import Runs, compare, interleave, middle, nominal_hertz

RING_PACKETS = 8192
LINK_GIGABITS = 25, 100


class Rings:
    def __init__(self, rig: Rig) -> None:
        self.rig, keys = rig, min(rig.plan.keys, RING_PACKETS)
        self.server = rig.start_server("memlane", *store_flags(rig, "memlane", keys))
        for queue in range(2):
            rig.run_memlane(self.server, "pktgen", rig.directory / str(queue), "--keys", keys,
                            "--packets", RING_PACKETS, "--seed", queue, "--address", LOAD_ADDRESS,
                            "--target", SERVER_ADDRESS, "--source-mac", LOAD_MAC, "--target-mac",
                            SERVER_MAC)

    def polling(self, lcores: int, *flags: object) -> ContextManager[int]:
        rig = self.rig
        cpus = (rig.plan.server_cpu, rig.plan.load_cpu)[:lcores]
        files = "".join(f",rx_pcap={rig.directory}/{queue}.pcap" for queue in range(lcores))
        return rig.polling(*dataplane_command(
            rig, "--vdev", f"net_pcap0,infinite_rx=1{files}", "--address", f"{SERVER_ADDRESS}/24",
            "--packet-buffers", 2 * RING_PACKETS - 1, "--spin", *flags,
            cores=",".join(map(str, cpus))))

    def measure(self, lcores: int) -> Report:
        with self.polling(lcores):
            before, start_s = self.rig.stats(self.server), time.monotonic()
            time.sleep(self.rig.plan.seconds)
            after, end_s = self.rig.stats(self.server), time.monotonic()
        if after["get_misses"] > 0 or after["get_hits"] == before["get_hits"]:
            raise Failure("the replayed gets did not all hit")
        return {"gets_per_second": (after["get_hits"] - before["get_hits"]) / (end_s - start_s)}


@functools.cache
def two_and_one(plan: Plan) -> list[Runs]:
    with Rig(plan) as rig:
        feed = Rings(rig)
        results = interleave(rig, lambda: feed.measure(2), lambda: feed.measure(1))
    return results


def rings(rig: Rig) -> Table:
    """gets a second for two lcores on in-process rings, against one"""
    table = Table("Work", "Two lcores, M gets/s", "One", "Ratio")
    two, one = two_and_one(rig.plan)
    compare(table, "Gets from in-process rings", two, one)
    return table


def sharing(rig: Rig) -> Table:
    """the cache lines that two lcores both write (root)"""
    feed = Rings(rig)
    table = Table("Settings", "Lines that one lcore writes", "The other", "Both")
    for label, flags in ("Default", ()), ("With --udp-source-limit", ("--udp-source-limit", "1g")):
        with feed.polling(2, "--silence-limit", 600, *flags) as pid:
            time.sleep(0.2)
            first, second = lines_written_by_each(pid, feed.server.pid)
        shared = len(first & second)
        table.add(label, f"{len(first):,}", f"{len(second):,}", str(shared), target="none",
                  met=None if flags else shared == 0)
        if flags and shared == 0:
            raise Failure("the search missed the budget that lcores share under a source limit")
    return table


def model(rig: Rig) -> Table:
    """a model, not a measurement: the lcores that fill 25 and 100 GbE with replies"""
    two, one = two_and_one(rig.plan)
    efficiency = min(middle(two) / middle(one) / 2, 1)
    works = requests.PLAIN, requests.ETC, requests.ETC_MULTIGET
    with Rig(rig.plan) as fed:
        results = requests.time_works(rig.plan, [requests.start_stores(fed, "memlane", works)],
                                      works)[0]
    plain, single, multiget = (results[work].runs for work in works)
    on_memif = memif.rounds(rig.plan)[memif.GETS, "memlane"]
    table = Table("Work", "Reply bytes a key", "Cycles a key", "M keys/s for each lcore",
                  "M keys/s that fill 100 GbE",
                  *(f"Lcores for {rate} GbE" for rate in LINK_GIGABITS))
    for label, sized, timed in (
            ("32-byte values, with memif's driver", plain, on_memif),
            ("32-byte values", plain, plain), ("ETC sizes", single, single),
            (f"ETC sizes, {memif.MULTIGET_KEYS}-key multigets", multiget, multiget)):
        wire_bytes, cycles = middle(sized, "wire_bytes_per_key"), middle(timed, "cycles")
        lcore_rate, rate_per_gigabit = efficiency * nominal_hertz() / cycles, 1e9 / 8 / wire_bytes
        table.add(label, f"{wire_bytes:.0f}", f"{cycles:.0f}", f"{lcore_rate / 1e6:.1f}",
                  f"{100 * rate_per_gigabit / 1e6:.1f}",
                  *(str(math.ceil(rate * rate_per_gigabit / lcore_rate)) for rate in LINK_GIGABITS))
    return table
