# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Fixtures for every end-to-end suite. Whatever they start or make ends with the test."""

import contextlib
import ctypes
import getpass
import itertools
import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")
from harness import Process, Server, Supervisor, free_port, program, require  # noqa: E402
from harness.certificates import Certificates  # noqa: E402
from harness.service import Service  # noqa: E402

PR_SET_THP_DISABLE = 41

# tools/check preloads ASan into this process, for libmemlane. No other program is to inherit that.
for name in ("LD_PRELOAD", "ASAN_OPTIONS", "PYTHONMALLOC") if "LD_PRELOAD" in os.environ else ():
    os.environ.pop(name, None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "as_root" in item.fixturenames:
            item.add_marker(pytest.mark.root)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    needs_root = item.get_closest_marker("root") is not None
    if needs_root:
        require(os.geteuid() == 0, "root")
    allow_transparent_huge_pages(needs_root)


def allow_transparent_huge_pages(allowed):
    """For the programs that this process starts from now on.

    Gathering a store into huge pages is most of the cost of a server's start. The tests that need
    root, which include all those of the data plane, pay it. The others run on small pages.
    """
    arguments = map(ctypes.c_ulong, (not allowed, 0, 0, 0))
    assert ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, *arguments) == 0


@pytest.fixture(scope="session")
def as_root():
    """A fixture that needs root asks for this one, which gives its tests the marker `root`."""


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("certificates"))


@pytest.fixture
def store_path():
    """A path on tmpfs that no file has yet."""
    with tempfile.TemporaryDirectory(prefix="memlane-test-", dir="/dev/shm") as directory:
        yield Path(directory) / "store"


@pytest.fixture
def spawn(tmp_path):
    """spawn(*command, **popen_options) starts a Process."""
    numbers = itertools.count()
    with contextlib.ExitStack() as cleanups:
        def start(*command, kind=Process, **options):
            process = kind(command, tmp_path / f"process-{next(numbers)}.log", **options)
            cleanups.callback(process.finish)
            return process
        yield start


def _server_starter(spawn, *command):
    def start(*flags, udp=False, port=None, wrapper=(), **options):
        port = port or free_port()
        server = spawn(*wrapper, *command, "-l", Server.host, "-p", port,
                       *(("-U", port) if udp else ()), *flags, kind=Server, port=port, **options)
        server.wait_until_serving()
        return server
    return start


@pytest.fixture
def start_memlane(spawn):
    """start_memlane(*flags, udp=False, port=None, wrapper=()) starts memlane-control."""
    return _server_starter(spawn, program("memlane-control"))


@pytest.fixture
def start_router(spawn, tmp_path):
    """start_router(*flags, port=None, spool=None, wrapper=()) starts memlane-router.

    The spool is named after the port, so a router that is started again there finds it.
    """
    def start(*flags, port=None, spool=None, **options):
        port = port or free_port()
        return _server_starter(spawn, program("memlane-router"))(
            "--spool", spool or tmp_path / f"spool-{port}", *flags, port=port, **options)
    return start


@pytest.fixture
def start_memcached(spawn):
    """As start_memlane, for the memcached on PATH."""
    return _server_starter(spawn, "memcached", "-u", getpass.getuser())


@pytest.fixture
def service(spawn, tmp_path, store_path):
    """memlane-control under a supervisor, not yet started."""
    with Supervisor(tmp_path / "notify") as supervisor:
        made = Service(spawn, supervisor, tmp_path, store_path)
        yield made
        made.process.stop()


@pytest.fixture
def server(start_memlane):
    """memlane-control with its defaults, on TCP and UDP."""
    return start_memlane(udp=True)


@pytest.fixture
def client(server):
    return server.connect()
