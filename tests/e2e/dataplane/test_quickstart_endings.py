# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""However the quickstart ends, it leaves no server behind."""

import os
import select
import shutil
import subprocess

from harness import ROOT, wait_until

QUICKSTART = (ROOT / "tools/quickstart", "--no-build")
# What it may count on: Debian's essential packages, and iproute2.
TOOLS = "awk cat dirname grep ip mktemp readlink rm sed setsid sleep ss".split()


def test_it_ends_with_only_the_tools_of_a_minimal_debian(host, tmp_path):
    for tool in TOOLS:
        (tmp_path / tool).symlink_to(shutil.which(tool))
    output = host.run("env", f"PATH={tmp_path}", *QUICKSTART).stdout
    assert "answered by DPDK: 1\n" in output
    assert "Hits over plain TCP: 100\nOf those, answered by a DPDK lcore: 100\n" in output
    assert host.run("ss", "--no-header", "--listening", "--tcp").stdout == ""
    assert "memlane" not in host.ip("-brief link")


def test_on_a_terminal_it_serves_until_ctrl_c(host):
    keyboard, terminal = os.openpty()
    screen = bytearray()

    def is_serving():
        if select.select([keyboard], [], [], 0)[0]:
            screen.extend(os.read(keyboard, 65536))
        return b"Serving until Ctrl-C" in screen

    child = subprocess.Popen([*host.wrapper, "setsid", "--ctty", *QUICKSTART],
                             stdin=terminal, stdout=terminal, stderr=terminal)
    try:
        wait_until(is_serving, "the demonstration's end")
        assert host.connect_udp(("198.18.0.2", 11211)).get("greeting") == b"hello"
        assert host.connect(("127.0.0.1", 11311)).get("greeting") == b"hello"
        os.write(keyboard, b"\x03")
        assert child.wait(30) == 0
        assert "memlane" not in host.ip("-brief link")
    finally:
        child.terminate()
        child.wait(30)
        os.close(keyboard)
        os.close(terminal)
