# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Which cache lines a thread writes, found by comparing memory before and after it alone runs."""

import contextlib
import ctypes
import os
import re
import signal
import time
from pathlib import Path
from typing import Iterator

from .rig import Failure

LINE_BYTES, PAGE_BYTES = 64, 4096
SLICES, SLICE_S = 3, 0.05
PTRACE_CONT, PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 7, 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)

Snapshot = dict[int, bytes]


def ptrace(request: int, thread: int) -> None:
    if LIBC.ptrace(request, thread, None, None) != 0:
        raise Failure(f"cannot pause the data plane: {os.strerror(ctypes.get_errno())}; use sudo")


def pause(thread: int) -> None:
    ptrace(PTRACE_INTERRUPT, thread)
    os.waitpid(thread, WAIT_FOR_THREADS)


@contextlib.contextmanager
def all_paused(*pids: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # Python's handlers would otherwise end the run while a thread is neither paused nor free.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        for thread in (int(name) for pid in pids for name in os.listdir(f"/proc/{pid}/task")):
            ptrace(PTRACE_SEIZE, thread)
            pause(thread)
            stack.callback(ptrace, PTRACE_DETACH, thread)
        yield


def take_snapshot(pid: int) -> Snapshot:
    ranges = re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return {int(start, 16): os.pread(memory.fileno(), int(end, 16) - int(start, 16),
                                         int(start, 16)) for start, end in ranges}


def differing(old: bytes, new: bytes, start: int, end: int, step: int) -> Iterator[int]:
    return (at for at in range(start, end, step) if old[at:at + step] != new[at:at + step])


def changed_lines(before: Snapshot, after: Snapshot) -> set[int]:
    return {start + line for start, old in before.items()
            for page in differing(old, after[start], 0, len(old), PAGE_BYTES)
            for line in differing(old, after[start], page, page + PAGE_BYTES, LINE_BYTES)}


def lines_written_by_each(dataplane: int, control: int) -> list[set[int]]:
    """The addresses of the cache lines that each lcore writes.

    Each lcore runs alone for a few time slices. A write that is undone by the end of every slice is
    not seen.
    """
    written: dict[int, set[int]] = {
        int(path.parent.name): set() for path in Path(f"/proc/{dataplane}/task").glob("*/comm")
        if "worker" in path.read_text()}
    with all_paused(dataplane, control):
        before = take_snapshot(dataplane)
        for thread in list(written) * SLICES:
            ptrace(PTRACE_CONT, thread)
            time.sleep(SLICE_S)
            pause(thread)
            after = take_snapshot(dataplane)
            written[thread] |= changed_lines(before, after)
            before = after
    return list(written.values())
