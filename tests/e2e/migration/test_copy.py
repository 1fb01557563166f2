# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""`memlane copy` between two servers, and between cluster files."""

import itertools
import os
import pty
import subprocess
import threading
import time

import pytest

from e2e.migration.copying import (AT_ONCE, contents, copy, copy_command, count, keys_of,
                                   side_by_side, store)
from e2e.router.fleet import rows, values_at
from harness import wait_until
from harness.certificates import log_in

ROWS = rows(40)
DAY_S = 86400


@pytest.mark.parametrize("kind", [pytest.param("memcached", marks=pytest.mark.sanitized),
                                  "memlane"])
def test_items_arrive_as_they_were(fleet, kind):
    source, target = fleet.start([kind, "memlane"], layout="", flags=["-m", 64]).servers
    client = source.connect()
    client.set_many(rows(700).items())
    odd = {b"a key\n\0\xff": b"binary", b"%41\xc3\xa9\x01": b"\r\nEND\r\n", b"k" * 250: b"",
           b"noreply": b"1", **{b"large%d" % n: bytes([n]) * 1000000 for n in range(6)}}
    for key, value in odd.items():
        store(client, key, value, b"F4294967295")
    if kind == "memlane":
        store(client, b"versioned", b"v", b"V7 F%d" % 2**40)
    ttls = {b"hour": 3600, b"with ttl": 3600, b"year": int(time.time()) + 365 * DAY_S}
    for key, ttl in ttls.items():
        store(client, key, b"t", b"T%d" % ttl)
    shown = b"f V" if kind == "memlane" else b"f"
    expected = contents(source, shown)
    client.set("stale", "old")
    assert client.command("md stale I") == b"HD" and b" W" in client.command("mg leased N60")

    result = copy(source, target, *[AT_ONCE] * (kind == "memlane"))
    assert contents(target, shown) == expected
    assert (count(result, "copied"), count(result, "marked stale")) == (len(expected), 2)
    assert b" W" in client.command("mg stale"), "its refresh is still some client's to win"
    assert target.stats()["lease_waits"] == 0
    later = contents(target, b"t")
    for key, (_, ttl, *_) in contents(source, b"t").items():
        if key in ttls:
            assert -30 < int(later[key][1][1:]) - int(ttl[1:]) <= 0
        elif key in expected:
            assert later[key][1] == b"t-1"


def test_a_write_to_both_beats_a_copy_under_way_even_if_unchecked(fleet, intercept, spawn):
    def check(flushes, old, new):
        old.connect().set_many(ROWS.items())
        store(old.connect(), b"a b", b"old")

        def write():
            for client in old.connect(), new.connect():
                client.delete("key:1"), client.command("md YSBi b"), client.set("key:2", "newer")
                assert not flushes or client.command("flush_all") == b"OK"
            assert new.connect().get("key:3") is None, "a lease must not look like a value"
            target.once(b"OK\r\n", lambda: (seen.update(contents(new)), checking.set()))
        source, target, seen, checking = intercept(old), intercept(new), {}, threading.Event()
        source.once(b"VA ", write)
        process = spawn(*copy_command(source, target))
        assert process.wait() == 0 and checking.is_set()
        expected = {key: ROWS[key] for key in ROWS.keys() - {b"key:1"}} | {b"key:2": b"newer"}
        assert seen == ({} if flushes else expected) == contents(old)
    side_by_side(fleet, check, [(False,), (True,)])


def test_writes_to_the_source_alone_are_mended(old_and_new, intercept):
    old, new = old_and_new
    old.connect().set_many(ROWS.items())
    source, client = intercept(old), old.connect()
    source.once(b"VA ", lambda: (client.delete("key:1"), client.set("key:2", "newer"),
                                 client.command("touch key:3 100")))
    result = copy(source, new)
    assert contents(new) == contents(old) and count(result, "changed or gone") == 3
    assert 0 < int(new.connect().command("mg key:3 t").split(b"t")[1]) <= 100


