# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Where the programs under test are, and what this machine allows."""

import os
import random
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Below the kernel's ephemeral range, so no outgoing connection takes a port that we have picked.
SERVER_PORTS = range(15000, 32000)


def program(name):
    """An installed program, from $MEMLANE_BIN or else bin/."""
    return _existing(Path(os.environ.get("MEMLANE_BIN", ROOT / "bin")) / name)


def built_program(path):
    """A program that is not installed, by its path under $MEMLANE_BUILD or else build/."""
    return _existing(Path(os.environ.get("MEMLANE_BUILD", ROOT / "build")) / path)


def _existing(path):
    assert path.exists(), f"{path} is missing; run tools/check build"
    return str(path.absolute())


def require(condition, what):
    """Skips a test that this machine cannot run. In CI that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def free_port():
    """A port that is free for both TCP and UDP."""
    while True:
        port = random.SystemRandom().choice(SERVER_PORTS)
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
