# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Rules that take more than a fixed transcript: tokens, clocks, closing, flags and transports."""

import io
import re
import time

import pytest

import wire
from harness import wait_until
from wire import ask, exchange

pytestmark = pytest.mark.sanitized


def test_a_lease_in_mcrouters_words(client):
    token = re.fullmatch(r"LVALUE k (\d+) 0 0\|\|END\|", exchange(client, "lease-get k|"))[1]
    assert int(token) > 1
    assert exchange(client, "lease-get k|get k|") == "LVALUE k 1 0 0||END|END|"
    assert exchange(client, f"lease-set k {token} 7 0 3|old|lease-get k|delete k|") == (
        "STORED|VALUE k 7 3|old|END|DELETED|")
    assert re.fullmatch(r"LVALUE k \d+ 7 3\|old\|END\|", exchange(client, "lease-get k|"))
    assert exchange(client, f"lease-set k {token} 0 0 1|x|get k|") == "NOT_STORED|END|"


@pytest.mark.parametrize("version, replies", [
    ("V6", "STORED|HD V6|"), ("V5", "NOT_STORED|EN|"), ("", "NOT_STORED|EN|"),
    ("Vx", "CLIENT_ERROR bad command line format|EN|")])
def test_a_fill_needs_a_higher_version_to_pass_a_tombstone(client, version, replies):
    token = exchange(client, "md k V5 T100 q|lease-get k|").split()[2]
    assert exchange(client, f"lease-set k {token} 0 0 1 {version}|x|mg k V|") == replies


def test_a_fill_that_is_too_large_frees_the_lease(client):
    token = exchange(client, "lease-get k|").split()[2]
    assert client.command(f"lease-set k {token} 0 0 2000000", bytes(2000000)).startswith(b"SERVER")
    assert exchange(client, "lease-get k|").split()[2] not in ("1", token)


def test_meta_clients_wait_for_the_holder_of_a_lease_get(client):
    exchange(client, "lease-get k|")
    assert exchange(client, "mg k N30|mg k N30|mg k|") == 3 * "HD Z|"


def test_metaget_gives_a_unix_time(client):
    client.set("k", "x", ttl=1000)
    exptime = re.search(r"exptime: (\d+);", exchange(client, "metaget k|"))[1]
    assert abs(int(exptime) - time.time() - 1000) < 30


def test_a_delayed_flush_takes_what_was_stored_while_it_waited(client):
    assert exchange(client, "flush_all 2|set k 0 0 1|x|") == "OK|STORED|"
    wait_until(lambda: client.get("k") is None, "the flush")
    assert exchange(client, "set k 0 0 1|y|get k|") == "STORED|VALUE k 0 1|y|END|"


@pytest.mark.parametrize("request_bytes, last_words", [
    (b"mn\r\nquit\r\nmn\r\n", b"MN\r\n"),
    (b"POST / HTTP/1.1\r\n\r\nmn\r\n", b""),
    (b"set " + b"k" * (8192 - 4), b"CLIENT_ERROR line too long\r\n"),
    (b"get " + b"k " * (4 * 1024 * 1024 - 2), b"CLIENT_ERROR line too long\r\n"),
    (wire.packet(wire.QUITQ), b""),
    (wire.packet(wire.GETQ, b"k") + b"get k\r\n".ljust(24), b""),
], ids=["quit", "http", "long line", "long multiget", "quiet quit", "text after binary"])
def test_what_closes_a_connection(client, request_bytes, last_words):
    client.send(request_bytes)
    assert client.read() == last_words


@pytest.mark.parametrize("verb", ["get", "gats 1000"])
def test_a_multiget_of_30000_long_keys(client, verb):
    values = {b"%0250d" % number: b"%0200d" % number for number in range(30000)}
    client.set_many(values.items())
    assert {key: value.data for key, value in client.get_many(values, verb).items()} == values


def test_flush_can_be_disabled(start_memlane):
    server = start_memlane("-F")
    assert exchange(server.connect(), "flush_all|") == "CLIENT_ERROR flush_all not allowed|"
    assert ask(server.connect(), wire.packet(wire.FLUSH)).status == 0x20


def test_dumps_can_be_disabled(start_memlane):
    server = start_memlane("-X")
    replies = exchange(server.connect(),
                       "stats cachedump 1 0|stats audit|stats hot|lru_crawler metadump all|")
    assert replies.count(" not allowed|") == 4
    assert ask(server.connect(), wire.packet(wire.STAT, b" hot")).status == 0x20


