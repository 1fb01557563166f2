# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""An lcore is stopped inside a value, which is then replaced (invariant 1).

An lcore spends little of its time there, so the faults of the chaos suite seldom find it.
"""

import os
import random
import socket
import time

import pytest

from harness import require
from harness.appliance import status_of
from harness.namespaces import LIBC

SO_RCVBUFFORCE = 33
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_ANY_KIND = 0x40000000  # __WALL
REQUEST_COUNT = 4
LOOKUP_BATCH = 32
KEY_COUNT = LOOKUP_BATCH + 1
VALUE_BYTES = 7_000
ATTEMPT_LIMIT_S = 60


class Lcore:
    """Stops the lcore's thread alone. A signal would stop the grace thread too, and hide a fault
    in its wait."""

    def __init__(self, pid):
        self.thread, = (int(thread) for thread in os.listdir(f"/proc/{pid}/task")
                        if "worker" in status_of(pid, thread)["Name"])

    def _trace(self, request):
        return LIBC.ptrace(request, self.thread, None, None) == 0

    def stop(self):
        require(self._trace(PTRACE_SEIZE), "leave to trace a child process")
        assert self._trace(PTRACE_INTERRUPT)
        os.waitpid(self.thread, WAIT_FOR_ANY_KIND)

    def resume(self):
        self._trace(PTRACE_DETACH)


@pytest.fixture
def lcore(appliance):
    """Starts both planes, and keeps this thread off the lcore's CPU so that both can run."""
    appliance.start_control("-m", 8)
    appliance.start_data("--udp-reply-limit", "256k")
    appliance.await_fast_path("k", None)
    lcore = Lcore(appliance.data.pid)
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus - os.sched_getaffinity(lcore.thread) or cpus)
    yield lcore
    os.sched_setaffinity(0, cpus)
    lcore.resume()


def stop_inside_a_reply(appliance, lcore, keys):
    """Returns the id of the request whose reply the stopped lcore is in the middle of.

    It counts a batch's hits just before it copies their values, so it is copying while a request's
    first batch is counted and its last key is not.
    """
    chance = random.Random(1)
    deadline = time.monotonic() + ATTEMPT_LIMIT_S
    while time.monotonic() < deadline:
        before = appliance.tcp.stats()["dataplane_get_hits"]
        ids = [appliance.udp.send(f"get {' '.join(keys)}\r\n") for _ in range(REQUEST_COUNT)]
        appliance.udp.socket.recv(1, socket.MSG_PEEK)
        moment = time.perf_counter() + chance.uniform(0, 0.001)
        while time.perf_counter() < moment:
            continue
        lcore.stop()
        finished, copied = divmod(appliance.tcp.stats()["dataplane_get_hits"] - before, len(keys))
        if copied > 0:
            return ids[finished]
        lcore.resume()
        appliance.udp.receive(ids[-1])
    pytest.fail("the lcore was never stopped inside a reply")


@pytest.mark.parametrize("restarts", [False, True], ids=["simply", "across an adoption"])
def test_it_finishes_the_value_whole(appliance, lcore, restarts):
    appliance.udp.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 16 << 20)
    chance = random.Random(1)
    values = {f"k{number}": chance.randbytes(VALUE_BYTES // 2).hex().encode()
              for number in range(KEY_COUNT)}
    appliance.tcp.set_many(values.items())
    request_id = stop_inside_a_reply(appliance, lcore, list(values))

    appliance.tcp.set_many((key, "new") for key in values)
    if restarts:
        appliance.control.kill()
        appliance.start_control("-m", 8)
    appliance.tcp.set_many((f"x{number}", b"!" * VALUE_BYTES)
                           for number in range((16 << 20) // VALUE_BYTES))
    lcore.resume()

    *lines, end, _ = b"".join(appliance.udp.receive(request_id)).split(b"\r\n")
    assert end == b"END" and lines
    torn = [header for header, value in zip(lines[::2], lines[1::2])
            if value not in (values.get(header.split()[1].decode()), b"new")]
    assert not torn
