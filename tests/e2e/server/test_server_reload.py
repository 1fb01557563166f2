# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""SIGHUP: what changes, what does not, and that traffic does not notice."""

import concurrent.futures
import os
import re
import signal
import threading

import pytest
from harness import ROOT, Client, free_port, program, run, wait_until

pytestmark = pytest.mark.sanitized

OUTCOME = r"reloaded |old settings stay"
POOLS = "[pool a]\nprefix = a:\nshare = 4m\n{}\n[pool b]\nprefix = b:\nshare = 4m\n{}\n"


@pytest.fixture
def start(start_memlane, tmp_path):
    """A server whose reload(text) rewrites its file, and returns what it then logs."""
    def start_with(text, *flags):
        path = tmp_path / "memlane.conf"
        path.write_text("[memlane]\n" + text)
        server = start_memlane("--config", path.name, *flags, udp=True, cwd=tmp_path)

        def reload(new_text):
            if new_text is None:
                path.unlink()
            else:
                path.write_text("[memlane]\n" + new_text)
            seen = len(server.log)
            server.send_signal(signal.SIGHUP)
            server.wait_for(lambda: re.search(OUTCOME, server.log[seen:]), "the reload")
            return server.log[seen:]
        server.reload = reload
        return server
    return start_with


def test_the_allow_list_changes_both_ways(start):
    server = start("")
    server.connect().set("key", "value")
    udp = server.connect_udp()
    assert "warning" not in server.reload("udp-allow = 192.0.2.0/24\n")
    udp.send("get key\r\n")
    wait_until(lambda: server.stats()["udp_dropped_not_allowed"] == 1)
    assert server.stats("settings")["udp_allow"] == "192.0.2.0/24"
    server.reload("")
    assert udp.get("key") == b"value"


def test_udp_limits_rise_and_fall(start):
    server = start("udp-reply-limit = 2k\n", "-I", "2m")
    value = b"x" * 5000
    server.connect().set("key", value)
    udp = server.connect_udp()
    assert b"too large" in udp.request("get key\r\n")
    assert b"STORED" not in udp.request("set other 0 0 1\r\nx\r\n")
    server.reload("udp-writes = yes\n")
    assert udp.get("key") == value
    assert udp.request("set other 0 0 1\r\nx\r\n") == b"STORED\r\n"
    server.reload("udp-reply-limit = 2k\nudp-key-limit = 2\n")
    assert b"too large" in udp.request("get key\r\n")
    assert b"too many keys" in udp.request("get a b c\r\n")


def test_connection_limits_reach_workers_that_sleep(start):
    server = start("")
    client = server.connect()
    client.set("key", "value")
    server.reload("conn-limit = 1\ndisable-flush-all = yes\n")
    assert server.connect().read_line() == b"ERROR Too many open connections"
    assert b"ERROR" in client.command("flush_all")
    assert client.get("key") == b"value"
    server.reload("idle-timeout = 1\n")
    wait_until(lambda: server.stats()["idle_kicks"] == 1)


def test_rules_follow_their_pool_by_name(start):
    server = start(POOLS.format("max-value = 4", ""))
    client = server.connect()
    client.set("b:old", "kept")
    log = server.reload("strict-pools = yes\n[pool b]\nprefix = b:\nshare = 4m\nmax-ttl = 1m\n"
                        "[pool a]\nprefix = a:\nshare = 4m\n")
    assert "warning" not in log
    client.set("a:key", "longer than four")
    assert b"max-ttl of pool b: the item would live over 60 s" in client.command(
        "set b:key 0 3600 1", "x")
    assert b"strict-pools" in client.command("set c:key 0 0 1", "x")
    assert client.get("b:old") == b"kept"


def test_what_takes_a_restart_is_named_and_the_rest_applies(start):
    server = start("threads = 2\n")
    log = server.reload("threads = 3\nstore-node = 0\nlease-seconds = 7\n")
    assert set(re.findall(r"warning: (.*) has changed, but takes a restart", log)) == {
        "threads", "store-node"}
    settings = server.stats("settings")
    assert (settings["num_threads"], settings["lease_seconds"]) == (2, 7)
    assert settings["restart_pending_keys"] == "store-node,threads"
    assert server.stats()["restart_pending"] == 2
    server.reload("threads = 2\n")
    assert server.stats()["restart_pending"] == 0


def test_pools_come_and_go_with_their_items_and_rules(start):
    server = start("")
    client = server.connect()
    client.set_many((f"{prefix}:{number}", "value") for prefix in "abc" for number in range(100))
    cas = client.command("mg a:1 c")
    server.reload("strict-pools = yes\n" + POOLS.format("max-value = 4", "when-full = refuse"))
    wait_until(lambda: not server.stats()["moving_items"], "the items to move")
    pools = server.stats("pools")
    assert [pools[f"{name}:items"] for name in ("a", "b", "wildcard")] == [100, 100, 100]
    assert client.command("mg a:1 c") == cas
    assert b"max-value of pool a" in client.command("set a:key 0 0 5", "large")
    assert b"strict-pools" in client.command("set c:key 0 0 1", "x")
    server.reload("[pool b]\nprefix = b:, c:\nshare = 10%\n")
    wait_until(lambda: not server.stats()["moving_items"], "the items to move")
    assert client.get("b:1") == b"value"
    pools = server.stats("pools")
    assert (pools["b:items"], pools["wildcard:items"], pools["b:get_hits"]) == (200, 100, 1)
    assert client.set("a:key", "large") == b"STORED"


