# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""While the data plane is stopped no memory is reused, and the cache must not pay for that."""

import itertools
import signal
import time

import pytest

from harness import wait_until

VALUE = b"v" * 1000
OUT_OF_MEMORY = b"SERVER_ERROR out of memory"
RECOVERY_LIMIT_S = 5


@pytest.fixture
def stalled(appliance):
    """A full cache whose data plane is stopped, and which has begun to refuse sets."""
    appliance.start_control("-m", 16)
    appliance.start_data()
    client = appliance.tcp
    client.set_many((f"old:{number}", VALUE) for number in range(20_000))
    appliance.full = client.stats()
    assert appliance.full["evictions"] > 0
    appliance.data.send_signal(signal.SIGSTOP)
    numbers = itertools.count()
    wait_until(lambda: any(client.set(f"new:{next(numbers)}", VALUE).startswith(OUT_OF_MEMORY)
                           for _ in range(100)), "a set to be refused")
    return appliance


def test_refused_sets_evict_nothing(stalled):
    client = stalled.tcp
    before = client.stats()
    assert before["readers_stalled"] and before["curr_items"] > 0.98 * stalled.full["curr_items"]
    # Several times what the store holds, in every kind of size class.
    client.set_many((f"flood:{number}", b"x" * (10 << number % 12)) for number in range(20_000))
    after = client.stats()
    assert after["store_no_memory"] - before["store_no_memory"] > 19_000
    assert after["evictions"] == before["evictions"]
    assert after["curr_items"] >= before["curr_items"]


def test_old_values_can_still_be_removed(stalled):
    client = stalled.tcp
    keys = list(client.get_many([f"old:{number}" for number in range(20_000)]))
    deleted, held_off, overwritten = keys[:200], keys[200:400], keys[400:600]
    for key in deleted:
        assert client.delete(key) == b"DELETED"
    for key in held_off:
        assert client.command(b"delete %b 600" % key) == b"DELETED"
        assert client.set(key, "late fill", verb="add") == b"NOT_STORED"
    for key in overwritten:
        assert client.set(key, VALUE.upper()).startswith(OUT_OF_MEMORY)
    assert list(client.get_many(keys)) == keys[600:]

    stalled.data.send_signal(signal.SIGCONT)
    stalled.await_fast_path(keys[600], VALUE)
    assert not any(stalled.udp.get(key) for key in keys[:600])
    assert client.set(held_off[0], "late fill", verb="add") == b"NOT_STORED"


@pytest.mark.parametrize("number", [signal.SIGCONT, signal.SIGKILL], ids=["resumes", "dies"])
def test_service_is_back_soon_after_it(stalled, number):
    began = time.monotonic()
    if number == signal.SIGKILL:
        stalled.data.kill()
    else:
        stalled.data.send_signal(number)
    wait_until(lambda: stalled.tcp.set("back", VALUE) == b"STORED", "a set to land")
    assert stalled.udp.get("back") == VALUE
    assert time.monotonic() - began < RECOVERY_LIMIT_S
    stalled.control.wait_for_log("stall is over")


@pytest.mark.parametrize("size_mib", [7, 33])
def test_a_resize_waits_for_it(stalled, store_path, size_mib):
    """The stopped lcore may be reading the pages that would go, and has not mapped new ones."""
    client = stalled.tcp
    evictions = client.stats()["evictions"]
    assert client.command(f"cache_memlimit {size_mib}") == b"OK"
    time.sleep(0.2)
    stats = client.stats()
    assert (stats["resizing"], stats["evictions"]) == (1, evictions)
    assert store_path.stat().st_size == 16 << 20
    stalled.data.send_signal(signal.SIGCONT)
    wait_until(lambda: not client.stats()["resizing"], "the resize")
    assert store_path.stat().st_size == size_mib << 20
    client.set_many((f"later:{number}", VALUE) for number in range(20_000))
    stalled.await_fast_path("later:19999", VALUE)


def test_a_new_control_plane_waits_for_it_too(stalled):
    """Retired chunks look free after a kill, and the stopped lcore may be reading any of them."""
    item_count = stalled.tcp.stats()["curr_items"]
    stalled.control.kill()
    stalled.start_control("-m", 16)
    replies = [stalled.tcp.set(f"later:{number}", VALUE) for number in range(100)]
    assert all(reply.startswith(OUT_OF_MEMORY) for reply in replies)
    assert stalled.tcp.stats()["curr_items"] > 0.98 * item_count
    stalled.data.send_signal(signal.SIGCONT)
    wait_until(lambda: stalled.tcp.set("back", VALUE) == b"STORED", "a set to land")
