# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A key that moves to another server and back does not meet its old value."""

import itertools
import signal
import threading

import pytest

from e2e.router.fleet import MIXED, ONE_POOL, delete_all, rows, values_at
from harness import wait_until

OLD, NEW = rows(300, value="old"), rows(300, value="new")
LAYOUTS = {"added": "[pool main]\nservers = {0} {1} {2} {3}\n",
           "removed": "[pool main]\nservers = {0} {1}\n",
           "weighted": "[pool main]\nservers = {0}:3 {1} {2}\n"}


def owners(fleet):
    return {key: number for number, keys in enumerate(fleet.locate(OLD)) for key in keys}


def change(fleet, router, layout, how):
    fleet.lay_out(layout)
    if how == "reload":
        router.reload()
        return router
    router.kill()
    return fleet.restart(router)


@pytest.mark.parametrize("hows", [("reload", "reload"), ("reload", "restart"),
                                  ("restart", "restart")], ids="-".join)
@pytest.mark.parametrize("server_is", LAYOUTS)
def test_there_and_back(fleet, server_is, hows):
    router = fleet.start([*MIXED, "memlane"]).router("-t", 2)
    router.connect().set_many(OLD.items())
    before = owners(fleet)
    router = change(fleet, router, LAYOUTS[server_is], hows[0])
    moved = [key for key, owner in owners(fleet).items() if owner != before[key]]
    unmoved = {key: OLD[key] for key in OLD.keys() - moved}
    assert len(moved) > 20 and values_at(router.connect(), OLD) == unmoved
    delete_all(router.connect(), moved[::2])
    router.connect().set_many((key, NEW[key]) for key in moved[1::2])

    router = change(fleet, router, ONE_POOL, hows[1])
    assert values_at(router.connect(), OLD) == unmoved

    # The servers that had the keys meanwhile must not keep theirs either.
    delete_all(router.connect(), moved)
    router = change(fleet, router, LAYOUTS[server_is], hows[1])
    assert values_at(router.connect(), OLD) == unmoved


def test_a_fill_also_deletes_where_the_key_was(fleet):
    router = fleet.start([*MIXED, "memlane"]).router("--lease-prefix", "key:")
    client = router.connect()
    client.set_many(OLD.items())
    change(fleet, router, LAYOUTS["added"], "reload")
    moved = OLD.keys() - values_at(client, OLD)
    client.set_many((key, NEW[key]) for key in moved)
    assert router.stats()["fills"] == len(moved) > 20
    change(fleet, router, ONE_POOL, "reload")
    assert values_at(client, moved) == {}


def test_a_reload_that_fails_on_a_spool_moves_nothing(fleet, tmp_path):
    router = fleet.start(4 * ["memlane"]).router()
    router.connect().set_many(OLD.items())
    [directory] = tmp_path.glob("spool-*")
    (directory / f"127.0.0.1-{fleet.servers[3].port}.spool").write_text("damaged")
    fleet.lay_out("[pool main]\nservers = {3}\n")
    router.send_signal(signal.SIGHUP)
    wait_until(lambda: router.stats()["reload_failed"], "the failure")
    change(fleet, router, ONE_POOL, "reload")
    assert values_at(router.connect(), OLD) == OLD


def test_connections_are_accepted_while_a_reload_waits_for_a_server(fleet):
    router = fleet.start(4 * ["memlane"]).router()
    router.connect().set("key", "value")
    fleet.lay_out(LAYOUTS["added"])
    with fleet.servers[3].frozen():
        before = fleet.servers[0].stats()["total_connections"]
        router.send_signal(signal.SIGHUP)
        probes = itertools.count(1)
        wait_until(lambda: fleet.servers[0].stats()["total_connections"] > before + next(probes),
                   "the new client's connection")
        assert router.connect().get("key") == b"value" and "reloaded" not in router.log


@pytest.mark.sanitized
def test_connections_that_write_throughout_never_read_an_older_value(fleet):
    router = fleet.start([*MIXED, "memlane"]).router("-t", 2)
    is_over, faults, rounds = threading.Event(), [], [0, 0]

    def write_and_read(number):
        writer, reader = router.connect(), router.connect()
        while not is_over.is_set():
            data = rows(40, f"{number}:", value=rounds[number])
            writer.set_many(data.items())
            faults.extend(values_at(reader, data).items() - data.items())
            rounds[number] += 1
    threads = [threading.Thread(target=write_and_read, args=[number]) for number in range(2)]
    for thread in threads:
        thread.start()
    try:
        for layout in 3 * [*LAYOUTS.values(), ONE_POOL]:
            change(fleet, router, layout, "reload")
            seen = max(rounds)
            router.wait_for(lambda: min(rounds) > seen, "another round of each")
    finally:
        is_over.set()
        for thread in threads:
            thread.join()
    assert not faults
