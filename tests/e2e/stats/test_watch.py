# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""`watch`, and `memlane watch`."""

import re
import signal
import socket
import struct
import urllib.parse

import pytest
from harness import Client, Supervisor, free_port, program, run, wait_until

pytestmark = pytest.mark.sanitized


def watch(server, words):
    watcher = server.connect()
    assert watcher.command(f"watch {words}") == b"OK"
    return watcher


def next_event(watcher):
    fields = (word.split("=", 1) for word in watcher.read_raw_line().decode().split())
    return {name: urllib.parse.unquote(value) for name, value in fields}


def next_events(watcher, count, *names):
    events = [next_event(watcher) for _ in range(count)]
    return [" ".join(event.get(name, "-") for name in names) for event in events]


def port_of(client):
    return str(client.socket.getsockname()[1])


def binary_request(opcode, key, extras=b"", value=b""):
    body = extras + key + value
    return struct.pack("!BBHBxHI12x", 0x80, opcode, len(key), len(extras), 0, len(body)) + body


def test_lines_begin_as_memcacheds_do(server, start_memcached):
    def lines_of(peer):
        watcher, client = watch(peer, "mutations"), peer.connect()
        client.set("a:b", "value")
        client.set("a:b", "other", verb="add")
        lines = [watcher.read_raw_line(), watcher.read_raw_line()]
        watcher = watch(peer, "")
        client.get_many(["a:b", "absent"])
        lines += [watcher.read_raw_line(), watcher.read_raw_line()]
        return [re.sub(rb"\b(ts|gid|cfd|clsid)=[\d.]+", rb"\1", line).split() for line in lines]

    memcached = start_memcached()
    expected = lines_of(memcached)
    memcached.kill()  # it takes a second to stop
    for ours, theirs in zip(lines_of(server), expected):
        assert ours[:len(theirs)] == theirs
        assert ours[len(theirs)] == b"rip=127.0.0.1"


def test_every_way_to_delete_names_its_client(start_memlane):
    server = start_memlane("--udp-writes", udp=True)
    text, binary, udp = server.connect(), server.connect(), server.connect_udp()
    text.set_many((key, "12345") for key in ["k:text", "k:meta", "k:bin", "k:udp", "k:t", "other"])
    watcher = watch(server, "deletions prefix=k:")
    text.delete("other")
    text.delete("k:absent")
    text.delete("k:text")
    text.meta("md k:meta")
    binary.send(binary_request(0x04, b"k:bin"))
    binary.read(24)
    udp.request("delete k:udp\r\n")
    text.command("touch k:t -1")
    text.command("flush_all 30")
    assert next_events(watcher, 6, "type", "key", "cmd", "size", "rip", "rport", "transport") == [
        f"deleted k:text delete 5 127.0.0.1 {port_of(text)} tcp",
        f"deleted k:meta md 5 127.0.0.1 {port_of(text)} tcp",
        f"deleted k:bin delete 5 127.0.0.1 {port_of(binary)} tcp",
        f"deleted k:udp delete 5 127.0.0.1 {port_of(udp)} udp",
        f"deleted k:t touch 5 127.0.0.1 {port_of(text)} tcp",
        f"flush_all - - - 127.0.0.1 {port_of(text)} tcp",
    ]
    server.wait_for_log(rf"flush_all from 127\.0\.0\.1:{port_of(text)}, due in 3[01] s")
    watcher = watch(server, "deletemisses")
    text.delete("k:absent")
    assert next_events(watcher, 1, "type", "key", "status") == ["delete_miss k:absent not_found"]


def test_writes_show_their_command_and_outcome(start_memlane):
    server = start_memlane("-I", "1k")
    client, binary, watcher = server.connect(), server.connect(), watch(server, "mutations")
    client.set("n", "41")
    client.command("incr n 1")
    client.command("cas n 0 0 1 999999", "x")
    client.set("absent", "xy", verb="append")
    client.meta("ms m 3 ME", "abc")
    client.set("big", "v" * 2000)
    binary.send(binary_request(0x01, b"a b\n\x1b", bytes(8), b"1234"))
    assert next_events(watcher, 7, "key", "cmd", "status", "size") == [
        "n set stored 2", "n incr stored 2", "n cas exists 1", "absent append not_stored 2",
        "m add stored 3", "big set too_large 2000", "a b\n\x1b set stored 4"]
    client.set("n", "v", ttl=100)
    assert next_event(watcher)["ttl"] in ("100", "101")


def test_every_read_on_a_socket_is_shown_once(server, client):
    client.set("k", "abc")
    watcher = watch(server, "fetchers")
    keys = [f"absent{number}" for number in range(500)]
    client.get_many(keys)
    client.meta("mg k v")
    client.meta("mg k T100")
    client.get_many(["k"], verb="gat 100")
    server.connect_udp().get("k")
    client.command("flush_all")
    client.command("lease-get new")
    assert next_events(watcher, 500, "key", "status") == [f"{key} not_found" for key in keys]
    assert next_events(watcher, 5, "key", "status", "size", "transport") == [
        *["k found 3 tcp"] * 3, "k found 3 udp", "new not_found 0 tcp"]


