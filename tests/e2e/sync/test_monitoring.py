# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The alert rules and the dashboard's row, in promtool, on the series that a daemon really has."""

import json

from harness import ROOT
from harness.alerts import check, firing

from .rig import USERS

# Each alert, with the metric that raises it and the value that does.
FAULTS = {"SourceDown": ("source_up", 0), "Lagging": ("source_lag_seconds", 60),
          "PartitionStuck": ("stuck_partitions", 1), "ChangesLost": ("losses_total", 1),
          "Backlog": ("backlog_age_seconds", 60), "ServerDown": ("server_up", 0),
          "SourceProblem": ("source_problems", 1), "WalRetained": ("retained_wal_bytes", 5 << 30),
          "ReloadFailed": ("reload_failed", 1), "SaveFailed": ("save_failed", 1)}


def history(metrics, instance, faulty=None, value=None):
    """Healthy for 15 minutes, and then with one metric at `value`."""
    for series, healthy in metrics.items():
        name, _, labels = series.rstrip("}").partition("{")
        yield {"series": f'memlane_sync_{name}{{instance="{instance}",{labels}}}',
               "values": f"{healthy}x15 {value if name == faulty else healthy}x15"}


def test_each_fault_raises_its_own_alert_and_each_panel_has_data(primary, region, tmp_path):
    region.follow(primary.section + USERS)
    region.start()
    region.wait_for_metric("source_up", 1)
    metrics = region.metrics()
    inputs = [*history(metrics, "healthy"),
              {"series": 'up{job="memlane-sync",instance="Down"}', "values": "1x15 0x15"},
              {"series": 'memlane_sync_losses_total{instance="new"}', "values": "_x15 1x15"},
              *(series for name, fault in FAULTS.items()
                for series in history(metrics, name, *fault))]
    panels = json.loads((ROOT / "tools/packaging/monitoring/dashboard.json").read_text())["panels"]
    row = panels[[panel["title"] for panel in panels].index("Invalidation") + 1:]
    queries = [target["expr"].replace("$__rate_interval", "5m")
               for panel in row for target in panel["targets"]]
    assert len(queries) > 5
    check(tmp_path, inputs, firing(14),
          firing(22, ("SyncChangesLost", "new"),
                 *((f"Sync{name}", name) for name in ("Down", *FAULTS))),
          *({"expr": f"absent({query})", "eval_time": "22m", "exp_samples": []}
            for query in queries))
