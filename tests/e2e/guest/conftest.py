# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""One boot serves every test here, so the tests run in their file's order."""

import contextlib
import tempfile
from pathlib import Path

import pytest

from e2e.guest import kernel
from e2e.guest.machine import Machine
from harness import Process, built_program
from harness.namespaces import Namespace


@pytest.fixture(scope="session")
def machine(as_root):
    with contextlib.ExitStack() as cleanups:
        directory = Path(cleanups.enter_context(tempfile.TemporaryDirectory()))
        clients = cleanups.enter_context(Namespace())

        def spawn(*command):
            process = Process(command, directory / "console.log")
            cleanups.callback(process.finish)
            return process
        cache = Path(built_program("."), "guest-kernel")
        yield Machine(spawn, clients, *kernel.prepare(cache, directory), directory)