def test_without_cas_no_token_matches(start_memlane):
    assert exchange(start_memlane("-C").connect(), "set k 0 0 1|x|gets k|cas k 0 0 1 0|y|") == (
        "STORED|VALUE k 0 1 0|x|END|EXISTS|")


def test_a_pools_rule_is_named_in_every_protocol(start_memlane, tmp_path):
    config = tmp_path / "memlane.conf"
    config.write_text("[pool carts]\nprefix = cart:\nshare = 8m\nrequire-ttl = yes\n")
    server = start_memlane("--config", config)
    client = server.connect()
    assert client.set("cart:1", "x", ttl=100) == b"STORED"
    for request in "touch cart:1 0|", "gat 0 cart:1 k|", "set cart:2 0 0 1|x|", "ms cart:2 1 q|x|":
        assert re.fullmatch(r"SERVER_ERROR [^|]*carts[^|]*\|", exchange(client, request)), request
    assert b"carts" in ask(server.connect(), wire.store_packet(wire.SET, b"cart:2", b"x")).value


def test_binary_skips_what_it_refuses(client):
    assert ask(client, wire.store_packet(wire.SET, b"k", b"old")).status == 0
    assert ask(client, wire.packet(0x7f, b"key", b"value", b"extras")).status == 0x81
    assert ask(client, wire.store_packet(wire.SETQ, b"k", bytes(3_000_000))).status == 3
    assert ask(client, wire.packet(wire.GET, b"k")).status == 1


def test_binary_stats_end_with_an_empty_packet(client):
    client.send(wire.packet(wire.STAT, opaque=7))
    stats = {}
    while (reply := wire.read_packet(client)).key:
        assert reply.opaque == 7
        stats[reply.key] = reply.value
    assert stats[b"curr_items"] == b"0"
    assert ask(client, wire.packet(wire.VERSION)).value == stats[b"version"]


def test_udp_refuses_writes_and_reports(server, client):
    client.set("k", "1")
    udp = server.connect_udp()
    for request in ("set k 0 0 9|flush_all|", "delete k|", "incr k 1|", "gat -1 k|", "mg k T-1|",
                    "md k|", "ma k|", "flush_all|", "lease-set k 2 0 0 1|x|"):
        assert re.fullmatch(rb"CLIENT_ERROR .*--udp-writes\r\n", udp.request(wire.crlf(request)))
    for request in "stats|", "stats cachedump 1 0|", "lru_crawler metadump all|":
        assert udp.request(wire.crlf(request)) == b"CLIENT_ERROR this command needs TCP\r\n"
    for request in wire.packet(wire.DELETEQ, b"k"), wire.packet(wire.STAT):
        assert wire.read_packet(io.BytesIO(udp.request(request))).status == 0x20
    assert udp.get("k") == b"1"
    assert server.stats()["udp_commands_refused"] == 14


def test_udp_grants_leases(server):
    udp = server.connect_udp()
    assert re.match(rb"LVALUE k (?!1 )\d+ ", udp.request("lease-get k\r\n"))
    assert udp.request("mg j N30\r\nmg j N30\r\n") == b"HD W\r\nHD Z\r\n"
    assert udp.request("mg forever N0 t\r\n") == b"HD t10 W\r\n"


def test_udp_writes_can_be_allowed(start_memlane):
    udp = start_memlane("--udp-writes", udp=True).connect_udp()
    assert udp.request(wire.crlf("set k 0 0 1|1|incr k 1|")) == b"STORED\r\n2\r\n"
    assert udp.request("stats\r\n").startswith(b"CLIENT_ERROR")


def test_no_reply_draws_a_reply_over_udp(start_memlane):
    udp = start_memlane("--udp-writes", "-t", 1, udp=True).connect_udp()
    replies = [udp.request(request) for request in (
        wire.crlf("set k 0 0 9||version||"), "get k\r\n", "get absent\r\n", "bogus\r\n", "get\r\n",
        "ma n N0 v\r\n", "incr n 1\r\n", "lease-get j\r\n", wire.packet(wire.GET, b"k"))]
    for reply in replies:
        udp.send(reply)
    udp.send("mn\r\n")
    assert udp.socket.recv(65536)[8:] == b"MN\r\n"
