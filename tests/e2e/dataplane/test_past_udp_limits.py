# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What each client that reads over UDP makes of a request that is past a limit."""

import getpass
import json
import socket
from pathlib import Path

import pytest

from harness.libmemlane import Client, Config
from harness import program

PHP_CLIENT = Path(__file__).with_name("pool_client.php")
MANY = [f"many:{number}" for number in range(600)]
VALUES = {"small": "s" * 10, "other": "o" * 2000, "fits": "f" * 122_000, "large": "l" * 300_000,
          "huge": "h" * 1_500_000, "after": "a", **{key: key.ljust(3000, ".") for key in MANY}}


@pytest.fixture(params=["socket", "lcore"])
def serve(request, appliance):
    def start(*udp_flags):
        # Several threads, memlane's or memcached's, can answer out of order, which PHP takes for
        # a loss.
        appliance.start_control("-t", 1, "-I", "2m", *udp_flags)
        if request.param == "lcore":
            appliance.start_data(*udp_flags)
        appliance.tcp.set_many(VALUES.items())
    yield start
    unused_path = "answered_control" if request.param == "lcore" else "answered_dataplane"
    assert appliance.counters()[unused_path] == 0


def php_get(appliance, *keys):
    """The keys that PHP got. Its values must be right, and the rest of its request must work."""
    appliance.tcp.set("doomed", "old")
    link = appliance.link
    outcome = json.loads(link.client.run("php", "-d", "display_errors=0", PHP_CLIENT,
                                         *link.address, *keys).stdout)
    assert outcome["deleted"] and appliance.tcp.get("doomed") is None
    assert outcome["after"] == {"after": "a"}
    assert outcome["values"].items() <= VALUES.items()
    return set(outcome["values"])


def test_php_keeps_its_server_and_its_deletes(appliance, serve):
    serve()
    assert php_get(appliance, "fits") == {"fits"}
    for key in "large", "huge":
        assert php_get(appliance, key) == set()
        assert php_get(appliance, "small", key, "absent", "other") == {"small", "other"}
    assert MANY[0] in php_get(appliance, *MANY)


def test_php_gets_the_keys_within_the_key_limit(appliance, serve):
    serve("--udp-key-limit", 2)
    assert php_get(appliance, "small", "other", MANY[0]) == {"small", "other"}


def test_memcached_gives_php_the_same_within_the_limits(appliance, link, spawn):
    memcached = spawn(*link.server.wrapper, "memcached", "-u", getpass.getuser(), "-I", "2m",
                      "-t", 1, "-l", link.server_ipv4, "-p", link.port, "-U", link.port)
    appliance.reconnect()
    appliance.tcp.set_many(VALUES.items())
    assert php_get(appliance, "fits") == {"fits"}
    assert php_get(appliance, "small", "absent", "other") == {"small", "other"}
    memcached.kill()


# memcached sends a reply of any length, and PHP gives it up when the end of one is lost.
def test_the_longest_reply_fits_the_receive_buffer_that_php_has(appliance, link, serve):
    serve()
    limit_bytes = appliance.tcp.stats("settings")["udp_reply_limit"]
    size = limit_bytes - len("VALUE k 0 123456\r\n\r\nEND\r\n")
    appliance.tcp.set("k", b"x" * size)
    linux_default_bytes = 212992  # the kernel doubles what it is asked for
    appliance.udp.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, linux_default_bytes // 2)
    request_id = appliance.udp.send("get k\r\n")
    appliance.await_counters(requests=1)
    appliance.await_balance()
    assert b"x" * size in b"".join(appliance.udp.receive(request_id))


def test_our_own_clients_learn_to_use_tcp(link, serve):
    serve()
    endpoint = "%s:%d" % link.address
    with link.client.entered(), Config(servers=endpoint) as config:
        client = Client(config, timeout_ms=30000, udp_timeout_ms=10000, tcp_timeout_ms=10000)
        for keys in ["large"], ["huge"], ["small", "large", "other"], MANY[:60]:
            assert ([result.value.decode() for result in client.get_many(keys)]
                    == [VALUES[key] for key in keys])

    def memlane(*words, **options):
        return link.client.run(program("memlane"), *words, "--server", endpoint, **options)
    assert ("answered: END_PARTIAL reply too large for UDP; use TCP"
            in memlane("get", "--udp", "large", status=2).stderr)
    bench = memlane("bench", "--json", "--seconds", 0.1, "--keys", 100, "--value-bytes", 3000,
                    "--multiget", 50, "--window", 1, status=1)
    report = json.loads(bench.stdout)
    assert "use TCP" in bench.stderr and report["refused"] > 0 == report["wrong"]
