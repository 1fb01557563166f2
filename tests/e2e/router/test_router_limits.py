# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Slow, greedy and broken clients meet the same limits at a router as at a server."""

import contextlib
import socket
import struct
import sys

import pytest
from harness import ROOT, Server, free_port, program, wait_until

sys.path.append(str(ROOT / "tests/e2e/server"))
import test_server_overload as overload  # noqa: E402
import test_server_streams as streams  # noqa: E402
from control_program import MIB, heap_bytes  # noqa: E402

LARGE = overload.LARGE
# A server that a test has frozen, or a busy host, must not pass for one that is down.
PATIENT = ["--client", "timeout-ms=20000", "--client", "tcp-timeout-ms=20000"]


@pytest.fixture
def backend(spawn):
    port = free_port()
    server = spawn(program("memlane-control"), "-U", port, "-m", 128, "-I", "40m", kind=Server,
                   port=port)
    server.wait_until_serving()
    return server


@pytest.fixture
def start_memlane(start_router, backend):
    """The server's own tests, below, get a router where they ask for a server."""
    def start(*flags, udp=False, **options):
        return start_router("--servers", backend.endpoint, *PATIENT, *flags,
                            **options)
    return start


tight = overload.tight
globals().update({test.__name__: test for test in [
    overload.test_writers_that_the_kernel_cannot_buffer_take_turns,
    overload.test_stalled_uploads_are_refused_in_step_and_block_nobody,
    overload.test_an_announced_length_costs_nothing_until_it_arrives,
    overload.test_a_line_without_end_is_cut_short,
    overload.test_connections_past_the_limit_are_told_so,
    overload.test_running_out_of_descriptors_does_not_spin,
    overload.test_idle_connections_are_small,
    overload.test_only_silent_connections_time_out,
    streams.test_a_pipeline_cut_at_random_is_answered_in_full,
    streams.test_a_get_of_30000_of_the_longest_keys,
    streams.test_a_value_of_tens_of_megabytes,
    streams.test_quit_comes_after_the_replies_before_it,
    streams.test_many_clients_on_many_threads_each_get_their_own_replies,
]})


def test_a_value_larger_than_the_routers_limit_can_be_read(server, backend):
    assert backend.connect().set("large", LARGE * 12) == b"STORED"
    assert server.connect().get("large") == LARGE * 12


def test_readers_that_have_stopped_are_counted_and_closed(tight):
    # More than the kernel's own send buffer takes.
    tight.connect().set("large", LARGE * 8)
    before_bytes = heap_bytes(tight.pid)
    with contextlib.ExitStack() as readers:
        for client in overload.hold_replies(tight, 4, "get large\r\n" * 200):
            readers.enter_context(client)
        wait_until(lambda: tight.stats()["buffer_kicks"] > 0, "a reader to be closed")
        # They have asked for 6 GB.
        assert heap_bytes(tight.pid) - before_bytes < 4 * 2 * 8 * MIB + overload.SLACK_BYTES
        overload.assert_large_values_pass(tight)
    wait_until(lambda: tight.stats()["buffer_bytes"] == 0, "the memory to be given back")


@pytest.mark.sanitized
@pytest.mark.parametrize("resets", [False, True])
def test_writes_outlive_the_client_that_sent_them(start_memlane, backend, resets):
    router, direct = start_memlane("-R", 1), backend.connect()
    direct.set("count", 0)
    with backend.frozen(), router.connect() as client:
        client.send("incr count 1\r\nincr count 1 noreply\r\n" * 10)
        wait_until(lambda: router.stats()["writes_pending"] > 0, "the first write")
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
    wait_until(lambda: direct.get("count") == b"20", "every write")
    wait_until(lambda: router.stats()["curr_connections"] == 1, "the connection to end")


def test_waiting_for_a_server_is_neither_idle_nor_busy(start_memlane, backend):
    router = start_memlane("--idle-timeout", 1)
    client, silent = router.connect(), router.connect()
    with backend.frozen():
        client.send("set key 0 0 1\r\nx\r\n")
        wait_until(lambda: router.stats()["writes_pending"] == 1, "the write")
        client.send("get key\r\n")
        overload.assert_idle(router)
        assert silent.read() == b""
    assert client.read_line() == b"STORED" and client.read_line() == b"VALUE key 0 1"


def test_a_slow_reader_does_not_hold_up_a_reload(start_memlane):
    """Short turns leave a batch under way as the socket fills, so its replies join the queue."""
    server, data = start_memlane("-R", 2), LARGE[:10000]
    server.connect().set("large", data)
    with overload.hold_replies(server, 1, "get large\r\n" * 1000)[0] as slow:
        wait_until(lambda: server.stats()["buffer_bytes"] > 2 * len(data), "replies to queue")
        server.reload()
        slow.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MIB)
        reply = b"VALUE large 0 10000\r\n%b\r\nEND\r\n" % data
        assert all(slow.read(len(reply)) == reply for _ in range(1000))
