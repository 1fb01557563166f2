# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""tools/benchmark and the DPDK load, run too briefly for their figures to mean anything."""

import json
import os
import re
import signal
from collections import Counter
from pathlib import Path

import pytest
from harness import ROOT, program, require, run, wait_until
from harness.appliance import Appliance
from harness.namespaces import Link, Namespace

# Only to end a run that hangs. Beside the other stages, a sound one can take over a minute.
RUN_LIMIT_S = 300


def benchmark(*arguments):
    return (ROOT / "tools/benchmark", "--programs", Path(program("memlane")).parent, "--runs", 1,
            "--keys", 1000, *arguments)


def leftovers(pid):
    return re.findall(rf"memlane-benchmark-{pid}-\S+", run("ip", "netns", "list").stdout)


@pytest.mark.parametrize("section, rows", [
    ("memif", ["Single gets, against the bare echo", "24-key multigets.*"]),
    ("veth", ["Socket", "AF_XDP"]),
    ("latency", ["p99"]),
    ("overload", ["1", "64"]),
    ("exception", ["64 at a time.*"]),
    ("router", ["Thousand requests a second", "Cache host: M gets.*", "Loaded p99, µs"]),
    ("rings", ["Gets from.*"]),
])
@pytest.mark.root
def test_each_link_gives_a_figure(spawn, section, rows):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    process = spawn(*benchmark("--seconds", 0.2, section))
    assert process.wait(timeout_s=RUN_LIMIT_S) in (0, 1), process.log
    for row in rows:
        assert re.search(rf"^\| {row} \| [\d.]+ \(", process.log, re.MULTILINE)
    assert leftovers(process.pid) == []


def test_sizes_gives_a_figure_for_gets_and_sets_of_each_size():
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    result = run(*benchmark("--seconds", 0.01, "sizes"), status=None)
    assert len(re.findall(r"^\| [GS]ets of .* \| 1.1: ", result.stdout, re.M)) == 12, result.stderr


def test_the_clients_of_sizes_notice_one_wrong_byte(server, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    from bench.comparison.clients import Clients, sets_and_gets
    from bench.comparison.rig import Failure
    sets, gets = sets_and_gets(20, 100000)
    with Clients(f"127.0.0.1:{server.port}") as clients:
        assert clients.run(sets) == clients.run(gets) == 20
        value = bytearray(server.connect().get("mlbench:00000007"))
        value[-1] ^= 1
        server.connect().set("mlbench:00000007", bytes(value))
        with pytest.raises(Failure, match="mlbench:00000007"):
            clients.run(gets)


@pytest.mark.root
def test_a_baseline_supplies_servers_but_not_the_load(spawn, tmp_path):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    started = tmp_path / "started"
    for name in "memlane-control", "memlane-dataplane":
        wrapper = tmp_path / name
        wrapper.write_text(f'#!/bin/sh\necho {name} >> {started}\nexec {program(name)} "$@"\n')
        wrapper.chmod(0o755)
    process = spawn(*benchmark("--seconds", 0.05, "--baseline", tmp_path, "memif", "tcp"))
    assert process.wait(timeout_s=RUN_LIMIT_S) in (0, 1), process.log
    tables = re.findall(r"\| Baseline \| Ratio \|\n.*\n((?:\|.*\n)+)", process.log)
    assert [table.count("\n") for table in tables] == [6, 3]
    assert Counter(started.read_text().split()) == {"memlane-control": 5, "memlane-dataplane": 3}


@pytest.mark.root
def test_lcores_share_no_written_line_and_the_document_says_so(tmp_path):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    document, rest = tmp_path / "performance.md", "\nText.\n\n<!-- other -->\n\n| kept |\n"
    document.write_text("<!-- sharing -->\n\n| old |\n| --- |\n" + rest)
    result = run(*benchmark("sharing", "--update", document), timeout_s=RUN_LIMIT_S)
    table = result.stdout.split("\n\n")[1]
    assert "| 0 | none: met |" in table
    assert document.read_text() == f"<!-- sharing -->\n\n{table}\n{rest}"


@pytest.mark.root
def test_a_document_without_targets_gains_none(tmp_path):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
    document = tmp_path / "performance.md"
    document.write_text("<!-- idle -->\n\n| Work | Share |\n| --- | --- |\n")
    result = run(*benchmark("--seconds", 0.05, "idle", "--update", document), status=None)
    assert "| Target |" in result.stdout
    assert "An idle data plane" in document.read_text() and "Target" not in document.read_text()


def test_each_stage_names_a_function_of_the_data_plane():
    """After a rename, the stage would silently report no cycles."""
    stages = (ROOT / "tools/bench/comparison/stages.py").read_text()
    names = re.findall(r'^    "(\w+)": ', stages, re.MULTILINE)
    source = "".join(path.read_text() for path in (ROOT / "dataplane").rglob("*.[ch]"))
    assert names and [name for name in names if f" {name}(" not in source] == []


@pytest.mark.root
def test_loads_pass_on_the_replies_that_reach_the_wrong_queue(spawn, store_path):
    with Link(queue_count=2) as link:
        appliance = Appliance(link, spawn, store_path).start()
        report = json.loads(link.client.run(
            program("memlane"), "bench", "--server", link.server_ipv4, "--transport", "dpdk",
            "--interface", "wire", "--target-mac", link.server_mac, "--cores", link.cores,
            "--ports", 16, "--keys", 100, "--seconds", 0.3, "--timeout-ms", 5000, "--json").stdout)
        assert report["sent"] == report["answered"] > 0
        appliance.await_counters(answered_dataplane=report["sent"])


@pytest.mark.root
def test_gets_go_one_by_one_where_the_path_refuses_a_run_of_them(spawn):
    with Namespace() as host:
        host.ip("link set lo mtu 600")
        spawn(*host.wrapper, program("memlane-control"), "-l", "127.0.0.1", "-U", 11211)
        command = (program("memlane"), "bench", "--server", "127.0.0.1", "--json")
        wait_until(lambda: host.run(program("memlane"), "stats", "--server", "127.0.0.1",
                                    status=None).stdout, "the server")
        report = json.loads(host.run(*command, "--multiget", 50, "--window", 4, "--keys", 100,
                                     "--seconds", 0.1, "--timeout-ms", 5000).stdout)
    assert report["sent"] == report["answered"] > 0


@pytest.mark.root
def test_silence_on_a_dpdk_port_points_to_the_mac():
    with Link() as link:
        result = link.client.run(
            program("memlane"), "bench", "--server", link.server_ipv4, "--transport", "dpdk",
            "--interface", "wire", "--target-mac", "02:00:00:00:00:09", "--no-preload",
            "--seconds", 0.01, "--timeout-ms", 10, status=1)
    assert "--target-mac" in result.stderr


@pytest.mark.root
def test_an_interrupted_run_leaves_nothing(spawn):
    require(len(os.sched_getaffinity(0)) > 1, "two CPUs")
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
    (("requests", "--row", "warp"), "lease-get"),
    (("memif", "--row", "mg"), "the requests section alone"),
    (("misses",), "--traces"),
    (("--baseline", "/proc/absent"), "has no memlane-control"),
])
def test_a_mistake_is_named(arguments, message):
    assert message in run(*benchmark(*arguments), status=2).stderr


def test_memlane_links_no_dpdk():
    assert "librte" not in run("ldd", program("memlane")).stdout
    assert "librte" in run("ldd", program("memlane-load")).stdout
