# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Runs the alert rules in promtool, on histories with a sample each minute."""

import json

from .environment import ROOT
from .processes import run

RULES = sorted((ROOT / "tools/packaging/monitoring").glob("*alerts.yml"))


def firing(minute, *alerts):
    return {"expr": 'count by (alertname, instance) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f'{{alertname="Memlane{name}",instance="{instance}"}}',
                             "value": 1} for name, instance in alerts]}


def check(tmp_path, inputs, *expectations):
    (tmp_path / "test.yml").write_text(json.dumps({"rule_files": list(map(str, RULES)), "tests": [
        {"interval": "1m", "input_series": inputs, "promql_expr_test": expectations}]}))
    run("promtool", "test", "rules", tmp_path / "test.yml")
