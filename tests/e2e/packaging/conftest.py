# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

from pathlib import Path

import pytest
from harness import ROOT, built_program, run
from overlay import Overlay


@pytest.fixture(scope="session")
def build(as_root):
    return Path(built_program("build.ninja")).parent


@pytest.fixture(scope="session")
def packages(build, tmp_path_factory):
    directory = tmp_path_factory.mktemp("packages")
    run(ROOT / "tools/packaging/build-deb", "--build", build, "--output", directory, timeout_s=600)
    return directory


@pytest.fixture
def bare_host(spawn, tmp_path, packages):
    """A copy of this system, with the packages' files in /run/packages."""
    (tmp_path / "overlay").mkdir()
    overlay = Overlay(spawn, tmp_path / "overlay", packages)
    # Keeps dpkg from indexing every manual page of the machine.
    overlay.run("rm -f /var/lib/man-db/auto-update")
    overlay.pretend_systemd()
    return overlay


@pytest.fixture
def host(bare_host):
    """The same, with the package memlane just installed."""
    bare_host.run("dpkg --install /run/packages/memlane_*.deb")
    return bare_host
