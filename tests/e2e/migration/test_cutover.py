# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The recipe of docs/migration.md, and the mirror that it rests on."""

import random
import threading

import pytest

from e2e.migration.application import Application
from e2e.migration.copying import AT_ONCE, contents, copy, count
from e2e.router.fleet import values_at
from harness import wait_until

LAYOUT = """
[cluster old]
mode = %s
[cluster new]
mode = %s
[pool old]
cluster = old
servers = %s
placement = pymemcache
[pool new]
cluster = new
servers = %s
"""
PREPARED, MIRRORED = ("serving", "drained"), ("serving", "mirror")
SWITCHED, DONE = ("mirror", "serving"), ("drained", "serving")
# The kinds of the servers, and those of the old cluster and the new.
REPLACING = ["memcached", "memcached", "memlane", "memlane"], "{0} {1}", "{2} {3}"
GROWING = 3 * ["memlane"], "{0} {1}", "{0} {1} {2}"
ONE_EACH = ["memcached", "memlane"], "{0}", "{1}"


class Cutover:
    def __init__(self, fleet, kinds, *servers, modes=PREPARED):
        self.fleet, self.servers = fleet, list(servers)
        fleet.start(kinds, LAYOUT % (*modes, *servers))
        self.routers = [fleet.router("-t", 2), fleet.router()]

    def move_to(self, modes, between=lambda: None):
        """The hosts change one after the other."""
        self.fleet.lay_out(LAYOUT % (*modes, *self.servers))
        for router in self.routers:
            router.reload()
            between()

    def copy(self, *flags):
        return copy("old", "new", "--cluster", self.fleet.path, *flags)

    def held_by(self, cluster, keys):
        held, owned = {}, self.fleet.locate(keys, flags=["--from", cluster])
        for server, own in zip(self.fleet.servers, owned):
            held |= values_at(server.connect(), own) if own else {}
        return held


@pytest.mark.parametrize("change", [pytest.param(REPLACING, marks=pytest.mark.sanitized), GROWING],
                         ids=["replacing", "growing"])
def test_there_back_and_there_again_with_no_stale_value_and_no_miss(fleet, change):
    cutover = Cutover(fleet, *change)
    with Application(cutover.routers) as application:
        cutover.move_to(MIRRORED, application.go_on)
        cutover.copy()
        for modes in SWITCHED, MIRRORED, SWITCHED, DONE:
            cutover.move_to(modes, application.go_on)
    assert (application.wrong, application.misses) == ([], []) and application.hits > 1000
    keys = [key.encode() for key in application.truth]
    assert cutover.held_by("new", keys) == application.expected()


def test_a_piped_dump_in_place_of_the_copy_brings_old_values_back(fleet):
    cutover = Cutover(fleet, *ONE_EACH)
    with Application(cutover.routers) as application:
        cutover.move_to(MIRRORED)
        dump = contents(fleet.servers[0])
        application.overwrite("idle:0")
        fleet.servers[1].connect().set_many(pair for pair in dump.items() if pair[1] is not None)
        cutover.move_to(SWITCHED, application.go_on)
        wait_until(lambda: ("idle:0", b"0", (b"1",)) in application.wrong, "a stale read")


@pytest.mark.parametrize("modes", [PREPARED, MIRRORED], ids="-".join)
def test_a_copy_that_overtakes_a_write_is_deleted(fleet, modes):
    client = Cutover(fleet, *ONE_EACH, modes=modes).routers[0].connect()
    old, new = fleet.servers
    for request in "delete key\r\n", "set key 0 0 3\r\nnew\r\n", "flush_all\r\n":
        client.set("key", "old")
        target = new.connect()
        target.set("key", "old")
        with old.frozen():
            client.send(request)
            wait_until(lambda: target.get("key") is None, "the first delete")
            target.set("key", "old")
        client.read_line()
        is_mirrored = modes == MIRRORED and request.startswith("set")
        assert target.get("key") == (b"new" if is_mirrored else None)


