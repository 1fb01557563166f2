# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The commands of docs/troubleshooting.md, while a second host deletes keys that are being read."""

import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, Client, program, run, wait_until

pytestmark = pytest.mark.sanitized

PAGE = ROOT / "docs/troubleshooting.md"
CULPRIT = "127.0.0.77"
PRICES = [f"shop:price:{number}" for number in range(40, 50)]
USERS = [f"user:{number}" for number in range(10)]


@pytest.fixture
def culprit(server):
    """The second host's connection. It deletes the prices as soon as an application fills them."""
    stopping = threading.Event()
    application = server.connect()
    application.set_many((key, "x") for key in PRICES + USERS)

    def work():
        while not stopping.wait(0.005):
            for key in PRICES:
                deleter.delete(key)
            found = application.get_many(PRICES + USERS)
            application.set_many((key, "x") for key in PRICES if key.encode() not in found)
            # This empties the lane. Were it to fill, too few of these keys would be sampled.
            application.stats("sizing")

    with (Client(socket.create_connection(server.address, source_address=(CULPRIT, 0))) as deleter,
          ThreadPoolExecutor(1) as pool):
        working = pool.submit(work)
        yield deleter
        stopping.set()
        working.result()


def run_under_load(server, command):
    """Runs it again if the load got too little CPU meanwhile to show in a view of one second."""
    def output():
        before = server.stats()["delete_hits"]
        text = run(program("memlane"), *command.split(), "-s", server.endpoint).stdout
        is_idle = "top" in command.split() and server.stats()["delete_hits"] < before + 200
        return not is_idle and text
    return wait_until(output, "a second of load")


def follow(server, heading):
    """Runs each command under the heading, and returns what they print.

    The titles of the tables that the page shows must be the real ones.
    """
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    outputs = []
    for command, shown in re.findall(r"(?s)```console\n\$ memlane (.*?)\n(.*?)```", section):
        outputs.append(run_under_load(server, command))
        titles = re.findall(r"(?m)^[ A-Z/-]+$", shown)
        assert set(titles) <= set(outputs[-1].splitlines()), outputs[-1]
    return outputs


def test_why_did_my_hit_rate_fall(server, culprit):
    wait_until(lambda: server.stats("sizing")["status"] == "ok", "enough samples")
    top, audit = follow(server, "Why did my hit rate fall?")
    assert re.search(r"\nMisses a second: deleted \S+ \(100%\)\n", top), top
    assert re.search(r"\nMisses so far: deleted \S+ \(100%\)\n", audit), audit
    for text in top, audit:
        assert re.search(r"(?m) 0\.0% .* shop:price:$", text), text
        assert re.search(r"(?m) 100\.0% .* user:$", text), text
        assert re.search(rf"DELETED BY +PREFIX\n +\S+  {CULPRIT} +shop:price:\n\n", text), text
        ratios = re.findall(r"(?m)^(?:half|now|twice|four times) .* (\S+)%$", text)
        assert list(map(float, ratios)) == pytest.approx([50] * 4, abs=2), text


def test_who_deletes_this_key(server, culprit):
    wait_until(lambda: server.stats()["delete_hits"] > 0 and server.stats()["cmd_set"] > 20)
    watch, hot = follow(server, "Who deletes this key?")
    port = culprit.socket.getsockname()[1]
    assert re.search(rf"key=shop:price:42 cmd=delete .* rip={CULPRIT} rport={port} ", watch), watch
    assert re.search(rf"MOST DELETED KEY\n.* {CULPRIT} +shop:price:4\d\n", hot), hot
