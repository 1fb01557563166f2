# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Millions of items end at one moment."""

import time

import pytest

from stress.chaos.filling import fill
from harness import wait_until
from harness.appliance import status_of

ITEM_COUNT = 2_000_000
# Sixteen bytes an item would be eight times this.
GROWTH_LIMIT_KIB = 4096


def private_kib(process):
    return int(status_of(process.pid)["RssAnon"].split()[0])


def expire(client):
    """All get one deadline, which must fall after the last is in. A miss measures the machine."""
    fill_s = 2
    while True:
        began = time.time()
        deadline = int(began + 1.25 * fill_s) + 2
        fill(client, ITEM_COUNT, ttl=deadline)
        fill_s = time.time() - began
        if time.time() < deadline - 1:
            return lambda: time.sleep(max(0, deadline - 1 - time.time()))


def flush(client):
    fill(client, ITEM_COUNT)
    return lambda: client.command("flush_all")


@pytest.mark.parametrize("prepare", [expire, flush])
def test_memory_is_flat_and_deletes_are_answered(appliance, prepare):
    appliance.start_control("-m", 256)
    appliance.start_data()
    client = appliance.tcp
    planes = (appliance.control, appliance.data)
    end_them = prepare(client)
    limits_kib = [private_kib(plane) + GROWTH_LIMIT_KIB for plane in planes]
    end_them()

    deletes_amid_the_sweep = 0
    deadline = time.monotonic() + 60
    while (left := client.stats()["curr_items"]) > 0:
        assert client.set("probe", "v") == b"STORED" and appliance.udp.get("probe") == b"v"
        assert client.delete("probe") == b"DELETED" and appliance.udp.get("probe") is None
        deletes_amid_the_sweep += left < 0.99 * ITEM_COUNT
        assert all(private_kib(plane) < limit for plane, limit in zip(planes, limits_kib))
        assert time.monotonic() < deadline, f"{left} dead items remain"
    print(deletes_amid_the_sweep, "deletes amid the sweep")
    assert deletes_amid_the_sweep >= 3

    stats = client.stats()
    assert stats["reclaimed"] >= ITEM_COUNT and stats["evictions"] == 0
    # The deleted probe stays a while for lease-get, in a page of its own.
    wait_until(lambda: client.stats("slabs")["total_malloced"] <= 1 << 20, "pages to come back")
