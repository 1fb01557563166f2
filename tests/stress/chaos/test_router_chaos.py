# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Servers and routers are killed, stopped and restarted at random, and no router returns a value
after it has acknowledged a later delete or set of that key.

MEMLANE_ROUTER_CHAOS_STEPS and MEMLANE_ROUTER_CHAOS_SEED make a longer or another run.
"""

import collections
import concurrent.futures
import contextlib
import itertools
import os
import random
import signal
import threading
import time

import pytest

from e2e.router.fleet import ONE_POOL, WITH_GUTTER, await_servers, outcome_of_get
from harness import Client

STEPS = int(os.environ.get("MEMLANE_ROUTER_CHAOS_STEPS", 30))
SEED = int(os.environ.get("MEMLANE_ROUTER_CHAOS_SEED", 1))
KEYS_EACH = 30
REPLICAS = "[pool main]\nreplica = {0} {1}\nreplica = {2}\n"
# Shorter than most of the stops, so that a stopped server counts as down.
HASTY = dict(timeout_ms=250, tcp_timeout_ms=60, udp_timeout_ms=15, rejoin_delay_ms=10)


class Load:
    """The clients of one router. A key has one writer, and its values are rising numbers."""

    def __init__(self, router, is_over):
        self.address, self.is_over = router.address, is_over
        self.keys = [[b"%d:%d:%d" % (router.port, writer, number) for number in range(KEYS_EACH)]
                     for writer in range(2)]
        self.least_values = dict.fromkeys(sum(self.keys, []), 0)
        self.numbers = itertools.count(1)
        self.tallies = collections.Counter()

    def repeat(self, action, keys, seed):
        choose = random.Random(seed)
        while not self.is_over.wait(0.005):
            with contextlib.suppress(ConnectionError), Client(self.address) as client:
                while not self.is_over.wait(0.001):
                    action(client, choose.choice(keys), choose)

    def write(self, client, key, choose):
        number = next(self.numbers)
        reply = client.set(key, number) if choose.random() < 0.6 else client.delete(key)
        if reply in (b"STORED", b"DELETED", b"NOT_FOUND"):
            self.least_values[key] = number
        else:
            assert reply.startswith(b"SERVER_ERROR "), reply
        self.tallies[reply.split()[0].decode()] += 1

    def read(self, client, key, _=None):
        least = self.least_values[key]
        outcome = outcome_of_get(client, key)
        is_hit = outcome not in (None, b"SERVER_ERROR")
        assert not is_hit or int(outcome) >= least, f"{key} has a value from before {least}"
        self.tallies["hits" if is_hit else "failed gets" if outcome else "misses"] += 1

    def start(self, threads):
        jobs = [(self.write, keys) for keys in self.keys]
        jobs += 3 * [(self.read, list(self.least_values))]
        return [threads.submit(self.repeat, *job, f"{SEED} {number}")
                for number, job in enumerate(jobs)]


class Faults:
    """At most two processes are dead or stopped at a time."""

    def __init__(self, fleet, routers):
        self.fleet, self.processes = fleet, [*routers, *fleet.servers]
        self.choose = random.Random(SEED)
        self.harmed = []
        self.tallies = collections.Counter()

    def harm(self):
        number = self.choose.choice([number for number in range(len(self.processes))
                                     if number not in self.harmed])
        self.harmed.append(number)
        kills = self.choose.random() < 0.6
        self.tallies["kills" if kills else "stops"] += 1
        print(time.monotonic(), "kill" if kills else "stop", self.processes[number].port)
        if kills:
            self.processes[number].kill()
        else:
            self.processes[number].send_signal(signal.SIGSTOP)

    def heal(self):
        number = self.harmed.pop(self.choose.randrange(len(self.harmed)))
        print(time.monotonic(), "heal", self.processes[number].port)
        if self.processes[number].running:
            self.processes[number].send_signal(signal.SIGCONT)
        else:
            self.processes[number] = self.fleet.restart(self.processes[number])

    def step(self):
        (self.harm if self.choose.random() >= len(self.harmed) / 2 else self.heal)()
        time.sleep(self.choose.uniform(0.01, 0.2))


@pytest.mark.parametrize("server_count, layout", [
    pytest.param(3, ONE_POOL, id="one pool"),
    pytest.param(4, WITH_GUTTER, id="gutter", marks=pytest.mark.sanitized),
    pytest.param(3, REPLICAS, id="replicas")])
def test_no_router_returns_a_value_that_it_has_removed(fleet, record_property, server_count,
                                                       layout):
    fleet.start(server_count * ["memlane"], layout)
    routers = [fleet.router("-t", 2, **HASTY) for _ in range(2)]
    faults, is_over = Faults(fleet, routers), threading.Event()
    loads = [Load(router, is_over) for router in routers]
    with concurrent.futures.ThreadPoolExecutor(10) as threads:
        clients = [client for load in loads for client in load.start(threads)]
        try:
            for _ in range(STEPS):
                if any(client.done() for client in clients):
                    break
                faults.step()
        finally:
            is_over.set()
            while faults.harmed:
                faults.heal()
    for client in clients:
        client.result()

    for load, router in zip(loads, faults.processes):
        await_servers(router)
        client = router.connect()
        for key in load.least_values:
            load.read(client, key)
    tallies = sum((load.tallies for load in loads), faults.tallies)
    assert all(tallies[name] > 0 for name in ("hits", "misses", "DELETED", "kills", "stops"))
    record_property("tallies", {f"router {name}": count for name, count in tallies.items()})
