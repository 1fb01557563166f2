# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A router as `memlane top`, `memlane stats` and its alert rules see it."""

import json
import re
import signal
from types import SimpleNamespace

import pytest
from harness import ROOT, free_port, program, run, wait_until
from watched import fetch

pytestmark = pytest.mark.sanitized

ALERTS = ROOT / "tools/packaging/monitoring/router-alerts.yml"


@pytest.fixture
def fleet(start_memlane, start_router, tmp_path):
    """A router, and for keys of each prefix a server: with UDP, without, and one that has died."""
    servers = {name: start_memlane("-t", 1, udp=name != "tcp") for name in ("udp", "tcp", "dead")}
    path, metrics_port = tmp_path / "cluster.conf", free_port()
    path.write_text("[client]\nudp-timeout-ms = 5000\n" + "".join(
        f"[pool {name}]\nservers = {server.endpoint}\n" + f"prefix = {name}\n" * (name != "udp")
        for name, server in servers.items()))
    router = start_router("--cluster", path, "--metrics", metrics_port)
    client = router.connect()
    assert {client.set(name, "x") for name in servers} == {b"STORED"}
    servers["dead"].kill()
    client.command("delete dead")
    return SimpleNamespace(router=router, client=client, path=path, metrics_port=metrics_port,
                           **{name: server.endpoint for name, server in servers.items()})


def memlane(fleet, *words):
    return program("memlane"), *words, "-s", fleet.router.endpoint


def test_top_shows_each_server_s_health_reads_and_spool(fleet, spawn):
    stream = spawn(*memlane(fleet, "top", "--json", "-i", 0.1))
    stream.wait_for_log("\n")
    assert {fleet.client.get(key) for key in ["udp"] * 30 + ["tcp"] * 10} == {b"x"}
    seen = stream.log.count("\n")
    stream.wait_for(lambda: stream.log.count("\n") > seen + 1, "another view")
    stream.stop()
    views = [json.loads(line) for line in stream.log.split("\n")[:-1]]

    def reads(part):
        """All of them, and those by UDP."""
        counts = [(part(view)["reads_per_second"] * view["interval_seconds"],
                   part(view)["udp_share"] or 0) for view in views]
        return round(sum(count for count, _ in counts)), round(sum(a * b for a, b in counts))

    def row(view, name):
        return next(row for row in view["servers"] if row["server"] == name)
    assert reads(lambda view: view["clients"]) == (40, 30)
    assert reads(lambda view: row(view, fleet.udp)) == (30, 30)
    assert reads(lambda view: row(view, fleet.tcp)) == (10, 0)
    assert {row(view, fleet.udp)["loss_share"] for view in views} - {None} == {0}

    text = run(*memlane(fleet, "top", "--once", "-i", 0.1)).stdout
    assert re.search(rf"^{fleet.udp} +yes +0 +- +- +0 +0 +no$", text, re.MULTILINE), text
    assert re.search(rf"^{fleet.dead} +NO .* [1-9]\d* +no$", text, re.MULTILINE), text
    assert "data plane" not in text and max(map(len, text.splitlines())) <= 80
    assert f"{fleet.dead}:up 0\n" in run(*memlane(fleet, "stats", "servers")).stdout


def scrape(fleet):
    page = fetch(fleet.metrics_port, "/metrics")[1]
    return {name: float(value) for name, value in re.findall(r"(?m)^(memlane\S+) (\S+)$", page)}


def test_the_rules_raise_the_right_alerts(fleet, tmp_path):
    """promtool gets a quarter of an hour in which each minute goes as between two real scrapes."""
    fleet.path.write_text("nonsense")
    fleet.router.send_signal(signal.SIGHUP)
    wait_until(lambda: scrape(fleet)["memlane_router_reload_failed"])
    before = scrape(fleet)
    fleet.client.command("delete dead:2")
    fleet.client.get_many(f"{name}:{number}" for name in ("udp", "tcp") for number in range(700))
    after = scrape(fleet)
    rules = ALERTS.read_text()
    # Only a router with TLS has a certificate.
    assert set(re.findall(r"memlane_router_(?!ssl_)\w+", rules)) <= {
        name.split("{")[0] for name in after}
    firing = [f'{{alertname="MemlaneRouter{name}", server="{server}"}}' for name, server in (
        ("ServerDown", fleet.dead), ("SpoolGrowing", fleet.dead), ("UdpShareLow", fleet.tcp))]
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": [str(ALERTS)], "tests": [{
        "interval": "1m",
        "input_series": [{"series": name, "values": f"{value:f}+{after[name] - value:f}x15"}
                         for name, value in before.items() if after[name] >= value],
        "promql_expr_test": [{
            "expr": 'count by (alertname, server) (ALERTS{alertstate="firing"})',
            "eval_time": "15m",
            "exp_samples": [{"labels": labels, "value": 1} for labels in (
                *firing, '{alertname="MemlaneRouterReloadFailed"}')]}]}]}))
    run("promtool", "check", "rules", "--lint-fatal", ALERTS)
    run("promtool", "test", "rules", tmp_path / "test.yml")
