# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""/metrics, the dashboard and the alert rules, as Prometheus and its promtool see them."""

import itertools
import json
import re
import urllib.parse

import pytest
from harness import ROOT, free_port, run, wait_until
from watched import PORT_NAME, fetch

pytestmark = pytest.mark.sanitized

ALERTS = ROOT / "tools/packaging/monitoring/alerts.yml"
DASHBOARD = ALERTS.with_name("dashboard.json")


def test_promtool_accepts_the_page_whatever_a_port_is_called(watched):
    watched.start()
    run("promtool", "check", "metrics", input=watched.page())
    watched.attach('a"b\\c\nd')
    run("promtool", "check", "metrics", input=watched.page())
    assert watched.metrics()[r'memlane_port_link_up{port="a\"b\\c\\x0ad"}'] == 1
    watched.detach()


def test_every_counter_has_the_value_that_stats_gives(watched):
    server = watched.start()
    client, udp = server.connect(), server.connect_udp()
    client.set("key", "value")
    udp.send("\n")
    assert udp.get("key") == b"value" and client.get("absent") is None
    wait_until(lambda: server.stats()["udp_dropped_not_request"] == 1
               and server.stats()["udp_answered_control"] == 1)
    before, metrics, after = client.stats(), watched.metrics(), client.stats()
    tables = (ROOT / "dataplane/common/store/counters.h").read_text()
    # `stats` adds datagrams to the two counts of bytes.
    names = set(re.findall(r"X\((\w+),", tables)) - {"dataplane_busy_us", "bytes_read",
                                                     "bytes_written"}
    assert len(names) > 60
    for name in names:
        reason = name.partition("udp_dropped_")[2]
        pattern = f'memlane_udp_dropped_total.*"{reason}"' if reason else f"memlane_{name}_total"
        values = [value for series, value in metrics.items() if re.match(pattern, series)]
        assert values and before[name] <= sum(values) <= after[name], name
    assert metrics['memlane_pool_get_hits_total{pool="wildcard"}'] == metrics["memlane_items"] == 1


def test_promtool_accepts_the_rules():
    assert "SUCCESS" in run("promtool", "check", "rules", "--lint-fatal", ALERTS).stdout


def queries():
    """Those of the dashboard as Grafana would send them, and those of the rules less the bound.

    test_alerts.py has the rules that need a long history, or a certificate, and e2e/sync has the
    row for invalidation.
    """
    panels = itertools.takewhile(lambda panel: panel["title"] != "Invalidation",
                                 json.loads(DASHBOARD.read_text())["panels"])
    return [target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
            for panel in panels for target in panel["targets"]] + re.findall(
        r"(?m)expr: (?!instance:)(.*) (?:==|>) [\d.]+$", ALERTS.read_text())


def test_prometheus_answers_every_query_and_raises_the_right_alerts(watched, spawn, tmp_path):
    watched.start()
    watched.attach()
    port = free_port()
    (tmp_path / "prometheus.yml").write_text(json.dumps({
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "memlane", "static_configs": [
            {"targets": [f"127.0.0.1:{watched.metrics_port}"]}]}]}))
    prometheus = spawn("prometheus", "--config.file", tmp_path / "prometheus.yml",
                       "--storage.tsdb.path", tmp_path / "data",
                       "--web.listen-address", f"127.0.0.1:{port}")
    prometheus.wait_for_log("ready to receive")

    def ask(path):
        status, text = fetch(port, "/api/v1/" + path)
        assert status == 200, text
        return json.loads(text)["data"]

    def query(expression):
        return ask("query?" + urllib.parse.urlencode({"query": expression}))["result"]

    def alerts():
        return {alert["labels"]["alertname"]: alert["annotations"]["summary"]
                for alert in ask("alerts")["alerts"]}

    wait_until(lambda: query("rate(memlane_queue_packets_total[1m])"), "two scrapes", 60)
    assert len(queries()) > 30
    assert [expression for expression in queries() if not query(expression)] == []
    assert query("memlane_build_info")
    # The stand-in's NIC drops packets all the time.
    wait_until(lambda: set(alerts()) == {"MemlaneNicDrops"})
    watched.fault("link").touch()
    wait_until(lambda: set(alerts()) == {"MemlaneNicDrops", "MemlaneLinkDown", "MemlaneUnhealthy"})
    assert f"The link of {PORT_NAME} on 127.0.0.1" in alerts()["MemlaneLinkDown"]
    watched.detach()
