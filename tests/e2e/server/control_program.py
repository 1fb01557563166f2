# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Ways to start memlane-control and to look at it from outside."""

import os
import re
from pathlib import Path

from harness import program, run

MIB = 1 << 20
EXIT_FAILURE, EXIT_USAGE = 1, 2


def control(*flags, **options):
    return run(program("memlane-control"), *flags, **options)


def refusal(*flags, status=EXIT_USAGE, **options):
    """The one line with which the program declines to start."""
    lines = control(*flags, status=status, timeout_s=20, **options).stderr.splitlines()
    assert len(lines) == 1 and re.match(r"(\S+Z )?memlane-control: error: ", lines[0]), lines
    return lines[0]


def process_status(pid, thread=None):
    text = Path(f"/proc/{pid}/task/{thread or pid}/status").read_text()
    return {name: value.split() for name, _, value in
            (line.partition(":") for line in text.splitlines())}


def heap_bytes(pid):
    """Resident memory, without the store."""
    return int(process_status(pid)["RssAnon"][0]) * 1024


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
