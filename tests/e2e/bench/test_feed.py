# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The feed inside a data plane, and the section of tools/benchmark that it serves."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import ROOT, program, require, run

sys.path.insert(0, str(ROOT / "tools"))
from bench.comparison.feed import CALLGRIND, OVER_IPV6, Items, Store  # noqa: E402
from bench.comparison.requests import WORKS  # noqa: E402
from bench.comparison.rig import Failure, Plan, Rig  # noqa: E402

CPU = max(os.sched_getaffinity(0))
BRIEF = ("--seconds", 0.005)
ONLY_KEY = "mlbench:00000000"


@pytest.fixture
def programs():
    require(shutil.which("valgrind"), "valgrind")
    return Path(program("memlane")).parent


@pytest.fixture
def store(programs):
    with Rig(Plan(programs, baseline=None, peers=(), server_cpu=CPU, load_cpu=CPU, runs=1,
                  seconds=1, keys=100, megabytes=64, traces=None, plot=None)) as rig:
        yield Store(rig, "memlane", Items())


def test_the_feed_counts_what_the_server_counts(store):
    before = store.rig.stats(store.server)["get_hits"]
    with store.feed(CPU) as feed:
        reports = {options: feed.run(*options, *BRIEF)
                   for options in {work.options for work in WORKS}}
    assert store.rig.stats(store.server)["get_hits"] - before == sum(
        report["keys"] for report in reports.values())
    # A reply has 24 bytes around its frame, 42 of headers, 8 of memcached's and 68 of text.
    assert reports[()]["wire_bytes_per_key"] == 142
    assert reports[OVER_IPV6]["wire_bytes_per_key"] == 162


def test_a_run_fails_unless_every_key_has_its_value(store):
    def change(*words):
        run(program("memlane"), *words, "--server", store.server.endpoint)

    with store.feed(CPU) as feed:
        def failure(*options):
            with pytest.raises(Failure) as caught:
                feed.run("--keys", 1, *BRIEF, *options)
            return str(caught.value)

        assert "holds 81 keys" in failure("--multiget", 100)
        change("set", ONLY_KEY, "x" * 32)
        assert "a reply was wrong, from 'VA 32" in failure("--request", "mg")
        change("delete", ONLY_KEY)
        assert "128 keys missed" in failure()
        # Only the control plane could grant this lease.
        assert "no whole reply" in failure("--request", "lease-get")


def test_callgrind_can_find_the_functions_that_it_is_given(store):
    """After a rename, the feed's own instructions would silently count as the lcore's."""
    names = set(re.findall(r"(?:toggle-collect|dump-before)=(\w+)", " ".join(CALLGRIND)))
    assert len(names) == 2 and names <= set(run("nm", store.module).stdout.split())


def test_a_row_has_its_costs_and_its_target(programs):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    result = run(ROOT / "tools/benchmark", "--programs", programs, "--runs", 1, "--seconds", 0.05,
                 "--keys", 100, "requests", "--row", "8 x mg", status=None)
    rows = result.stdout.split("\n\n")[1].splitlines()[2:]
    assert [row.split(" | ")[0] for row in rows] == ["| get", "| 8 x mg"], result.stderr
    assert re.fullmatch(
        r"\| 8 x mg \| [\d.]+ \| 8 x get \| [\d.]+ \(.*\) \| \d+ \| \d{2,4} \| 0.85: \w+ \|",
        rows[1])
    assert result.returncode == ("MISSED" in rows[1])
