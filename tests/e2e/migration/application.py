# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""An application on two hosts, with a stock client, which knows what each key should hold."""

import random
import threading

from pymemcache.client.base import Client

from harness import wait_until
from harness.waiting import PATIENCE_S

WRITERS = 2


def swap(client, key, expected, fresh):
    """It fails if the host changes clusters between the two requests."""
    found, cas = client.gets(key)
    return found == expected and client.cas(key, fresh, cas)


class Application:
    """Each busy key has one writer, which uses either host. Readers check every value they get."""

    def __init__(self, routers, idle_count=300, busy_count=120):
        self._routers = routers
        self._idle = [f"idle:{number}" for number in range(idle_count)]
        self._busy = [f"busy:{number}" for number in range(busy_count)]
        # Each entry is a new tuple after each write, and is None while one is under way.
        self.truth = {key: (b"0",) for key in self._idle + self._busy}
        self.wrong, self.misses, self.hits = [], [], 0
        self._rounds = [0] * (WRITERS + len(routers))
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._work, args=[number])
                         for number in range(len(self._rounds))]

    def _connect(self):
        return [Client(router.address, default_noreply=False, no_delay=True, timeout=PATIENCE_S)
                for router in self._routers]

    def __enter__(self):
        assert self._connect()[0].set_many({key: b"0" for key in self.truth}) == []
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def go_on(self, rounds=40):
        """Waits until every thread has made that many more requests."""
        goals = [done + rounds for done in self._rounds]

        def reached():
            assert all(thread.is_alive() for thread in self._threads), self.wrong
            return all(done >= goal for done, goal in zip(self._rounds, goals))
        wait_until(reached, "the application's requests")

    def overwrite(self, idle_key):
        """No writer comes after this one, so a stale value of the key stays."""
        self.truth[idle_key] = None
        assert self._connect()[0].set(idle_key, b"1")
        self.truth[idle_key] = (b"1",)

    def expected(self):
        return {key.encode(): value for key, (value,) in self.truth.items() if value is not None}

    def _work(self, number):
        generator, clients = random.Random(number), self._connect()
        try:
            while not self._stop.is_set():
                if number < WRITERS:
                    self._write(generator.choice(clients),
                                generator.choice(self._busy[number::WRITERS]), generator)
                else:
                    self._read(clients[number - WRITERS], generator)
                self._rounds[number] += 1
        except Exception as error:
            self.wrong.append(error)

    def _write(self, client, key, generator):
        (value,), self.truth[key] = self.truth[key], None
        fresh = b"%d" % generator.randrange(1, 10**9)
        verb = generator.choice(["set", "add"] if value is None else
                                ["set", "delete", "incr", "cas", "lock", "touch"])
        if verb in ("set", "add"):
            is_right, value = getattr(client, verb)(key, fresh, expire=3600), fresh
        elif verb == "delete":
            is_right, value = client.delete(key), None
        elif verb == "incr":
            value = b"%d" % (int(value) + 1)
            is_right = client.incr(key, 1) == int(value)
        elif verb == "cas":
            is_right, value = any(swap(client, key, value, fresh) for _ in range(2)), fresh
        elif verb == "lock":
            is_right = not client.add(key, fresh)
        else:
            is_right = client.touch(key, 1800)
        if not is_right:
            self.wrong.append((verb, key))
        self.truth[key] = (value,)

    def _read(self, client, generator):
        keys = generator.sample(self._busy, 6) + generator.sample(self._idle, 2)
        before = [self.truth[key] for key in keys]
        found = client.get_many(keys)
        for key, known in zip(keys, before):
            if known is None or known is not self.truth[key]:
                continue
            if found.get(key) == known[0]:
                self.hits += key in found
            else:
                (self.wrong if key in found else self.misses).append((key, found.get(key), known))
