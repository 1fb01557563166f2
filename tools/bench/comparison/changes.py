# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What a client notices of a restart and of a resize, in a cache that is full of small items."""

import os
import select
import signal
import socket
import time

from .rig import BASELINE, Failure, Rig, Server, free_port
from .table import Table
from .waits import SMALL_VALUE, Connection, fill

RESTART_TARGET_MS = 1000
SETS_BETWEEN_STATS = 20
SET_PAUSE_S = 0.0005


def start(rig: Rig, name: str, megabytes: int, port: int) -> Server:
    """Returns as soon as the server listens, which is before it has opened its store."""
    def listens(_: bytes) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = (rig.plan.programs_of(name) / "memlane-control", "-p", port, "-t", 1, "-m", megabytes,
               "--store", rig.directory / "store")
    return Server(rig.start(command, listens, name), f"127.0.0.1:{port}", ())


def write_while(client: Connection, stat: bytes) -> tuple[float, float]:
    """Sets new keys until the stat is 0. Returns the seconds that took, and the longest wait."""
    began = time.perf_counter()
    longest_ms = 0.0
    while client.stat(stat):
        for _ in range(SETS_BETWEEN_STATS):
            longest_ms = max(longest_ms, client.time_set_ms(SMALL_VALUE, must_store=True))
            time.sleep(SET_PAUSE_S)
    return time.perf_counter() - began, longest_ms


def stop_and_wait(server: Server) -> None:
    descriptor = os.pidfd_open(server.pid)
    signal.pidfd_send_signal(descriptor, signal.SIGTERM)
    select.select([descriptor], [], [])
    os.close(descriptor)


def time_restart(rig: Rig, name: str, megabytes: int) -> tuple[int, float, float, float]:
    """The items, the outage in ms, and what write_while() gives for the rebuild."""
    port = free_port()
    server = start(rig, name, megabytes, port)
    client = Connection(rig, server)
    fill(client)
    client.ask(b"set old 0 0 1\r\nx\r\n")
    item_count = client.stat(b"curr_items")
    began = time.perf_counter()
    stop_and_wait(server)
    client = Connection(rig, start(rig, name, megabytes, port))
    if [client.ask(b"mg old\r\n"), client.ask(b"md old\r\n")] != [b"HD\r\n"] * 2:
        raise Failure("the restart lost a key")
    client.time_set_ms(SMALL_VALUE, must_store=True)
    return item_count, 1000 * (time.perf_counter() - began), *write_while(client, b"rebuilding")


def restart(rig: Rig) -> Table:
    """the outage of a restart, at --megabytes and ten times that"""
    table = Table("-m", "Items", "Outage in ms", "Rebuild behind it in s", "Longest wait in ms")
    if rig.plan.baseline:
        table.baseline = Table("-m", "Outage in ms", "Baseline")
    for megabytes in rig.plan.megabytes, 10 * rig.plan.megabytes:
        with Rig(rig.plan) as own:
            item_count, outage_ms, rebuild_s, wait_ms = time_restart(own, "memlane", megabytes)
        table.add(str(megabytes), f"{item_count:,}", f"{outage_ms:.0f}", f"{rebuild_s:.1f}",
                  f"{wait_ms:.1f}", target=f"{RESTART_TARGET_MS} at most",
                  met=outage_ms <= RESTART_TARGET_MS)
        if table.baseline:
            with Rig(rig.plan) as own:
                table.baseline.add(str(megabytes), f"{outage_ms:.0f}",
                                   f"{time_restart(own, BASELINE, megabytes)[1]:.0f}")
    return table


def resize(rig: Rig) -> Table:
    """shrinking a full cache to half and growing it again, at --megabytes and ten times that"""
    table = Table("From MB", "To MB", "Seconds", "Longest wait in ms", "Items before", "After")
    for megabytes in rig.plan.megabytes, 10 * rig.plan.megabytes:
        with Rig(rig.plan) as own:
            client = Connection(own, start(own, "memlane", megabytes, free_port()))
            fill(client)
            for old, new in (megabytes, megabytes // 2), (megabytes // 2, megabytes):
                item_count = client.stat(b"curr_items")
                if (reply := client.ask(b"cache_memlimit %d\r\n" % new)) != b"OK\r\n":
                    raise Failure(f"cache_memlimit was answered with {reply!r}")
                seconds, wait_ms = write_while(client, b"resizing")
                if client.stat(b"limit_maxbytes") != new << 20:
                    raise Failure(f"the store did not reach {new} MB")
                table.add(str(old), str(new), f"{seconds:.1f}", f"{wait_ms:.1f}",
                          f"{item_count:,}", f"{client.stat(b'curr_items'):,}")
    return table