def test_what_a_trial_left_in_the_new_cluster_is_never_read(fleet):
    cutover = Cutover(fleet, *ONE_EACH, modes=MIRRORED)
    client, new = cutover.routers[0].connect(), fleet.servers[1]
    client.set("same", "1")
    fleet.servers[0].connect().set("changed", "newer")
    new.connect().set_many([("changed", "trial"), ("deleted", "trial")])
    assert client.get("deleted") is None
    assert count(cutover.copy(AT_ONCE), "the source's differ") == 2
    assert contents(new) == {b"same": b"1", b"changed": b"newer"}


@pytest.mark.parametrize("modes", [SWITCHED, DONE], ids="-".join)
def test_no_copy_is_made_from_a_cluster_that_does_not_serve(fleet, modes):
    fleet.start(ONE_EACH[0], LAYOUT % (*modes, *ONE_EACH[1:]))
    fleet.servers[1].connect().set("key", "value")
    result = copy("old", "new", "--cluster", fleet.path, "--prune", status=2)
    assert "'old' does not serve" in result.stderr
    assert contents(fleet.servers[1]) == {b"key": b"value"}


def test_a_touch_does_not_lengthen_the_life_of_a_later_value(fleet, intercept):
    cutover = Cutover(fleet, *ONE_EACH)
    old = intercept(fleet.servers[0])
    cutover.servers[0] = old.endpoint
    cutover.move_to(MIRRORED)
    toucher, setter = (router.connect() for router in cutover.routers)
    toucher.set("key", "old")
    old.once(b"TOUCHED", lambda: setter.set("key", "brief", ttl=100))
    assert toucher.command("touch key 5000") == b"TOUCHED"
    line, value = fleet.servers[1].connect().meta("mg key t v")
    assert value == b"brief" and 0 < int(line.split()[2][1:]) <= 100


def test_a_mirror_has_the_flags_and_no_longer_a_life(fleet):
    client = Cutover(fleet, *ONE_EACH, modes=SWITCHED).routers[0].connect()
    mirror = fleet.servers[0].connect()

    def flags_and_ttl():
        _, flags, ttl = mirror.command("mg key f t").split()
        return int(flags[1:]), int(ttl[1:])
    client.set("key", "value", ttl=1000, flags=7)
    assert flags_and_ttl()[0] == 7 and 900 < flags_and_ttl()[1] <= 998
    client.command("touch key 500")
    assert 400 < flags_and_ttl()[1] <= 500
    client.command("mg key T100")
    assert 0 < flags_and_ttl()[1] <= 98
    fleet.servers[0].kill()
    assert client.set("key", "newer") == b"STORED" and client.get("key") == b"newer"


@pytest.mark.sanitized
@pytest.mark.parametrize("hosts_agree", [True, False])
def test_writers_of_the_same_keys_leave_no_two_values(fleet, hosts_agree):
    cutover = Cutover(fleet, *ONE_EACH, modes=MIRRORED)
    if not hosts_agree:
        fleet.lay_out(LAYOUT % (*SWITCHED, *ONE_EACH[1:]))
        cutover.routers[1].reload()
    keys = [b"key:%d" % number for number in range(1500)]
    barrier = threading.Barrier(2, timeout=60)

    def write(number):
        client, generator = cutover.routers[number].connect(), random.Random(number)
        for start in range(0, len(keys), 10):
            barrier.wait()
            client.send(b"".join(
                b"set %b 0 0 1\r\n%d\r\n" % (key, number) if generator.random() < 0.7
                else b"delete %b\r\n" % key for key in keys[start:start + 10]))
            for _ in range(10):
                client.read_line()
    threads = [threading.Thread(target=write, args=[number]) for number in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    old, new = (values_at(server.connect(), keys) for server in fleet.servers)
    compared = new.keys() if hosts_agree else new.keys() & old.keys()
    assert len(compared) > 10 and [key for key in compared if old.get(key) != new[key]] == []
