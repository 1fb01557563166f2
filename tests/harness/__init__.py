# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What the end-to-end suites share. Their fixtures are in tests/conftest.py."""

from .clients import Client, UdpClient, Value
from .environment import ROOT, free_port, program, require, built_program
from .processes import Process, run
from .servers import Server
from .slow_link import SlowLink
from .supervisor import Supervisor
from .waiting import wait_until

__all__ = [
    "ROOT", "Client", "Process", "Server", "SlowLink", "Supervisor", "UdpClient", "Value",
    "free_port", "program", "require", "run", "built_program", "wait_until",
]
