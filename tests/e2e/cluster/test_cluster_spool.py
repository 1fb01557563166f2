# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Missed deletes in a file: sharing it, its limits and damage, and a server's return."""

import contextlib
import ctypes
import os
import shutil
import signal
import struct
import time
from pathlib import Path

import pytest

from harness.libmemlane import ADD, DELETE, GET, OVER_TCP, SET, Batch, Refused, request
from e2e.cluster.database import rows, statuses_of, values_of
from e2e.cluster.layouts import guttered
from harness import run, wait_until

pytestmark = pytest.mark.sanitized

# Offsets in the file.
FORMAT, BOOT_ID, HEAD, RECORDS = 8, 20, 56, 80
CLONE_NEWNS = 0x20000


@pytest.fixture
def connect(connect, spool):
    return lambda layout, **options: connect(layout, **{
        "spool": spool, "rejoin_delay_ms": 0, **options})


@pytest.fixture
def host(hosts):
    return hosts[0].start()


@pytest.fixture
def path(spool, host):
    return spool / f"{host.name.replace(':', '-')}.spool"


@contextlib.contextmanager
def forked(work):
    """Runs `work` in a child, which is killed after the block. Gives a function that awaits it."""
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)

    def succeeds():
        return os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT).si_status == 0
    try:
        yield succeeds
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def miss_deletes(client, host, keys):
    """Leaves the host dead, holding those keys and one more."""
    client.set_many({**keys, "kept": b"value"})
    host.kill()
    assert statuses_of(client.run(request(DELETE, key) for key in keys)) == {"queued"}


def assert_recovers(client, host, keys, by_flush):
    host.start()
    assert client.settle() == "ok"
    assert statuses_of(client.get_many(keys)) == {"miss"}
    assert host.get("kept") == (None if by_flush else b"value")
    assert client.counter_of(host, "spool_bytes") == client.counter_of(host, "needs_flush") == 0


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def test_a_client_that_saw_no_failure_replays_anothers_deletes(host, connect, path):
    writer, reader = connect([host]), connect([host])
    miss_deletes(writer, host, data := rows(100))
    assert reader.counter_of(host, "spool_bytes") == path.stat().st_size - RECORDS > 0
    host.start()
    assert statuses_of(reader.get_many(data)) == {"miss"}
    assert (reader["deletes_replayed"], path.stat().st_size) == (100, RECORDS)
    assert writer.settle() == "ok" and writer["deletes_replayed"] == 0


def test_two_processes_add_to_one_spool_at_once(host, connect):
    client = connect([host])
    client.set_many({**(data := rows(1000)), "kept": b"value"})
    host.kill()

    def delete(keys):
        own = connect([host])
        assert {own.delete(key) for key in keys} == {"queued"}
    with (forked(lambda: delete(list(data)[::2])) as one,
          forked(lambda: delete(list(data)[1::2])) as other):
        assert one() and other()
    assert_recovers(client, host, data, by_flush=False)
    assert client["deletes_replayed"] == 1000


def test_a_replay_goes_on_where_a_killed_process_left_it(host, connect):
    client = connect([host])
    miss_deletes(client, host, data := rows(6000))
    whole_bytes = client.counter_of(host, "spool_bytes")
    host.start()

    def replay_a_part():
        own = connect([host])
        wait_until(lambda: own.process(10) or own.counter_of(host, "spool_bytes") < whole_bytes)
        signal.pause()
    with forked(replay_a_part):
        wait_until(lambda: client.counter_of(host, "spool_bytes") < whole_bytes, "the first part")
        assert client.settle(100) == "timed out" and client["deletes_replayed"] == 0
        assert host.get("key:5999") == data["key:5999"]
        assert client.run([request(GET, "key:5999")], timeout_ms=50)[0].value is None
    assert client.settle() == "ok" and 0 < client["deletes_replayed"] < 6000
    assert statuses_of(client.get_many(data)) == {"miss"} and host.get("kept") == b"value"


@pytest.mark.parametrize("spool_limit", ["1m", 0], ids=["deletes", "a flush"])
def test_a_client_that_is_no_longer_called_holds_up_no_replay(host, connect, spool_limit):
    idle, busy = connect([host], spool_limit=spool_limit), connect([host], tcp_timeout_ms=100)
    miss_deletes(idle, host, {"first": "old"})
    host.start()
    wait_until(lambda: idle.process(10) or idle["server_recoveries"], "the probe")
    assert idle.counter_of(host, "up") == 0
    assert busy.settle() == "ok" and host.get("first") is None

    # The acknowledgement that comes at last must not be taken for this delete's.
    host.set("other", b"old")
    host.kill()
    assert busy.delete("other") == "queued"
    idle.process(10)
    idle.process(10)
    host.start()
    assert idle.settle() == "ok" and host.get("other") is None