def test_evictions_name_keys_that_are_gone(start_memlane):
    server = start_memlane("-m", 4)
    client, watcher = server.connect(), watch(server, "evictions prefix=old:")
    client.set_many(((f"old:{number}", "v" * 1000) for number in range(10)), ttl=1000)
    client.set_many((f"new:{number}", "v" * 1000) for number in range(8000))
    event = next_event(watcher)
    assert (event["type"], event["fetch"], event["size"]) == ("eviction", "no", "1000")
    assert 900 < int(event["ttl"]) <= 1001
    assert event["key"].startswith("old:") and client.get(event["key"]) is None


def test_a_watcher_outlasts_the_idle_timeout_and_sees_others_meet_it(start_memlane, tmp_path):
    config = tmp_path / "memlane.conf"
    config.write_text("")
    server = start_memlane("--config", config)
    watcher = watch(server, "connevents")

    def events_of(port):
        while True:
            if (event := next_event(watcher))["rport"] == port:
                yield event["type"], event.get("reason")

    with Client(server.address) as leaving:
        events = events_of(port_of(leaving))
        assert next(events) == ("conn_new", None)
    assert next(events) == ("conn_close", "normal")
    config.write_text("[memlane]\nidle-timeout = 1\n")
    server.reload()
    events = events_of(port_of(server.connect()))
    assert [next(events), next(events)] == [("conn_new", None), ("conn_close", "idle_timeout")]


def test_a_slow_watcher_is_told_how_many_lines_it_lost(start_memlane):
    server = start_memlane("-t", 1)
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
    narrow.connect(server.address)
    with Client(narrow) as watcher:
        assert watcher.command("watch") == b"OK"
        client, sent = server.connect(), 30000
        for _ in range(sent // 1000):
            client.get_many(["%" * 200] * 1000)
        shown = skipped = 0
        while shown + skipped < sent:
            line = watcher.read_raw_line()
            shown += line.startswith(b"ts=")
            skipped += int(line[8:]) if line.startswith(b"skipped=") else 0
        assert skipped > 0 and shown + skipped == sent
        client.get("last")
        assert next_event(watcher)["key"] == "last"


def test_a_watcher_that_leaves_gives_up_its_place(server, client):
    watchers = [watch(server, "evictions") for _ in range(20)]
    assert client.command("watch").startswith(b"WATCHER_TOO_MANY")
    watchers[7].close()
    wait_until(lambda: client.command("watch") == b"OK", "a free place")


def test_what_is_refused(server, client, start_router):
    for words in ["bogus", "prefix=a prefix=b", "prefix=" + "k" * 251]:
        assert client.command(f"watch {words}").startswith(b"ERROR usage: watch [fetchers]")
    assert server.connect_udp().request("watch\r\n") == b"CLIENT_ERROR this command needs TCP\r\n"
    router = start_router("--server", server.endpoint)
    assert b"this is a router" in router.connect().command("watch")


def test_a_reload_that_forbids_watching_ends_the_watchers(start_memlane, tmp_path):
    config = tmp_path / "memlane.conf"
    config.write_text("[memlane]\n")
    server = start_memlane("--config", config)
    keys, connections = watch(server, "deletions"), watch(server, "connevents")
    config.write_text("[memlane]\ndisable-dumping = yes\n")
    server.send_signal(signal.SIGHUP)
    assert b"--disable-dumping" in keys.read()
    assert b"--disable-dumping" in server.connect().command("watch connevents fetchers")
    assert next_event(connections)["type"].startswith("conn_")
    config.write_text("[memlane]\ndisable-watch = yes\n")
    server.send_signal(signal.SIGHUP)
    assert connections.read().endswith(b"CLIENT_ERROR watch commands not allowed\r\n")
    assert server.stats("settings")["watch_enabled"] == "no"


def test_a_watcher_goes_on_after_a_restart(start_memlane, store_path, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
    monkeypatch.setenv("FDSTORE", "192")
    port = free_port()
    with Supervisor(tmp_path / "notify") as supervisor:
        def start():
            wrapper, options = supervisor.wrapper()
            return start_memlane("--store", store_path, port=port, wrapper=wrapper, **options)

        server = start()
        watcher = watch(server, "mutations prefix=a")
        server.stop()
        client = start().connect()
        assert next_event(watcher)["type"] == "restart"
        client.get("a0")
        client.set("b", "v")
        client.set("a1", "v")
        assert next_event(watcher)["key"] == "a1"


def test_the_command_watches_a_cluster(start_memlane, spawn, tmp_path):
    servers = [start_memlane(), start_memlane()]
    cluster = tmp_path / "cluster.conf"
    cluster.write_text(f"[pool main]\nservers = {servers[0].endpoint} {servers[1].endpoint}\n")
    command = spawn(program("memlane"), "watch", "mutations", "--prefix", "k:", "--cluster",
                    cluster, "--lines", 2)
    command.wait_for_log("watching 2 servers")
    for server in servers:
        server.connect().set("other", "v")
        server.connect().set("k:\x1b%", "v")
    assert command.wait() == 0
    shown = re.findall(r"key=(\S+) .* server=(\S+)", command.log)
    assert sorted(shown) == sorted(("k:%1B%25", server.endpoint) for server in servers)
    refusal = run(program("memlane"), "watch", "bogus", "-s", servers[0].endpoint, status=2)
    assert "[deletions]" in refusal.stderr
