# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Both planes under a checked load, and the faults that befall them."""

import collections
import random
import re
import signal
import time

from harness import built_program, program, run, wait_until

PLANES = ("control", "data")
FAULTS = ("kill", "stall", "restart")
# What must be under way while faults strike, and the statistic that rises with each.
ACTIVITIES = {"eviction": "evictions", "page moves": "slabs_moved", "index growth": "hash_bytes"}
# The first is the size of -m, which each start goes back to.
SIZES_MIB = (32, 28, 41, 64)
POOLS = """
[pool kept]
prefix = kept:
share = 40%
when-full = refuse
"""


def fsck(store_path):
    """The number of items in a store, which must be sound."""
    report = run(program("memlane"), "fsck", store_path).stdout
    assert report.endswith("sound\n"), report
    return int(re.search(r"(\d+) items", report)[1])


def free_and_index_bytes(stats, page_bytes):
    return stats["slab_global_page_pool"] * page_bytes + stats["hash_bytes"]


class Havoc:
    """The seed fixes the faults and each client's requests. Their timing is the machine's."""

    page_bytes = 32768

    def __init__(self, appliance, spawn, config_path, seed):
        self.appliance = appliance
        self.random = random.Random(seed)
        self.tallies = collections.Counter()
        self._deck = []
        config_path.write_text(POOLS)
        self._flags = ("-m", SIZES_MIB[0], "--config", config_path)
        self._start("control")
        self._start("data")
        self._usable_bytes = free_and_index_bytes(appliance.tcp.stats(), self.page_bytes)
        link = appliance.link
        self.load = spawn(*link.client.wrapper, built_program("tests/stress/chaos/checked_load"),
                          f"{link.server_ipv4}:{link.port}", seed)
        self.load.wait_for_log("running")
        self.load.wait_for(lambda: appliance.tcp.stats()["evictions"], "the store to fill")

    def _start(self, plane):
        if plane == "data":
            self.appliance.start_data()
            return
        adopts = self.appliance.store_path.exists()
        self.appliance.start_control(*self._flags)
        assert not adopts or "serving the store again" in self.appliance.control.log

    def _draw(self):
        """Faults are dealt from a deck, so that even a short run has every kind."""
        if not self._deck:
            self._deck = [(plane, fault) for plane in PLANES for fault in FAULTS]
            self._deck += [("control", "kill")] * 2 + [("data", "stall")]
            self.random.shuffle(self._deck)
        return self._deck.pop()

    def _note(self, plane, fault):
        print(f"fault {self.tallies['faults']}: {fault} {plane}")
        self.tallies.update(["faults", f"{fault} {plane}"])

    def _inflict(self, plane, fault):
        self._note(plane, fault)
        process = getattr(self.appliance, plane)
        if fault == "stall":
            process.send_signal(signal.SIGSTOP)
        elif fault == "kill":
            assert process.kill() == -signal.SIGKILL, process.log
        else:
            assert process.stop() == 0, process.log

    def _kill_while_adopting(self):
        self._note("control", "kill starting")
        link = self.appliance.link
        process = self.appliance.spawn("memlane-control", "--store", self.appliance.store_path,
                                       "-l", link.server_ipv4, "-p", link.port + 1, *self._flags)

        def has_mapped_the_store():
            with open(f"/proc/{process.pid}/maps") as maps:
                return str(self.appliance.store_path) in maps.read()
        process.wait_for(has_mapped_the_store, "the store to be mapped")
        time.sleep(self.random.uniform(0, 0.02))
        assert process.kill() == -signal.SIGKILL, process.log

    def _mend(self, plane, fault):
        if fault == "stall":
            getattr(self.appliance, plane).send_signal(signal.SIGCONT)
            return
        if (plane, fault) == ("control", "kill"):
            fsck(self.appliance.store_path)
            if self.random.random() < 0.25:
                self._kill_while_adopting()
        self._start(plane)

    def _run_calmly(self):
        """Lets the load run for some thousands of writes, and returns the statistics then."""
        stats = self.appliance.tcp.stats
        before = stats()
        self.load.send_signal(signal.SIGUSR1)
        goal = before["total_items"] + self.random.randint(4000, 10000)
        self.load.wait_for(lambda: stats()["total_items"] >= goal, "writes to land")
        after = stats()
        self.tallies["lcore hits between faults"] += (after["dataplane_get_hits"]
                                                      - before["dataplane_get_hits"])
        self.tallies["strikes"] += 1
        self.tallies.update(f"strikes amid {activity}" for activity, name in ACTIVITIES.items()
                            if after[name] > before[name])
        return after

    def _begin_resize(self):
        client = self.appliance.tcp
        present_mib = client.stats("settings")["maxbytes"] >> 20
        size_mib = self.random.choice([size for size in SIZES_MIB if size != present_mib])
        assert client.command(f"cache_memlimit {size_mib}") == b"OK"
        time.sleep(self.random.uniform(0, 0.03))
        self.tallies.update(["resizes"] + ["strikes amid a resize"] * client.stats()["resizing"])

    def strike(self):
        """One fault, or one in each plane at once, and the recovery."""
        refused = self._run_calmly()["store_no_memory"]
        faults = [self._draw()]
        if self.tallies["strikes"] % 2 == 0:
            self._begin_resize()
        if self._deck and self._deck[-1][0] != faults[0][0] and self.random.random() < 0.5:
            faults.append(self._draw())
        for fault in faults:
            self._inflict(*fault)
            time.sleep(self.random.uniform(0, 0.05))
        if faults == [("data", "stall")] and not self.tallies["long stalls"]:
            self.tallies["long stalls"] += 1
            self.load.wait_for(lambda: self.appliance.tcp.stats()["store_no_memory"] > refused,
                               "sets to be refused")
        for fault in self.random.sample(faults, len(faults)):
            self._mend(*fault)
            time.sleep(self.random.uniform(0, 0.02))

    def _assert_nothing_leaked(self):
        """Once the items are gone, every page must be free or the index's again."""
        client = self.appliance.tcp
        assert client.command("flush_all") == client.command(f"cache_memlimit {SIZES_MIB[0]}")
        wait_until(lambda: not client.stats()["resizing"], "the resize")
        wait_until(lambda: client.stats("slabs")["total_malloced"] == 0
                   and client.stats()["retired_bytes"] == 0, "all memory to come back")
        # After a resize the tables have a page of their own.
        assert self._usable_bytes - free_and_index_bytes(client.stats(), self.page_bytes) in (
            0, self.page_bytes)

    def finish(self):
        """Has the load check every key, then checks the store and its memory."""
        self._run_calmly()
        assert self.load.stop() == 0, self.load.log
        self.tallies.update({name: int(count) for name, count
                             in re.findall(r"^tally (\w+) (\d+)$", self.load.log, re.MULTILINE)})
        self._assert_nothing_leaked()
        assert self.appliance.data.stop() == 0 and self.appliance.control.stop() == 0
        assert fsck(self.appliance.store_path) == 0
