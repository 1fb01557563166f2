# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""No planned change costs a key or gives a client an error.

The run begins with the programs in $MEMLANE_EARLIER_BIN, if that is set, so that the restart of
both planes is a real upgrade.
"""

import os
import re
import signal
from pathlib import Path

from harness import built_program, program

from stress.chaos.havoc import fsck

EARLIER_BIN = Path(os.environ.get("MEMLANE_EARLIER_BIN", Path(program("memlane")).parent))
KEPT = "[pool kept]\nprefix = kept:\nshare = 20%\nwhen-full = refuse\n"
EARLY = "[pool early]\nprefix = early:\nshare = 8m\nwhen-full = refuse\n"
IDLE_KEYS = 20000
# Between the early and the late keys, so that the late ones lie far into the larger store.
FILLER = [f"filler:{number}" for number in range(400)]


class Operator:
    """A control plane under a supervisor, a data plane, and the checked load."""

    def __init__(self, appliance, service, spawn):
        self.appliance, self.service, link = appliance, service, appliance.link
        self._spawn = spawn
        service.wrapper, service.sections = link.server.wrapper, KEPT
        service.program = EARLIER_BIN / "memlane-control"
        service.start(listen=link.server_ipv4, port=link.port, udp_port=link.port, threads=2,
                      memory_limit=256, discard_store="yes")
        self._start_data(EARLIER_BIN / "memlane-dataplane")
        appliance.reconnect()
        self.client = appliance.tcp
        self.load = spawn(*link.client.wrapper, built_program("tests/stress/chaos/checked_load"),
                          f"{link.server_ipv4}:{link.port}", 1)
        self.load.wait_for_log("running")

    def _start_data(self, path):
        link = self.appliance.link
        self.data = self._spawn(*link.server.wrapper, path, "--store", self.appliance.store_path,
                                "--cores", link.cores, "--interface", "wire")
        self.data.wait_for_log("serving")

    def settle(self):
        """Waits for every change to end, and for the load to have reached an lcore since."""
        def is_calm():
            stats = self.client.stats()
            return not any(stats.get(name) for name in ("resizing", "rebuilding", "moving_items"))
        self.load.wait_for(is_calm, "the change to end")
        hits = self.client.stats()["dataplane_get_hits"]
        self.load.wait_for(lambda: self.client.stats()["dataplane_get_hits"] > hits + 500, "hits")
        return self.client.stats()

    def upgrade(self):
        self.service.program = program("memlane-control")
        self.service.restart()
        self.data.stop()
        self._start_data(program("memlane-dataplane"))
        self.load.wait_for(lambda: self._unread_udp_bytes() == 0, "the gets that came meanwhile")

    def _unread_udp_bytes(self):
        sockets = Path(f"/proc/{self.data.pid}/net/udp").read_text().splitlines()[1:]
        return sum(int(line.split()[4].partition(":")[2], 16) for line in sockets)

    def reload(self, sections, **changes):
        seen = len(self.service.process.log)
        self.service.sections = sections
        self.service.configure(**changes)
        self.service.process.send_signal(signal.SIGHUP)
        self.load.wait_for(lambda: "reloaded" in self.service.process.log[seen:], "the reload")


def idle_items(prefix):
    return {f"{prefix}:{number}": b"%d" % number * (1 + number % 20) for number in range(IDLE_KEYS)}


def test_an_upgrade_resizes_and_new_pools_lose_nothing(appliance, service, spawn, store_path):
    operator = Operator(appliance, service, spawn)
    client = operator.client
    client.set_many(idle_items("early").items())
    operator.settle()
    operator.upgrade()
    operator.settle()
    udp_by_kernel = client.stats()["udp_answered_control"]

    assert client.command("cache_memlimit 1024") == b"OK"
    assert operator.settle()["limit_maxbytes"] == store_path.stat().st_size == 1 << 30
    client.set_many((key, bytes(1000000)) for key in FILLER)
    client.set_many(idle_items("late").items())
    operator.reload(EARLY + KEPT)
    operator.settle()
    assert client.stats("pools")["early:items"] == IDLE_KEYS
    assert {client.delete(key) for key in FILLER} == {b"DELETED"}

    operator.reload(KEPT + EARLY.replace("early", "late"), memory_limit="257")
    assert client.command("cache_memlimit 256") == b"OK"
    stats = operator.settle()
    assert stats["limit_maxbytes"] == store_path.stat().st_blocks * 512 == 256 << 20
    assert client.stats("pools")["late:items"] == IDLE_KEYS
    for items in map(idle_items, ("early", "late")):
        assert [value.data for value in client.get_many(items).values()] == list(items.values())
    assert stats["evictions"] == 0
    assert stats["udp_answered_control"] == udp_by_kernel, "lcores answer throughout"

    assert operator.load.stop() == 0, operator.load.log
    tallies = dict(re.findall(r"^tally (\w+) (\d+)$", operator.load.log, re.MULTILINE))
    print(tallies, service.process.log)
    assert (tallies["unanswered"], tallies["sets_refused"]) == ("0", "0")
    assert service.process.stop() == 0 and fsck(store_path) > 2 * IDLE_KEYS


def test_a_data_plane_with_little_address_space_follows_a_growth(appliance, spawn):
    appliance.start_control("-m", 8)
    data = spawn(*appliance.link.server.wrapper, "prlimit", f"--as={200 << 30}",
                 program("memlane-dataplane"), "--store", appliance.store_path,
                 "--cores", appliance.link.cores, "--interface", "wire")
    data.wait_for_log("serving")
    assert appliance.tcp.command("cache_memlimit 24") == b"OK"
    appliance.control.wait_for_log("resized the store")
    appliance.tcp.set_many((number, bytes(1000)) for number in range(15000))
    appliance.await_fast_path("14999", bytes(1000))
    assert "letting go" in data.log
