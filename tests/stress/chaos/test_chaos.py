# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Kills, stalls, restarts and resizes under checked load. The script `soak` has a long run."""

import os

import pytest

from stress.chaos.havoc import ACTIVITIES, FAULTS, PLANES, Havoc

# Each round has a new store, whose index grows throughout.
FAULTS_PER_ROUND = 25
FAULT_COUNT = int(os.environ.get("MEMLANE_CHAOS_FAULTS", FAULTS_PER_ROUND))
FIRST_SEED = int(os.environ.get("MEMLANE_CHAOS_SEED", 1))
SEEDS = [FIRST_SEED + number for number, _ in enumerate(range(0, FAULT_COUNT, FAULTS_PER_ROUND))]


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_torn_stale_or_lost(appliance, spawn, tmp_path, record_property, seed):
    havoc = Havoc(appliance, spawn, tmp_path / "pools.ini", seed)
    tallies = havoc.tallies
    while tallies["faults"] < FAULTS_PER_ROUND:
        havoc.strike()
    # A resize can be over before a test that is short of CPU has struck.
    while not tallies["strikes amid a resize"] and tallies["faults"] < 3 * FAULTS_PER_ROUND:
        havoc.strike()
    havoc.finish()
    record_property("tallies", dict(tallies))

    assert all(tallies[f"{fault} {plane}"] for plane in PLANES for fault in FAULTS), tallies
    for activity in ACTIVITIES:
        assert tallies[f"strikes amid {activity}"] >= tallies["strikes"] / 4, tallies
    for name in ("sets", "deletes", "unanswered", "tcp_hits", "udp_hits", "chained_hits",
                 "kept_hits", "leases", "lcore hits between faults", "strikes amid a resize"):
        assert tallies[name] > 0, tallies
