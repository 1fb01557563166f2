# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A flood as fast as the emulated NIC takes it. A faster one would be lost in front of the NIC
whenever QEMU waits for a CPU, and TCP with it, whatever the guest did."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from e2e.guest.machine import PATIENCE_S

SENDER_COUNT = 16
WAITING_FRAMES = 2048


def _flood(clients, nic, request, done):
    senders = [clients.connect_udp(nic.address) for _ in range(SENDER_COUNT)]
    sent = clients.frames_sent(nic.name)
    deadline = time.monotonic() + 2 * PATIENCE_S
    while not done.wait(0.002):
        assert time.monotonic() < deadline, "the flood ended before the test did"
        # A TAP counts a frame as sent when QEMU takes it.
        room = WAITING_FRAMES - (sent - clients.frames_sent(nic.name))
        for sender in senders * (room // SENDER_COUNT):
            sender.send(request)
            sent += 1


@contextlib.contextmanager
def flooding(clients, nic, request):
    clients.ip(f"link set {nic.name} txqueuelen {4 * WAITING_FRAMES}")
    done = threading.Event()
    with ThreadPoolExecutor() as pool:
        flood = pool.submit(_flood, clients, nic, request, done)
        try:
            yield
        finally:
            done.set()
        flood.result()
