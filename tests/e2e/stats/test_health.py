# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""/health, the HTTP server behind it, and what an outage of the write path does."""

import contextlib
import socket
from pathlib import Path

import pytest
from harness import free_port, program, run, wait_until
from watched import PORT_NAME, fetch

pytestmark = pytest.mark.sanitized

HEALTHY = (200, "healthy\n")
SCRAPER_LIMIT = 16


def await_fault(watched, text):
    wait_until(lambda: watched.health()[0] == 503 and text in watched.health()[1], text)


def test_a_control_plane_alone_is_healthy_and_the_probe_leaves_nothing(watched):
    server = watched.start()
    assert watched.health() == HEALTHY
    stats = server.stats()
    assert (stats["total_items"], stats["curr_items"], stats["cmd_set"]) == (1, 0, 0)


def test_the_probe_keeps_the_rules_of_a_strict_plan(watched, tmp_path):
    (tmp_path / "ini").write_text("[pool a]\nprefix = a:\nshare = 1m\nrequire-ttl = yes\n"
                                  "max-ttl = 1\nmax-value = 1\n")
    watched.start("--config", tmp_path / "ini", "--strict-pools")
    assert watched.health() == HEALTHY


def test_a_cache_that_refuses_writes_is_unhealthy(watched):
    client = watched.start("-m", 2, "-M").connect()
    client.send("".join(f"set {number} 0 0 1 noreply\r\nx\r\n" for number in range(40000)))
    assert b"out of memory" in client.command("set more 0 0 1", "x")
    assert watched.health() == (503, "a write failed: out of memory\n")
    client.command("flush_all")
    wait_until(lambda: watched.health() == HEALTHY)


@pytest.mark.parametrize("fault, text", [
    ("link", f"the link of {PORT_NAME} is down"),
    ("exception", f"the exception port of {PORT_NAME} is down"),
    ("queue", f"queue 1 of {PORT_NAME} has not been polled"),
    ("get", f"queue 2 of {PORT_NAME} answers no get"),
])
def test_each_fault_is_named_until_it_ends(watched, fault, text):
    watched.start()
    watched.attach()
    assert watched.health() == HEALTHY
    watched.fault(fault).touch()
    await_fault(watched, text)
    assert watched.metrics()["memlane_healthy"] == 0
    watched.fault(fault).unlink()
    wait_until(lambda: watched.health() == HEALTHY)
    watched.detach()


def test_a_data_plane_is_missed_if_it_was_seen_or_is_configured(watched, tmp_path):
    server = watched.start()
    watched.attach()
    watched.detach()
    assert watched.health() == (503, "the data plane is not running\n")
    assert server.stats("queues")["1:polled"] == 0
    server.stop()
    server = watched.start()
    assert watched.health() == HEALTHY and server.stats("queues") == {}
    server.stop()
    (tmp_path / "ini").write_text("[dataplane]\ncores = 1\n")
    watched.start("--config", tmp_path / "ini")
    assert watched.health() == (503, "the data plane is not running\n")


@pytest.mark.parametrize("cut", [lambda watched: watched.fault("link").touch(),
                                 lambda watched: watched.detach()], ids=["link", "death"])
def test_a_long_outage_of_the_write_path_empties_the_cache_once(watched, cut):
    server = watched.start("--cold-after", 2)
    watched.attach()
    client = server.connect()
    client.set("before", "x")
    assert client.get("before") == b"x"
    cut(watched)
    server.wait_for_log("the cache has been emptied")
    client.set("during", "x")
    assert list(client.get_many(["before", "during"])) == [b"during"]
    assert server.log.count("emptied") == 1
    watched.detach()


def test_only_loopback_is_served_and_only_two_pages(watched):
    watched.start()
    with pytest.raises(ConnectionRefusedError):
        fetch(watched.metrics_port, "/health", host="127.0.0.2")
    assert fetch(watched.metrics_port, "/")[0] == 404
    assert fetch(watched.metrics_port, "/metrics", "POST")[0] == 501
    assert fetch(watched.metrics_port, "/health?from=balancer", "HEAD") == (200, "")


def test_silent_and_garbled_clients_hold_nobody_up(watched):
    server = watched.start()
    with contextlib.ExitStack() as sockets:
        for request in (b"", b"GET /met", b"\0\xff\r\n\r\n", b"GET /" + b"x" * 20000):
            peer = socket.create_connection(("127.0.0.1", watched.metrics_port))
            sockets.enter_context(peer).sendall(request)
        assert watched.health() == HEALTHY
        assert server.stop() == 0


def test_idle_scrapers_take_few_descriptors_and_keep_no_check_out(watched):
    server = watched.start()
    descriptors = Path(f"/proc/{server.pid}/fd")
    before = len(list(descriptors.iterdir()))
    with contextlib.ExitStack() as sockets:
        for _ in range(3 * SCRAPER_LIMIT):
            sockets.enter_context(socket.create_connection(("127.0.0.1", watched.metrics_port)))
        assert watched.health() == HEALTHY
        assert len(list(descriptors.iterdir())) - before <= SCRAPER_LIMIT + 1


def test_a_port_in_use_stops_the_start_before_the_store_is_made(watched, tmp_path):
    watched.start()
    result = run(program("memlane-control"), "-p", free_port(), "--store", tmp_path / "store",
                 "--metrics", f"127.0.0.1:{watched.metrics_port}", status=1)
    assert "give --metrics another port" in result.stderr
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize("text, status", [
    ("[::1]:80", 0), ("0.0.0.0:80", 0), ("0", 2), ("65536", 2), ("127.0.0.1", 2), ("::1", 2),
    ("80x", 2), ("host:80", 2), (":80", 2)])
def test_the_address_is_checked(text, status):
    run(program("memlane-control"), "--check-config", "--metrics", text, status=status)
