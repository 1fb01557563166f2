# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import collections

import pytest

from e2e.dataplane.conftest import appliance, link  # noqa: F401
from e2e.router.conftest import fleet  # noqa: F401

pytest.register_assert_rewrite("stress.chaos.havoc")


def pytest_terminal_summary(terminalreporter):
    """Adds up the tallies of the rounds that passed."""
    totals = collections.Counter()
    for report in terminalreporter.stats.get("passed", []):
        totals.update(dict(report.user_properties).get("tallies", {}))
    if totals:
        terminalreporter.section("chaos")
        terminalreporter.line(", ".join(f"{name}: {totals[name]:,}" for name in sorted(totals)))
