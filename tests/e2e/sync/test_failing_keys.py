# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A router with a dead server behind it fails some keys. Those wait, and the others go."""

import contextlib
import socketserver
import threading

import pytest

from harness import Client, wait_until

from .rig import UPDATES, USERS

COUNT = 2000
KEYS = [f"user:{number}" for number in range(1, COUNT + 1)]


class Proxy(socketserver.ThreadingTCPServer):
    """Passes writes on to one server, but answers those of the `failing` keys with an error."""

    daemon_threads = True

    def __init__(self, backend):
        super().__init__(("127.0.0.1", 0), self._serve)
        self.backend, self.failing = backend, set()
        self.name = "%s:%d" % self.server_address

    def _serve(self, connection, *_):
        with contextlib.suppress(ConnectionError), Client(self.backend.address) as backend:
            for line in (stream := connection.makefile("rb")):
                verb, key, *words = *line.split(), b""
                request = line + (stream.read(int(words[0]) + 2) if verb == b"ms" else b"")
                if key.decode() in self.failing:
                    connection.sendall(b"SERVER_ERROR backend failure\r\n")
                else:
                    backend.send(request)
                    connection.sendall(backend.read_raw_line())


@pytest.fixture
def proxy(region):
    server = region.add_server()
    with Proxy(region.servers[0]) as made:
        region.cluster_path.write_text(f"[pool p]\nservers = {server}\nrouter = {made.name}\n"
                                       "router-type = memcached-proxy\n")
        threading.Thread(target=made.serve_forever, args=(0.01,)).start()
        yield made
        made.shutdown()


def old_keys(region):
    return {key.decode() for key, value in region.held(KEYS).items() if value == b"old"}


@pytest.mark.parametrize("rule", [USERS, UPDATES], ids=["deletes", "updates"])
@pytest.mark.sanitized
def test_failing_keys_hold_up_no_other_and_are_tried_again(primary, region, proxy, rule):
    region.follow("verify-rate = 0\n" + primary.section + rule)
    before = region.position()["resume"]
    region.plant(*KEYS)
    # More than a batch, so the last can only go if those that still fail make way.
    proxy.failing = set(KEYS[:1100])
    daemon = region.start()
    primary.add_users(COUNT)
    wait_until(lambda: old_keys(region) == proxy.failing, "the other keys to go")
    region.wait_for_metric(f'deferred_changes{{server="{proxy.name}"}}', 1100)
    proxy.failing = set(KEYS[:1050])
    wait_until(lambda: old_keys(region) == proxy.failing, "the keys that work again to go")

    daemon.stop()
    assert region.position()["resume"] == before
    proxy.failing = set()
    region.drain()
    assert old_keys(region) == set() and region.position()["resume"] == primary.end()


@pytest.mark.sanitized
def test_too_many_failing_keys_are_a_reported_loss(primary, region, proxy):
    region.follow("verify-rate = 0\n" + primary.section + USERS)
    region.plant("user:1")
    proxy.failing = set(KEYS)
    primary.add_users(COUNT)
    assert "refuses deletes and its backlog is full" in region.drain(
        "--backlog-limit", "4k", "--on-loss", "stop", status=3)
    region.start("--backlog-limit", "4k")
    wait_until(lambda: old_keys(region) == set(), "the flush")


def test_routers_backlog_goes_to_its_servers_when_it_leaves_the_file(primary, region, proxy):
    region.follow("verify-rate = 0\n" + primary.section + USERS)
    region.plant("user:1")
    proxy.failing.add("user:1")
    daemon = region.start()
    primary.add_users(1)
    region.wait_for_metric(f'deferred_changes{{server="{proxy.name}"}}', 1)
    region.cluster_path.write_text(f"[pool p]\nservers = {region.servers[0].endpoint}\n")
    daemon.reload()
    daemon.wait_for(lambda: not region.survivors("user:1"), "the delete")