def test_past_its_limit_a_spool_gives_way_to_a_flush(host, connect, path):
    client = connect([host], spool_limit="1k")
    miss_deletes(client, host, data := rows(100))
    assert client.counter_of(host, "needs_flush") == 1 and path.stat().st_size == RECORDS
    client.close()
    assert_recovers(connect([host]), host, data, by_flush=True)


def test_a_server_that_forbids_the_flush_is_not_read(hosts, connect):
    client = connect([hosts[0].start("-F")], spool_limit=0)
    miss_deletes(client, hosts[0], rows(1))
    hosts[0].start("-F")
    wait_until(lambda: client.process(10) or client["server_failures"] > 1, "the refusal")
    assert client.get("key:0").status == "unavailable"


def test_a_full_disk_costs_a_flush(host, connect, spool):
    def fill_the_disk():
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        run("mount", "--make-rprivate", "/")
        run("mount", "-t", "tmpfs", "-o", "size=16k", "spool", spool)
        client = connect([host])
        assert statuses_of(client.run(request(DELETE, key) for key in data)) == {"queued"}
        assert client.counter_of(host, "needs_flush") == 1
        with contextlib.suppress(OSError):
            (spool / "other").write_bytes(bytes(20000))
        with pytest.raises(Refused, match="No space left"):
            connect([host, "127.0.0.1:11211"])
        os.write(may_start, b"x")
        assert client.settle() == "ok"
    connect([host], spool=None).set_many(data := rows(2000))
    host.kill()
    has_filled, may_start = os.pipe()
    with forked(fill_the_disk) as succeeds, open(has_filled, "rb") as pipe:
        os.close(may_start)
        assert pipe.read(1)
        host.start()
        assert succeeds()
    assert statuses_of(connect([host], spool=None).get_many(data)) == {"miss"}


@pytest.mark.parametrize("damage", [
    lambda path: os.truncate(path, path.stat().st_size - 3),
    lambda path: os.truncate(path, RECORDS),
    lambda path: overwrite(path, RECORDS + 100, bytes(50)),
    lambda path: overwrite(path, path.read_bytes().index(b"key:7"), b"K"),
    lambda path: overwrite(path, HEAD, struct.pack("=Q", 3)),
    lambda path: overwrite(path, HEAD, struct.pack("=Q", 1 << 40)),
    lambda path: overwrite(path, BOOT_ID, 36 * b"0"),
], ids=["cut", "no records", "zeros", "a changed key", "a bad start", "a start past the end",
        "unsynced in another boot"])
def test_records_that_cannot_be_trusted_cost_a_flush(host, connect, path, damage):
    client = connect([host])
    miss_deletes(client, host, data := rows(20))
    client.close()
    damage(path)
    assert_recovers(connect([host]), host, data, by_flush=True)


def test_a_spool_names_its_boot_until_it_is_synced(host, connect, path):
    client = connect([host])
    miss_deletes(client, host, rows(1))
    assert path.read_bytes()[BOOT_ID:HEAD] == Path(
        "/proc/sys/kernel/random/boot_id").read_bytes().strip()
    client.close()
    assert path.read_bytes()[BOOT_ID:HEAD] == bytes(36)


@pytest.mark.parametrize("damage, words", [
    (lambda path: os.truncate(path, RECORDS - 1), "is not a spool, or is damaged"),
    (lambda path: overwrite(path, 0, b"?"), "is not a spool, or is damaged"),
    (lambda path: overwrite(path, FORMAT, struct.pack("=I", 2)), "has spool format 2"),
], ids=["cut", "magic", "newer"])
def test_a_header_that_cannot_be_read_is_refused_and_left_alone(host, connect, path, damage, words):
    connect([host]).close()
    damage(path)
    before = path.read_bytes()
    with pytest.raises(Refused, match=f"{path.name} {words}"):
        connect([host])
    assert path.read_bytes() == before


def miss_each_kind_of_delete(client):
    assert [client.delete("plain"), client.delete("held", holdoff_s=600),
            client.delete("buried", version=7, ttl_s=600),
            client.delete("newer", version=7, ttl_s=600)] == 4 * ["queued"]