def test_a_reload_that_would_overfill_a_refusing_pool_changes_nothing(start):
    server = start(POOLS.format("when-full = refuse", ""))
    server.connect().set_many((f"a:{number}", bytes(1000)) for number in range(3000))
    log = server.reload("lease-seconds = 7\n"
                        + POOLS.format("when-full = refuse", "").replace("4m", "2m", 1))
    assert re.search(r"pool a evicts nothing.* about 3\.\d+ MB.* would have 2\.00 MB of 64", log)
    assert server.stats()["reload_failed"] == 1
    assert server.stats("settings")["lease_seconds"] == 10
    assert server.stats("pools")["a:share_bytes"] == 4 << 20


def test_only_a_changed_memory_limit_undoes_cache_memlimit(start):
    def sizes_mib():
        wait_until(lambda: not server.stats()["resizing"], "the resize")
        return server.stats()["limit_maxbytes"] >> 20, server.stats("pools")["a:share_bytes"] >> 20

    pool = "[pool a]\nprefix = a:\nshare = 25%\n"
    server = start("memory-limit = 16\n" + pool)
    server.connect().set("key", "value")
    assert server.connect().command("cache_memlimit 40") == b"OK"
    assert sizes_mib() == (40, 10)
    server.reload("memory-limit = 16\nlease-seconds = 7\n" + pool)
    assert sizes_mib() == (40, 10)
    server.reload("memory-limit = 8\n" + pool)
    assert sizes_mib() == (8, 2)
    assert server.connect().get("key") == b"value"


@pytest.mark.parametrize("fault, message", [
    ("thraeds = 2\n", r"memlane.conf:3: 'thraeds' .* 'threads'"),
    ("udp-allow = 10.0.0.0/33\n", r"memlane.conf:3: "),
    ("metrics = localhost\n", r"memlane.conf:3: metrics takes PORT"),
    ("store-node = all\n", r"memlane.conf:3: store-node takes"),
    ("[pool a]\nshare = 1m\n", r"prefix"),
    (None, r"cannot read /.*memlane.conf"),
])
def test_a_bad_file_changes_nothing(start, fault, message):
    server = start("lease-seconds = 5\n")
    before = server.stats("settings")
    log = server.reload(fault and "lease-seconds = 7\n" + fault)
    assert re.search(message + ".*the old settings stay in force", log), log
    assert server.stats("settings") == before
    assert server.stats()["reload_failed"] == 1
    server.reload("")
    assert server.stats()["reload_failed"] == 0


def test_flags_still_override_the_file(start):
    server = start("", "--lease-seconds", 3)
    server.reload("lease-seconds = 7\nstale-seconds = 8\n")
    settings = server.stats("settings")
    assert (settings["lease_seconds"], settings["stale_seconds"]) == (3, 8)


def test_a_daemon_finds_its_file_after_leaving_the_directory(tmp_path):
    port = free_port()
    (tmp_path / "memlane.conf").write_text("")
    run(program("memlane-control"), "-d", "-p", port, "-P", "pid", "--config", "memlane.conf",
        cwd=tmp_path)
    pid = int((tmp_path / "pid").read_text())
    try:
        (tmp_path / "memlane.conf").write_text("[memlane]\nlease-seconds = 7\n")
        os.kill(pid, signal.SIGHUP)
        with Client(("127.0.0.1", port)) as client:
            wait_until(lambda: client.stats("settings")["lease_seconds"] == 7)
    finally:
        os.kill(pid, signal.SIGKILL)


def test_the_manual_lists_what_is_reloaded():
    options = "".join((ROOT / "dataplane/common/config" / name).read_text()
                      for name in ("control_options.h", "serving_settings.h"))
    table = " ".join(re.findall(r'\(("[\w-]+"),[^"]*\bRELOAD,', options))
    row = re.search(r"\| Take effect \|(.*?);", (ROOT / "docs/configuration.md").read_text())[1]
    assert set(re.findall(r"`(.*?)`", row)) == set(re.findall(r'"(.*?)"', table)) - {"extended"}


def test_traffic_goes_on_through_many_reloads(start, store_path):
    server = start(POOLS.format("", ""), "-m", 16, "--store", store_path)
    done = threading.Event()

    def work(name, tcp, udp):
        turns = 0
        while not done.is_set() or turns == 0:
            turns += 1
            tcp.set_many((f"a:{name}:{turns}:{number}", "x" * 4000) for number in range(20))
            tcp.set(f"b:{name}", turns)
            assert udp.get(f"b:{name}") == b"%d" % turns
            assert tcp.stats("settings")["udp_allow"] in ("NULL", "127.0.0.0/8")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        workers = [pool.submit(work, name, server.connect(), server.connect_udp())
                   for name in range(3)]
        try:
            for _ in range(25):
                server.reload("udp-allow = 127.0.0.0/8\nudp-source-limit = 1g\n"
                              + POOLS.format("max-value = 8k", "max-value = 1k"))
                server.reload("udp-reply-limit = 4k\n" + POOLS.format("", ""))
        finally:
            done.set()
        for worker in workers:
            worker.result()
    assert "error" not in server.log
