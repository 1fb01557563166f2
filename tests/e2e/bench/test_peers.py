# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""tools/benchmark --peer, with Debian's memcached as the other server."""

import os
import re
from pathlib import Path

import pytest
from harness import ROOT, program, require, run

MEMCACHED = "memcached -u root -l {host} -p {port} -t 1 -m {megabytes}"
PASSING_XDP_PROGRAM = '__attribute__((section("xdp"))) int pass(void *frame) { return 2; }'


def benchmark(*arguments, status):
    return run(ROOT / "tools/benchmark", "--programs", Path(program("memlane")).parent, "--runs", 1,
               "--keys", 1000, "--seconds", 0.05, *arguments, status=status)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_bytes() != b""
    except OSError:
        return False


@pytest.mark.root
def test_a_peer_is_measured_under_both_loads_on_the_servers_cpu(tmp_path):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    (tmp_path / "pass.c").write_text(PASSING_XDP_PROGRAM)
    run("clang", "-O2", "-target", "bpf", "-c", tmp_path / "pass.c", "-o", tmp_path / "pass.o")
    document = tmp_path / "performance.md"
    document.write_text("<!-- veth -->\n\n| old |\n| --- |\n")
    # The loop notes the CPUs that the thread for the XDP program may use.
    command = f"""cd {tmp_path}; echo {{cpu}} > cpu
        ip link set {{interface}} xdpdrv object pass.o section xdp
        setsid sh -c 'echo $$ > pid; while sleep 0.1; do
            taskset -cp $(pgrep -n napi/{{interface}}-) >> napi; done' &
        {MEMCACHED} -U {{port}}"""
    result = benchmark("veth", "--peer", f"other={command}", "--update", document, status=None)
    assert result.returncode in (0, 1), result.stderr
    for load in "Socket", "AF_XDP":
        assert re.search(rf"^\| {load}, against other \| [\d.]+ \(.* \| 1: (met|MISSED) \|$",
                         document.read_text(), re.MULTILINE)
    cpu = max(os.sched_getaffinity(0))
    assert (tmp_path / "cpu").read_text() == f"{cpu}\n"
    assert (tmp_path / "napi").read_text().endswith(f"affinity list: {cpu}\n")
    assert not is_running(int((tmp_path / "pid").read_text()))


@pytest.mark.root
def test_a_peer_that_does_not_start_is_named_and_leaves_nothing(tmp_path):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    command = f"sleep 60 & echo $! > {tmp_path}/pid; echo no licence; false"
    result = benchmark("veth", "--peer", f"other={command}", status=2)
    assert "other did not start: no licence" in result.stderr
    assert not is_running(int((tmp_path / "pid").read_text()))


@pytest.mark.root
def test_a_peer_without_udp_is_named():
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    assert "peer other: " in benchmark("veth", "--peer", f"other={MEMCACHED}", status=2).stderr


@pytest.mark.parametrize("arguments, message", [
    (("--peer", "memcached -p {port}"), "takes NAME=COMMAND"),
    (("--peer", "a/b=true"), "takes NAME=COMMAND"),
    (("--peer", "memcached=true"), "already named memcached"),
    (("--peer", "a=true", "--peer", "a=false"), "already named a"),
    (("--peer", "a=${SERVER} -p {prot}"), "{prot} is not one of these placeholders"),
    (("--peer", "a=true", "memif"), "only the veth section"),
])
def test_a_mistake_is_named(arguments, message):
    assert message in benchmark(*arguments, status=2).stderr
