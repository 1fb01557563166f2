# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

import contextlib
import ctypes
import itertools
import textwrap

import pytest

from harness.libmemlane import Client, Config
from e2e.cluster.hosts import Host, Network
from e2e.cluster.relay import Relay

HOST_COUNT = 5
# No busy machine must pass for a dead server. A test of timeouts sets its own.
PATIENT = dict(timeout_ms=30000, udp_timeout_ms=10000, tcp_timeout_ms=10000, lease_wait_ms=10000,
               probe_interval_ms=20)


@pytest.fixture(scope="session", autouse=True)
def leak_check():
    """Has an effect where tools/check has loaded ASan into this process."""
    yield
    find_leaks = getattr(ctypes.CDLL(None), "__lsan_do_recoverable_leak_check", None)
    assert find_leaks is None or find_leaks() == 0, "memory has leaked; see the report above"


@pytest.fixture(scope="session")
def network(as_root):
    with Network(HOST_COUNT) as made:
        yield made


@pytest.fixture
def hosts(network, spawn, store_path):
    """Nothing runs on them yet. The test, and all it starts, is in the namespace between them."""
    with network.hub.entered():
        made = [Host(namespace, number, spawn, store_path)
                for number, namespace in enumerate(network.namespaces)]
        yield made
    # memcached takes a second to stop when asked.
    for host in made:
        if host.control and host.control.command[2] == "memcached":
            host.kill()


@pytest.fixture
def cluster_file(tmp_path):
    numbers = itertools.count()

    def write(text):
        path = tmp_path / f"cluster-{next(numbers)}.ini"
        path.write_text(textwrap.dedent(text))
        return path
    return write


@pytest.fixture
def spool(tmp_path):
    (tmp_path / "spool").mkdir()
    return tmp_path / "spool"


@pytest.fixture
def cleanups():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(cluster_file, cleanups):
    """connect(text or list of servers, **options) opens a Client, with a config of its own."""
    def open_client(layout, spool=None, **options):
        config = (Config(cluster_file(layout), spool=spool) if isinstance(layout, str)
                  else Config(servers=" ".join(map(str, layout)), spool=spool))
        return Client(cleanups.enter_context(config), **{**PATIENT, **options})
    return open_client


@pytest.fixture
def relay_to(hosts, cleanups):
    return lambda *targets: cleanups.enter_context(Relay(targets))