@pytest.mark.parametrize("source", ["memory", "spool", "saved spool"])
def test_hold_offs_and_tombstones_are_replayed_as_such(host, connect, spool, path, source):
    """A later release must open the saved spool, so never replace it."""
    options = dict(spool=None) if source == "memory" else {}
    client = connect([host], **options)
    client.set_many(dict.fromkeys(["plain", "held", "buried"], "old"), version=5)
    client.set("newer", "value", version=9)
    host.kill()
    if source != "saved spool":
        miss_each_kind_of_delete(client)
    if source != "memory":
        client.close()
        if source == "saved spool":
            shutil.copy(Path(__file__).with_name("format-1.spool"), path)
        client = connect([host])
    host.start()
    assert client.settle() == "ok"
    assert values_of(client.get_many(["plain", "held", "buried", "newer"])) == {
        "plain": None, "held": None, "buried": None, "newer": b"value"}
    assert [client.do(ADD, key, "value").status for key in ("plain", "held")] == ["ok", "refused"]
    assert [client.set("buried", "value", version=version) for version in (6, 8)] == [
        "refused", "ok"]


@pytest.mark.parametrize("is_in_flight", [False, True], ids=["a new get", "a get that is retried"])
def test_a_restarted_server_is_not_read_for_the_rejoin_delay(host, connect, is_in_flight):
    reader = connect([host], rejoin_delay_ms=400)
    reader.set("key", "old")
    with Batch(reader, [request(GET, "key", options=OVER_TCP * is_in_flight)]) as batch:
        with host.frozen():
            if is_in_flight:
                batch.start()
                reader.process()
            host.kill()
        host.start()
        returned_s = time.monotonic()
        if not is_in_flight:
            batch.start()
        wait_until(lambda: reader.process(10) or batch.results[0].status != "pending")
        assert batch.results[0].value == b"old" and time.monotonic() - returned_s > 0.39


def test_a_server_is_not_read_while_it_has_the_notice_of_a_replay(hosts, host, connect):
    reader = connect(guttered(host, hosts[1].start()), rejoin_delay_ms=5)
    reader.set("key", "value")
    host.kill()
    assert reader.get("key").server == hosts[1].name
    host.start()
    asked = host.stats()["get_hits"]

    def renew_notice():
        host.command("set memlane-replaying 0 2 1\r\n1")
        return reader.process(10) or host.stats()["get_hits"] > asked + 3
    wait_until(renew_notice, "its probes")
    assert reader.get("key").server == hosts[1].name
    host.command("delete memlane-replaying")
    wait_until(lambda: reader.get("key").value == b"value", "its return")


@pytest.mark.parametrize("count, gives_notice", [(100, False), (3000, True)], ids=["short", "long"])
def test_only_a_long_replay_gives_notice(host, connect, relay_to, count, gives_notice):
    relay = relay_to(host)
    writer = connect(relay.names, tcp_timeout_ms=100)
    with host.frozen():
        assert statuses_of(writer.run(request(DELETE, key) for key in rows(count))) == {"queued"}
        writer.close()
    assert connect(relay.names).settle() == "ok"
    start, _, _ = relay.streams[-1].partition(b"delete ")
    assert (b"set memlane-replaying 0 2 1\r\n" in start) == gives_notice


def test_no_client_replays_while_anothers_old_connection_may_yet_store(host, connect, relay_to):
    relay = relay_to(host)
    writer = connect(relay.names, tcp_timeout_ms=500)
    wait_until(lambda: writer.delete("key") == "miss")
    with relay.stalling():
        assert writer.do(SET, "key", "late").status == "queued"
        other = connect(relay.names)
        assert other.settle(100) == "timed out"
    wait_until(lambda: host.stats()["cmd_set"], "the late value")
    assert writer.settle() == other.settle() == "ok"
    assert host.get("key") is None


@pytest.mark.parametrize("loss", [0.2, 1])
def test_a_lost_datagram_is_made_up_for_over_tcp(host, connect, relay_to, loss):
    relay = relay_to(host)
    client = connect(relay.names, when_lost="tcp", udp_timeout_ms=50, udp_keys=4)
    client.set_many(data := rows(300))
    relay.loss = loss
    assert values_of(client.get_many(data)) == data
    assert client["udp_requests_lost"] > 0 == client["lost"] == client["server_failures"]
    assert client["reads_udp"] + client["reads_tcp"] == 300
