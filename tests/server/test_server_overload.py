# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""No client can grow the server's memory, make it spin or starve another."""

import contextlib
import os
import resource
import socket
import threading
import time

import pytest
from control_program import MIB, cpu_seconds, heap_bytes
from harness import Client, wait_until

LARGE = os.urandom(1000000)
LIMIT_MIB = 16
# Workers' own buffers, and the heap's slack.
SLACK_BYTES = 24 * MIB


@pytest.fixture
def tight(start_memlane):
    return start_memlane("-t", 2, "-I", "8m", "--buffer-limit", LIMIT_MIB)


def assert_large_values_pass(server):
    client = server.connect()
    for _ in range(3):
        assert client.set("mine", LARGE) == b"STORED"
        assert client.get("mine") == LARGE


def connect_with_small_window(server):
    peer = socket.socket()
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    peer.connect(server.address)
    return Client(peer)


def assert_idle(server):
    before_s = cpu_seconds(server.pid)
    time.sleep(1)
    assert cpu_seconds(server.pid) - before_s < 0.15


def test_clients_that_never_read_lose_their_memory_to_one_that_does(tight):
    # More than the kernel's own send buffer takes.
    tight.connect().set("large", LARGE * 8)
    before_bytes = heap_bytes(tight.pid)
    with contextlib.ExitStack() as hogs:
        for _ in range(40):
            hogs.enter_context(connect_with_small_window(tight)).send("get large\r\n" * 100)
        wait_until(lambda: tight.stats()["buffer_kicks"] > 20, "hogs to be closed")
        assert_large_values_pass(tight)
        assert tight.stats()["buffer_bytes"] <= LIMIT_MIB * MIB
        assert heap_bytes(tight.pid) - before_bytes < LIMIT_MIB * MIB + SLACK_BYTES
        assert_idle(tight)
    wait_until(lambda: tight.stats()["buffer_bytes"] == 0, "the memory to be given back")


def test_stalled_uploads_are_refused_in_step_and_block_nobody(tight):
    first = tight.connect()
    first.set("hog0", "old")
    before_bytes = heap_bytes(tight.pid)
    for number in range(100):
        hog = tight.connect() if number else first
        hog.send(b"set hog%d 0 0 1000000\r\n" % number + LARGE[:900000])
    assert_large_values_pass(tight)
    assert heap_bytes(tight.pid) - before_bytes < LIMIT_MIB * MIB + SLACK_BYTES

    assert first.read_line().startswith(b"SERVER_ERROR out of memory")
    first.send(LARGE[900000:] + b"\r\n")
    assert first.get("hog0") is None, "a set that failed must not leave the old value"
    assert tight.stats()["buffer_refusals"] > 70


def test_an_announced_length_costs_nothing_until_it_arrives(tight):
    before_bytes = heap_bytes(tight.pid)
    drippers = [tight.connect() for _ in range(300)]
    for piece in [b"set dripped 0 0 1000000\r\n", *[b"x"] * 5]:
        for dripper in drippers:
            dripper.send(piece)
    wait_until(lambda: tight.stats()["bytes_read"] > 300 * 30, "the drips")
    assert heap_bytes(tight.pid) - before_bytes < 300 * 4096
    drippers[0].send(b"x" * (1000000 - 5) + b"\r\n")
    assert drippers[0].read_line() == b"STORED"
    assert tight.stats()["buffer_refusals"] == 0


@pytest.mark.parametrize("start", [b"get ", b"set ", b"\x01"])
def test_a_line_without_end_is_cut_short(server, client, start):
    before_bytes = heap_bytes(server.pid)
    with contextlib.suppress(ConnectionError):
        client.send(start)
        for _ in range(64):
            client.send(b"x" * MIB)
    assert heap_bytes(server.pid) - before_bytes < SLACK_BYTES
    assert b"ERROR" in client.socket.recv(100)
    assert_large_values_pass(server)


def test_a_pipeline_without_end_takes_turns(start_memlane):
    server = start_memlane("-t", 1, "-R", 10)
    hog, client, done = server.connect(), server.connect(), threading.Event()

    def flood():
        while not done.is_set():
            hog.send(b"incr turns 1 noreply\r\n" * 10000)
    client.set("turns", 0)
    thread = threading.Thread(target=flood)
    thread.start()
    try:
        wait_until(lambda: int(client.get("turns")) > 50000, "the flood")
        # These need ten turns, and the hog may have one between each two of them.
        client.send("get turns\r\n" * 100)
        seen = [int([client.read_line() for _ in range(3)][1]) for _ in range(100)]
    finally:
        done.set()
        thread.join()
    assert seen[-1] - seen[0] <= 2 * 10 * 10
    assert server.stats()["conn_yields"] > 1000


def test_connections_past_the_limit_are_told_so(start_memlane):
    server = start_memlane("-c", 3)
    first = server.connect()
    wait_until(lambda: first.stats()["curr_connections"] == 1, "the start-up probe to close")
    others = [server.connect(), server.connect()]
    assert server.connect().read() == b"ERROR Too many open connections\r\n"
    assert first.stats()["rejected_connections"] == 1
    others[0].close()
    wait_until(lambda: first.stats()["curr_connections"] == 2, "a place")
    assert server.connect().set("key", "value") == b"STORED"


def test_running_out_of_descriptors_does_not_spin(start_memlane):
    server = start_memlane()
    first = server.connect()
    first.stats()
    soft, hard = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (40, hard))
    waiting = [server.connect() for _ in range(40)]
    wait_until(lambda: first.stats()["accepting_conns"] == 0, "descriptors to run out")
    assert_idle(server)
    assert first.stats()["listen_disabled_num"] >= 1
    assert server.log.count("cannot accept connections: Too many open files") in (1, 2)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert waiting[-1].set("key", "value") == b"STORED"


def test_idle_connections_are_small(server):
    server.stats()
    before_bytes = heap_bytes(server.pid)
    for _ in range(800):
        assert server.connect().get("key") is None
    assert heap_bytes(server.pid) - before_bytes < 800 * 2048


def test_only_silent_connections_time_out(start_memlane):
    server = start_memlane("-o", "idle_timeout=2")
    busy, silent = server.connect(), server.connect()
    wait_until(lambda: busy.stats()["idle_kicks"] == 1, "the timeout")
    assert silent.read() == b""
    assert busy.set("key", "value") == b"STORED"


def test_a_low_limit_on_open_files_lowers_the_connection_limit(start_memlane):
    # Without this capability not even root can raise a hard limit.
    powerless = ["setpriv", "--bounding-set=-sys_resource"] if os.geteuid() == 0 else []
    server = start_memlane(wrapper=["prlimit", "--nofile=64", *powerless])
    first = server.connect()
    limit = first.stats()["max_connections"]
    assert f"room for {limit} connections, not 1024" in server.log
    assert [server.connect() for _ in range(limit)][-1].read_line().startswith(b"ERROR Too many")
    assert first.stats()["listen_disabled_num"] == 0