def test_a_second_run_mends_and_finishes_one_that_was_killed(fleet, intercept, spawn, tmp_path):
    config = tmp_path / "memlane.conf"
    config.write_text("[memlane]\nlease-seconds = 1\n")
    old = fleet.start(["memcached"], layout="").servers[0]
    new = fleet.start(["memlane"], layout="", flags=["--config", config]).servers[1]
    old.connect().set_many(ROWS.items())
    source, killed = intercept(old), threading.Event()

    def kill_in_a_later_batch(reply):
        if reply.startswith(b"VA ") and len(keys_of(new)) >= 10 and not killed.is_set():
            process.kill()
            killed.set()
    source.hooks.append(kill_in_a_later_batch)
    process = spawn(*copy_command(source, new, "--rate", 200, AT_ONCE))
    wait_until(killed.is_set, "the kill")
    # The leases of the killed run are to lapse soon, but not those of the next.
    config.write_text("[memlane]\nlease-seconds = 60\n")
    new.reload()
    deleted, changed, newer, *rest = contents(new)
    assert contents(new).items() < ROWS.items()
    old.connect().delete(deleted), old.connect().set(changed, "changed")
    new.connect().set(newer, "newer"), new.connect().set("own", "own")
    result = copy(source, new, AT_ONCE, status=1)
    assert contents(new) == contents(old) | {newer: b"newer", b"own": b"own"}
    assert (count(result, "see --prune"), count(result, "the source lacks")) == (1, 1)
    assert count(result, "copied") == len(ROWS) - len(rest) - 2


def test_it_leaves_no_copies_while_one_side_alone_is_written(fleet, intercept):
    def check(side, verb, begins, old, new):
        old.connect().set_many(ROWS.items())
        new.connect().set("own", "own")
        source, client = intercept(old), (old if side == "source" else new).connect()
        numbers = itertools.count()

        def write(_):
            return client.set("key:1", next(numbers)) if verb == "set" else client.delete("key:1")
        if begins == "before":
            source.hooks.append(write)
        else:
            source.once((b"OK\r\n", b"key="), lambda: source.hooks.append(write))
        result = copy(source, new, status=1)
        assert ("nothing was copied" if begins == "before" else "undone") in result.stderr
        assert f"the {side} and not" in result.stderr and contents(new) == {b"own": b"own"}
    side_by_side(fleet, check, [
        ("source", "set", "before"), ("source", "delete", "before"), ("source", "set", "during"),
        ("target", "delete", "before"), ("target", "delete", "during")])


def test_it_leaves_the_refresh_of_a_stale_value_to_the_targets_clients(old_and_new):
    old, new = old_and_new
    client = new.connect()
    client.set("key", "value")
    assert client.command("md key I") == b"HD"
    copy(old, new, AT_ONCE)
    assert b" W" in client.command("mg key")


def test_allow_stale_keeps_the_copies(old_and_new, intercept):
    old, new = old_and_new
    old.connect().set_many(ROWS.items())
    source, client = intercept(old), old.connect()
    source.hooks.append(lambda _: client.delete("other"))
    copy(source, new, "--allow-stale")
    assert contents(new) == ROWS


def test_two_sources_share_a_target_and_refusals_are_counted(fleet):
    first, second = fleet.start(["memcached", "memlane"], layout="").servers
    target = fleet.start(["memlane"], layout="", flags=["-I", "1k"]).servers[2]
    first.connect().set_many(ROWS.items())
    second.connect().set_many([("small", "1"), ("large", "x" * 2000)])
    second.connect().set("brief", "1", ttl=2)
    copy(first, target, AT_ONCE)
    result = copy(second, target, AT_ONCE, status=1)
    assert count(result, "max-item-size") == 1 and contents(target) == ROWS | {b"small": b"1"}


