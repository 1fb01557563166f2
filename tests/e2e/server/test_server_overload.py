# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""No client can grow the server's memory, make it spin or starve another."""

import contextlib
import os
import random
import resource
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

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


def hold_replies(server, count, request):
    clients = [connect_with_small_window(server) for _ in range(count)]
    for client in clients:
        client.send(request)
        client.socket.recv(1, socket.MSG_PEEK)
    return clients


@pytest.mark.parametrize("kind", ["start_memlane", "start_memcached"])
def test_200_new_connections_all_get_a_large_value(request, kind):
    server = request.getfixturevalue(kind)("-m", 64)
    server.connect().set("large", LARGE)
    for client in reversed(hold_replies(server, 200, "get large\r\n")):
        with client:
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
            assert client.read_line() == b"VALUE large 0 1000000"
            assert client.read_block(len(LARGE)) == LARGE and client.read_line() == b"END"


@pytest.mark.parametrize("request_bytes", [
    b"get large\r\n", b"gat 0 large\r\n", b"mg large v\r\n", b"lease-get large\r\n",
    b"\x80\0\0\5\0\0\0\0\0\0\0\5" + bytes(12) + b"large"])
def test_slow_readers_of_a_value_that_stays_hold_no_memory(tight, request_bytes):
    # More than the kernel's own send buffer takes.
    tight.connect().set("large", LARGE * 8)
    before_bytes = heap_bytes(tight.pid)
    with contextlib.ExitStack() as readers:
        for client in hold_replies(tight, 20, request_bytes):
            readers.enter_context(client)
        assert tight.stats()["buffer_bytes"] == 0
        assert heap_bytes(tight.pid) - before_bytes < SLACK_BYTES
        assert_large_values_pass(tight)


@pytest.mark.parametrize("way", ["overwritten", "deleted", "flushed", "evicted"])
def test_a_slow_reader_gets_the_value_that_it_asked_for(start_memlane, way):
    server = start_memlane("-m", 32, "-I", "8m", "--stale-seconds", 0)
    writer, data = server.connect(), random.Random(1).randbytes(8000000)
    writer.set("large", data)
    readers = hold_replies(server, 10, "get large\r\n")
    for number, reader in enumerate(readers):
        assert reader.read_line() == b"VALUE large 0 8000000"
        assert reader.read(number * 1000) == data[:number * 1000]
    if way == "overwritten":
        writer.set("large", LARGE)
    elif way != "evicted":
        writer.command("delete large" if way == "deleted" else "flush_all")
    # The memory is used again, by other sizes too, while they wait.
    for number in range(300):
        assert writer.set(number, LARGE[:400000 if number < 150 else 3000]) == b"STORED"
        writer.get_many([number] * 3)
    wait_until(lambda: writer.set_many((os.urandom(8).hex(), LARGE) for _ in range(30))
               or server.stats()["buffer_bytes"] == len(data), "one copy for all")
    for number, reader in enumerate(readers):
        with reader:
            reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
            assert reader.read_block(len(data) - number * 1000) == data[number * 1000:]
    wait_until(lambda: server.stats()["buffer_bytes"] == 0, "the copy to be freed")


def test_only_readers_that_have_stopped_lose_their_memory(tight):
    writer, data = tight.connect(), LARGE * 8
    with contextlib.ExitStack() as cleanups:
        readers = []
        for _ in range(3):
            assert writer.set("large", data) == b"STORED"
            readers += map(cleanups.enter_context, hold_replies(tight, 1, "get large\r\n"))
        assert writer.set("large", LARGE) == b"STORED"
        assert tight.stats()["buffer_kicks"] == 0
        slow, received = readers[0], []
        assert slow.read_line() == b"VALUE large 0 8000000"

        def is_kicked():
            received.append(slow.read(4096))
            return tight.stats()["buffer_kicks"] > 0
        wait_until(is_kicked, "a reader that has stopped to be closed")
        assert_large_values_pass(tight)
        assert tight.stats()["buffer_bytes"] <= LIMIT_MIB * MIB
        assert_idle(tight)
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        start = b"".join(received)
        assert start + slow.read_block(len(data) - len(start)) == data
    wait_until(lambda: tight.stats()["buffer_bytes"] == 0, "the memory to be given back")


@pytest.mark.parametrize("kind", ["start_memlane", "start_memcached"])
@pytest.mark.parametrize("flags, count, size, pieces, pause_s", [
    (("-m", 256), 70, 1000000, 1, 1.5), (("-m", 512, "-I", "2m"), 150, 1500000, 10, 0.1)],
    ids=["pausing", "steady"])
def test_overlapping_large_sets_are_all_stored(request, kind, flags, count, size, pieces, pause_s):
    server = request.getfixturevalue(kind)(*flags)
    data = memoryview((LARGE * 2)[:size])

    def upload(number):
        with Client(server.address) as client:
            client.send(f"set {number} 0 0 {size}\r\n")
            for piece in range(pieces):
                client.socket.sendall(data[piece * size // pieces:(piece + 1) * size // pieces])
                time.sleep(pause_s)
            return client.command("")
    with ThreadPoolExecutor(count) as pool:
        assert list(pool.map(upload, range(count))) == [b"STORED"] * count
    assert server.connect().get(count - 1) == data


def test_writers_that_the_kernel_cannot_buffer_take_turns(tight):
    data = LARGE * 7

    def upload(number):
        with Client(tight.address) as client:
            return client.set(number % 2, data)
    before_bytes = heap_bytes(tight.pid)
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(upload, range(40))) == [b"STORED"] * 40
    assert tight.stats()["buffer_waits"] > 0
    assert heap_bytes(tight.pid) - before_bytes < LIMIT_MIB * MIB + SLACK_BYTES


def test_stalled_uploads_are_refused_in_step_and_block_nobody(tight):
    first = tight.connect()
    first.set("hog0", "old")
    before_bytes = heap_bytes(tight.pid)
    for number in range(100):
        hog = tight.connect() if number else first
        hog.send(b"set hog%d 0 0 1000000\r\n" % number + LARGE[:900000])
    assert_large_values_pass(tight)
    assert list(tight.connect().get_many(["mine", *(f"{n:030}" for n in range(3000))])) == [b"mine"]
    assert heap_bytes(tight.pid) - before_bytes < LIMIT_MIB * MIB + SLACK_BYTES
    assert first.read_line().startswith(b"SERVER_ERROR out of memory")
    first.send(LARGE[900000:] + b"\r\n")
    assert first.get("hog0") is None, "a set that failed must not leave the old value"
    assert tight.stats()["buffer_refusals"] > 0


def test_a_waiting_set_that_its_client_gives_up_is_not_stored_later(start_memlane):
    server = start_memlane("-m", 20, "-I", "8m", "--buffer-limit", 16, "--stale-seconds", 0)
    writer = server.connect()
    with contextlib.ExitStack() as readers:
        # Their copies come to more than the store.
        for _ in range(3):
            assert writer.set("large", LARGE * 8) == b"STORED"
            readers.enter_context(*hold_replies(server, 1, "get large\r\n"))
            writer.delete("large")
        writer.set("late", "old")
        with server.connect() as impatient:
            impatient.send(b"set late 0 0 300000\r\n%b\r\n" % LARGE[:300000])
        wait_until(lambda: server.stats()["buffer_refusals"] == 1, "the refusal")
    wait_until(lambda: server.stats()["buffer_bytes"] == 0, "the readers to go")
    assert writer.get("late") is None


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
