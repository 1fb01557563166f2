# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Debian's memcached clients and tools, unchanged, against memlane-control."""

import importlib.util
import os
import re
import sys
from pathlib import Path

import pytest

from harness import run

pytestmark = pytest.mark.sanitized

HERE = Path(__file__).parent
MEMCACHED_TOOL = "/usr/share/memcached/scripts/memcached-tool"
PYLIBMC_ITEMS = 200


def test_memccapable_passes_every_case(server):
    output = run("memccapable", "-h", server.host, "-p", server.port, "-t", 20).stdout
    assert output.count("[pass]") == 54, output


def run_pymemcache_suite(server, directory, refusal=None):
    """From version 4, its test_misc sends admin commands. It alone may fail, for that refusal."""
    suite = Path(importlib.util.find_spec("pymemcache.test.test_integration").origin)
    output = run(sys.executable, "-B", "-m", "pytest", suite, "-q", "-p", "no:cacheprovider",
                 "-k", "not tls", "--server", server.host, "--port", server.port,
                 cwd=directory, env=os.environ | {"COLUMNS": "400"}, status=None).stdout
    for failure in re.findall(r"^(?:FAILED|ERROR) .*", output, re.MULTILINE):
        assert refusal and "::test_misc[" in failure and refusal in failure, output
    assert int(re.search(r"(\d+) passed", output)[1]) >= 40, output


def test_pymemcache_passes_its_integration_tests(server, tmp_path):
    run_pymemcache_suite(server, tmp_path)


def use_pylibmc(server, binary):
    """Leaves PYLIBMC_ITEMS items, and returns the server's stats."""
    import pylibmc
    cache = pylibmc.Client([server.endpoint], binary=binary, behaviors={"cas": True})
    values = {f"key{number}": {"number": number} for number in range(PYLIBMC_ITEMS)}
    assert cache.set_multi(values) == []
    assert cache.get_multi([*values, "absent"]) == values
    assert cache.add("count", 41) and not cache.add("count", 0)
    assert cache.incr("count") == 42
    _, token = cache.gets("count")
    assert cache.cas("count", 1, token) and not cache.cas("count", 2, token)
    assert cache.touch("count", 100) and cache.delete("count") and cache.get("count") is None
    assert cache.set("large", b"x" * 900_000) and cache.get("large") == b"x" * 900_000
    with pytest.raises(pylibmc.TooBig):
        cache.set("large", b"x" * 2_000_000)
    return cache.get_stats()[0][1]


@pytest.mark.parametrize("binary", [False, True])
def test_pylibmc(server, binary):
    assert int(use_pylibmc(server, binary)["curr_items"]) == PYLIBMC_ITEMS


def test_dalli(server):
    assert run("ruby", HERE / "dalli_smoke.rb", server.endpoint).stdout == "ok\n"


@pytest.mark.parametrize("handler, scheme", [("memcached", ""), ("memcache", "tcp://")])
def test_php_sessions_last_from_one_request_to_the_next(server, handler, scheme):
    def visit():
        return run("php", "-d", f"session.save_handler={handler}",
                   "-d", f"session.save_path={scheme}{server.endpoint}", "-r",
                   'session_id("visitor"); session_start();'
                   'echo $_SESSION["visits"] = ($_SESSION["visits"] ?? 0) + 1;').stdout
    assert [visit() for _ in range(3)] == ["1", "2", "3"]
    assert server.stats()["get_hits"] >= 2


def test_memcached_tool_displays_classes_and_stats(server, client):
    client.set_many((f"key{number}", "x" * 100) for number in range(25))
    _, *classes = run(MEMCACHED_TOOL, server.endpoint, "display").stdout.splitlines()
    assert sum(int(row.split()[4]) for row in classes) == 25, classes
    assert re.search(r"curr_items +25\n", run(MEMCACHED_TOOL, server.endpoint, "stats").stdout)


def test_memcached_tool_dumps_what_another_server_can_load(server, client, start_memlane):
    values = {b"key%%:%d" % number: b"value%d" % number for number in range(300)}
    client.set_many(values.items(), ttl=1000)
    dump = run(MEMCACHED_TOOL, server.endpoint, "dump").stdout
    copy = start_memlane().connect()
    copy.send(dump.replace("\n", "\r\n"))
    assert [copy.read_line() for _ in values] == [b"STORED"] * len(values)
    assert {key: value.data for key, value in copy.get_many(values).items()} == values
    assert 900 < int(copy.command("mg key%:0 t").split(b"t")[1]) <= 1001


def test_libmemcached_tools(server, client):
    client.set("listed", "x")
    servers = f"--servers={server.endpoint}"
    run("memcping", servers)
    assert "curr_items: 1\n" in run("memcstat", servers).stdout
    assert "curr_items: 1\n" in run("memcstat", "--binary", servers).stdout
    assert run("memcdump", servers).stdout == "listed\n"