def test_it_waits_for_a_busy_crawler_and_keeps_to_the_rate(old_and_new, intercept):
    old, new = old_and_new
    old.connect().set_many(ROWS.items())
    source = intercept(old)
    refusals = [b"OK\r\nERROR locked try again later\r\n", b"BUSY currently processing\r\n"]
    source.listing_refusals, times = refusals, []
    source.hooks.append(lambda reply: reply.startswith(b"VA ") and times.append(time.monotonic()))
    terminal, device = pty.openpty()
    with open(terminal, "rb", 0) as screen, open(device, "wb", 0) as errors:
        subprocess.run(copy_command(source, new, "--rate=200", AT_ONCE), stderr=errors, check=True)
        assert b"\rcopying: [####################] 40 of 40 keys" in os.read(screen.fileno(), 4096)
    assert contents(new) == ROWS and not refusals
    assert len(times) >= 8 and times[-1] - times[0] > 0.2


@pytest.mark.parametrize("kinds, flags, message", [
    (["memlane", "memcached"], [], "is not memlane"),
    (["memlane", "memlane"], ["-C"], "without -C"),
    (["memlane", "memlane"], ["-X"], "-X"),
])
def test_it_refuses_a_target_that_it_cannot_keep_right(fleet, kinds, flags, message):
    source, target = fleet.start(kinds, layout="", flags=flags).servers
    source.connect().set("key", "value")
    assert message in copy(source, target, status=2).stderr
    assert target.stats()["curr_items"] == 0


def test_each_side_has_its_own_tls_and_password(start_memlane, certificates, tmp_path):
    old = start_memlane("-Y", certificates.wrong_password)
    new = start_memlane(*certificates.mutual_flags, "-Y", certificates.passwords)
    writer, reader = old.connect(), certificates.connect(new.address, "client")
    log_in(writer, password="another"), writer.set_many(ROWS.items()), log_in(reader)
    path = tmp_path / "new.ini"
    path.write_text(f"[pool main]\nservers = {new.endpoint}\n{certificates.client_section}")
    copy(old, path, "--from-auth-file", certificates.passwords, status=2)
    copy(old, path, "--from-auth-file", certificates.wrong_password, AT_ONCE)
    flags = [f"--to-{name}={value}" for name, value in certificates.client_settings.items()]
    again = copy(old, new, "--from-auth-file", certificates.wrong_password, *flags, AT_ONCE)
    assert values_at(reader, ROWS) == ROWS and count(again, "has a value") == len(ROWS)
    reader.close()


def test_between_cluster_files(fleet, tmp_path):
    everything = rows(200)
    fleet.start(4 * ["memlane"], "[pool main]\nservers = {0} {1}\nplacement = pymemcache\n")
    before = fleet.locate(everything)
    for server, keys in zip(fleet.servers, before):
        server.connect().set_many((key, everything[key]) for key in keys)
    old_file = fleet.path.rename(tmp_path / "old.ini")
    fleet.lay_out("[pool main]\nreplica = {1} {2}\nreplica = {3}\n")
    after = fleet.locate(everything, "replica")
    # Left by an earlier layout: on a server that only gives, and on one that gets the key back.
    returning = next(key for key in before[0] if key in after[1])
    fleet.servers[0].connect().set(before[1][0], "ancient")
    fleet.servers[1].connect().set(returning, "ancient")

    result = copy(old_file, fleet.path, AT_ONCE, status=1)
    assert (count(result, "old copies"), count(result, "see --prune")) == (2, 1)
    assert count(result, "stays the same") == len(set(before[1]) & set(after[1]))
    assert count(copy(old_file, fleet.path, "--prune", AT_ONCE), "the source's differ") == 1
    assert set(contents(fleet.servers[1])) == {*before[1], *after[1]}, "the source is untouched"
    copy(fleet.path, fleet.path, "--prune", AT_ONCE)
    for server, keys in list(zip(fleet.servers, after))[1:]:
        assert contents(server) == {key: everything[key] for key in keys}
