# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""memlane get, set, delete and stats."""

import os
import random
import subprocess
import time

import pytest
from bench_support import MockServer, hit, memlane, on_terminal
from harness import free_port, program, run

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize("transport", [(), ("--udp",)])
@pytest.mark.parametrize("size", [0, 1, 1392, 50_000])
def test_a_value_comes_back_whole_through_pipes(server, transport, size):
    value = random.Random(size).randbytes(size)
    command = program("memlane")
    subprocess.run([command, "set", "-s", server.endpoint, "key"], input=value, check=True)
    assert subprocess.check_output([command, "get", "-s", server.endpoint, *transport,
                                    "key"]) == value


@pytest.mark.root
@pytest.mark.parametrize("others", [["127.0.0.2"], ["::1", "127.0.0.3"]])
def test_a_name_leads_to_the_address_at_which_the_server_listens(server, tmp_path, others):
    hosts = tmp_path / "hosts"
    hosts.write_text("".join(f"{address} cache.test\n" for address in (*others, server.host)))

    def by_name(*words):
        return run("unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"',
                   hosts, program("memlane"), *words, "-s", f"cache.test:{server.port}",
                   env={**os.environ, "RESOLV_MULTI": "on"}).stdout
    by_name("set", "key", "value")
    assert by_name("get", "key") == "value"
    assert "curr_items 1" in by_name("stats")


def test_the_unspecified_address_means_this_host(server):
    server.connect().set("key", "value")
    assert run(program("memlane"), "get", "-u", "-s", f"0.0.0.0:{server.port}",
               "key").stdout == "value"


def test_a_closed_udp_port_is_named_as_such():
    result = run(program("memlane"), "get", "-u", "-s", f"127.0.0.1:{free_port()}", "key", status=2)
    assert "over UDP: Connection refused" in result.stderr


def test_a_broken_reply_over_udp_is_named_as_such():
    with MockServer(lambda *_: hit(b"other", b"value")) as mock:
        assert "unexpected reply" in memlane(mock, "get", "--udp", "key", status=2).stderr


@pytest.mark.parametrize("words, reply", [
    (("set", "key", "value"), b"NOT_FOUND"), (("set", "key", "value"), b"DELETED"),
    (("set", "key", "value"), b"NOT_STORED"), (("delete", "key"), b"STORED")])
def test_a_write_with_another_commands_reply_has_failed(words, reply):
    class Confused(MockServer):
        def _reply(self, stream, command, *_):
            if command == b"set":
                stream.readline()
            return reply + b"\r\n"
    with Confused(None) as mock:
        memlane(mock, *words, status=2)


def test_an_absent_key_gives_status_1(server):
    memlane(server, "set", "a", "one")
    result = memlane(server, "get", "a", "b", "a", status=1)
    assert (result.stdout, "'b' is not in the cache" in result.stderr) == ("a one\na one\n", True)
    memlane(server, "delete", "a")
    memlane(server, "delete", "a", status=1)
    memlane(server, "get", "--udp", "a", status=1)


@pytest.mark.parametrize("ttl_s", [100, 40 * 24 * 3600])
def test_a_ttl_counts_from_now_however_long(server, client, ttl_s):
    started = time.monotonic()
    memlane(server, "set", "--ttl", ttl_s, "--flags", 7, "key", "value")
    _, flags, left = client.command("mg key f t").split()
    assert flags == b"f7"
    assert abs(ttl_s - int(left[1:])) <= time.monotonic() - started + 2


def test_a_terminal_gets_text_only(server, client):
    client.set(b"k\x1b", b"\x1b[2J\x07\xff")
    assert on_terminal(server, "get", "k\x1b") == rb"\x1b[2J\x07\xff" + b"\r\n"
    assert b"\x1b" not in on_terminal(server, "get", "k\x1b", "absent\x1b")


def test_stats_are_names_and_values(server, client):
    client.set("key", "value")
    assert "\ncurr_items 1\n" in memlane(server, "stats").stdout
    assert f"tcpport {server.port}\n" in memlane(server, "stats", "settings").stdout


@pytest.mark.parametrize("arguments, message", [
    (("get",), "usage: memlane get"),
    (("set", "a", "b", "c"), "usage: memlane set"),
    (("get", "two words"), "no space"),
    (("delete", "a\r\nflush_all"), "no space or line end"),
    (("get", "k" * 251), "1 to 250 bytes"),
    (("set", "--ttl", "soon", "a", "b"), "--ttl takes"),
    (("set", "--ttl", "2000000000", "a", "b"), "2038"),
    (("stats", "nonsense"), "ERROR"),
])
def test_a_mistake_gets_one_line(server, arguments, message):
    result = memlane(server, *arguments, status=2)
    assert message in result.stderr and result.stderr.count("\n") == 1


def test_a_refused_value_shows_the_reason(server):
    assert "too large" in memlane(server, "set", "key", input="v" * 2_000_000, status=2).stderr


@pytest.mark.parametrize("endpoint", ["", ":1", "127.0.0.1:", "127.0.0.1:70000", "[::1", "[::1]1"])
def test_a_malformed_server_is_refused(endpoint):
    assert "HOST:PORT" in run(program("memlane"), "get", "-s", endpoint, "key", status=2).stderr


@pytest.mark.parametrize("transport, cure", [((), "server is running"), (("--udp",), "(-U)")])
def test_a_closed_port_names_the_cure(transport, cure):
    assert cure in run(program("memlane"), "get", "-s", f"127.0.0.1:{free_port()}", *transport,
                       "key", status=2).stderr


@pytest.mark.parametrize("reply, message", [
    (None, "no answer"),
    (hit(b"other", b"value"), "unexpected reply"),
    (b"VALUE key 0 2\r\nlonger\r\nEND\r\n", "unexpected reply"),
    (b"VALUE key 0 99999999999\r\n", "over 1 GB"),
    (b"x" * 100_000, "unexpected reply"),
], ids=["silence", "another key", "wrong length", "huge value", "endless line"])
def test_a_broken_server_prints_no_value(reply, message):
    with MockServer(lambda *_: reply) as mock:
        result = memlane(mock, "get", "key", status=2)
    assert message in result.stderr and result.stdout == ""
