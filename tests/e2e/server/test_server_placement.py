# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""--store-node, as the kernel reports it."""

import re
from pathlib import Path

import pytest
from control_program import EXIT_FAILURE, refusal
from harness import free_port, require

pytestmark = pytest.mark.sanitized


def store_mapping(server, store_path):
    """The policy of the store's mapping, and its pages on each node."""
    maps = Path(f"/proc/{server.pid}/numa_maps")
    require(maps.exists(), "a kernel with NUMA")
    line = next(line for line in maps.read_text().splitlines() if str(store_path.parent) in line)
    return line.split()[1], dict(re.findall(r" N(\d+)=(\d+)", line))


def test_a_store_is_bound_to_a_node(start_memlane, store_path):
    server = start_memlane("--store", store_path, "--store-node", 0, "-m", 9)
    policy, pages = store_mapping(server, store_path)
    assert policy == "bind:0" and list(pages) == ["0"]
    assert store_path.stat().st_blocks * 512 >= 9 << 20


def test_an_adopted_store_keeps_its_items_under_a_new_policy(start_memlane, store_path):
    server = start_memlane("--store", store_path, "--store-node", "Interleave")
    assert store_mapping(server, store_path)[0].startswith("interleave:0")
    server.connect().set("key", "value")
    server.stop()
    server = start_memlane("--store", store_path, "--store-node", 0)
    assert store_mapping(server, store_path)[0] == "bind:0"
    assert server.connect().get("key") == b"value"


def test_an_absent_node_is_refused(store_path):
    assert "--store-node" in refusal("-p", free_port(), "--store", store_path, "--store-node", 999,
                                     status=EXIT_FAILURE)
    assert not store_path.exists()
