# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Waiting for a condition, since no sleep is long enough on a busy machine."""

import time

PATIENCE_S = 20


def wait_until(condition, what="the condition", timeout_s=PATIENCE_S):
    """Calls `condition` until its result is true, and returns that result."""
    deadline = time.monotonic() + timeout_s
    pause_s = 0.002
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout_s} s for {what}"
        time.sleep(pause_s)
        pause_s = min(2 * pause_s, 0.05)
    return result
