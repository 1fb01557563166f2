# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Spin searches every interleaving of reclaim.pml. $MEMLANE_MODEL widens its bounds."""

import os
import re
from pathlib import Path

import pytest
from harness import run

MODEL = Path(__file__).with_name("reclaim.pml")
FREED_WHILE_HELD = "assertion violated"
WAITS_FOR_EVER = "invalid end state"


def search(directory, *macros, only_assertions=False):
    """What the verifier prints. It stops at the first violation."""
    bounds = os.environ.get("MEMLANE_MODEL", "").split()
    run("spin", *(f"-D{macro}" for macro in (*bounds, *macros)), "-a", MODEL, cwd=directory)
    # Compressed states take twice the time, and only wider bounds need the memory that they save.
    compression = ["-DCOLLAPSE"] if bounds else []
    run("gcc", "-O2", "-w", "-DSAFETY", *compression, "-o", "pan", "pan.c", cwd=directory)
    return run("./pan", "-n", *["-E"] * only_assertions, cwd=directory, timeout_s=3600).stdout


def test_no_chunk_is_freed_while_held_and_nobody_waits_for_ever(tmp_path):
    output = search(tmp_path)
    print(output)
    assert "errors: 0" in output
    assert not re.search("too small|not completed|out of memory", output)


@pytest.mark.parametrize("fault, violation", [
    ("NO_WAIT", FREED_WHILE_HELD),
    ("NO_WAIT_FOR_WORKERS", FREED_WHILE_HELD),
    ("NO_WAIT_ON_ADOPTION", FREED_WHILE_HELD),
    ("REMEMBERED_PROBE", FREED_WHILE_HELD),
    ("READ_BEFORE_LOCK", FREED_WHILE_HELD),
    ("EPOCH_READ_LATE", FREED_WHILE_HELD),
    ("GATHER_WHILE_STALLED", FREED_WHILE_HELD),
    ("NO_PROBE", WAITS_FOR_EVER),
])
def test_each_rule_is_needed(tmp_path, fault, violation):
    output = search(tmp_path, f"FAULT_{fault}", only_assertions=violation == FREED_WHILE_HELD)
    assert f"pan:1: {violation}" in output
