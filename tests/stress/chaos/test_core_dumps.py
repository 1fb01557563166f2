# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A core dump leaves the store out: it is large, and it holds users' data."""

import re
from pathlib import Path


def store_mappings(pid, name):
    """The VmFlags of each mapping of a file with this name."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return [flags.split() for flags in re.findall(
        rf"^[0-9a-f]+-.* {re.escape(name)}.*\n(?:.*\n)*?VmFlags:(.*)", smaps, re.MULTILINE)]


def assert_left_out(pid, name):
    mappings = store_mappings(pid, name)
    assert mappings and all("dd" in flags for flags in mappings), mappings


def test_both_planes_mark_a_new_and_an_adopted_store(appliance):
    appliance.start()
    # A new store is mapped before it has a name.
    directory = f"{appliance.store_path.parent}/"
    assert_left_out(appliance.control.pid, directory)
    assert_left_out(appliance.data.pid, directory)
    appliance.control.kill()
    appliance.start_control()
    assert_left_out(appliance.control.pid, directory)


def test_a_private_store_is_marked(server):
    assert_left_out(server.pid, "/memfd:memlane")
