# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""tools/benchmark and the DPDK load, run too briefly for their figures to mean anything."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import ROOT, program, require, run


def benchmark(*arguments):
    return (ROOT / "tools/benchmark", "--programs", Path(program("memlane")).parent, "--runs", 2,
            "--keys", 1000, *arguments)


def leftovers(pid):
    return re.findall(rf"memlane-benchmark-{pid}-\S+", run("ip", "netns", "list").stdout)


@pytest.mark.parametrize("section, rows", [
    ("memif", ["Unchecked.*", "Checked.*"]),
    ("veth", ["Socket", "AF_XDP"]),
    ("overload", ["1", "64"]),
])
def test_each_link_gives_a_rate(spawn, section, rows):
    require(section == "memif" or os.geteuid() == 0, "root")
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    process = spawn(*benchmark("--seconds", 0.2, section))
    assert process.wait(timeout_s=60) in (0, 1), process.log
    for row in rows:
        assert re.search(rf"^\| {row} \| \d+\.\d+ \(", process.log, re.MULTILINE)
    assert leftovers(process.pid) == []


def test_an_interrupted_run_leaves_nothing(spawn):
    require(os.geteuid() == 0 and len(os.sched_getaffinity(0)) > 1, "root and two CPUs")
    process = spawn(*benchmark("--seconds", 30, "veth"))
    # The data plane is the last thing that a run starts before its load.
    process.wait_for(lambda: run("pgrep", "--parent", process.pid, "--full", "memlane-dataplane",
                                 status=None).stdout, "a run")
    assert len(leftovers(process.pid)) == 4
    assert process.stop() == 128 + signal.SIGTERM
    assert leftovers(process.pid) == []
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize("arguments, message", [
    (("warp",), "not one of these sections"),
    (("--runs", 0), "above 0"),
    (("misses",), "--traces"),
])
def test_a_mistake_is_named(arguments, message):
    assert message in run(*benchmark(*arguments), status=2).stderr


def test_memlane_links_no_dpdk():
    assert "librte" not in run("ldd", program("memlane")).stdout
    assert "librte" in run("ldd", program("memlane-load")).stdout
