# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The three races of a look-aside cache, played step by step, with and without their cures."""

import itertools

import pytest

pytestmark = pytest.mark.sanitized


def read_plainly(client):
    assert client.get("row") is None
    return lambda data: client.set("row", data)


def read_with_lease_get(client):
    token = client.lines("lease-get row")[0].split()[2].decode()
    return lambda data: client.command(f"lease-set row {token} 0 0 {len(data)}", data)


def read_with_meta_lease(client):
    _, cas, won = client.command("mg row c N30").decode().split()
    assert won == "W"
    return lambda data: client.command(f"ms row {len(data)} C{cas[1:]}", data)


@pytest.mark.parametrize("miss, outcome", [
    (read_plainly, b"old"),
    (read_with_lease_get, b"new"),
    (read_with_meta_lease, b"new"),
])
def test_a_slow_reader_fills_after_a_write(server, miss, outcome):
    slow, writer, quick = server.connect(), server.connect(), server.connect()
    database = b"old"
    slow_fill, slow_data = miss(slow), database
    database = b"new"
    writer.delete("row")
    miss(quick)(database)
    slow_fill(slow_data)
    assert writer.get("row") == outcome


@pytest.mark.parametrize("holdoff_s, outcome", [(0, b"old"), (60, None)])
def test_a_cold_cluster_copies_from_a_warm_one_that_lags(start_memlane, holdoff_s, outcome):
    warm, cold = start_memlane().connect(), start_memlane().connect()
    warm.set("row", b"old")
    # The database has changed. Its delete reaches the cold cluster first.
    cold.command(f"delete row {holdoff_s}")
    assert cold.get("row") is None
    cold.set("row", warm.get("row"), verb="add")
    warm.delete("row")
    assert cold.get("row") == outcome


def replay(client, changes, versioned):
    client.command("flush_all")
    for version, data in changes:
        flag = f"V{version}" if versioned else ""
        client.command(f"ms row {len(data)} {flag}" if data else f"md row {flag}", data)
    return client.get("row")


@pytest.mark.parametrize("log", [
    [(1, b"one"), (2, None), (3, b"three"), (3, b"three")],
    [(1, b"one"), (2, b"two"), (2, None), (2, None)],
])
def test_changes_arrive_in_every_order(client, log):
    orders = list(itertools.permutations(log))
    truth = log[-1][1]
    assert {replay(client, order, versioned=True) for order in orders} == {truth}
    assert b"one" in {replay(client, order, versioned=False) for order in orders}
