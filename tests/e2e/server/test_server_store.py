# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A store that outlives the program, and files that it must leave alone."""

import lzma
import os
import re
import signal
import struct
import time
from pathlib import Path

import pytest
from control_program import EXIT_FAILURE, MIB, refusal
from harness import ROOT, free_port, program, run

pytestmark = pytest.mark.sanitized

SIZE_MIB = 8
FORMAT_VERSION_OFFSET = 8
BOOT_ID = Path("/proc/sys/kernel/random/boot_id").read_bytes()


@pytest.fixture
def start(start_memlane, store_path):
    return lambda *flags, **options: start_memlane("--store", store_path, "-m", SIZE_MIB, *flags,
                                                   **options)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_keeps_what_was_acknowledged(start, ending):
    first = start()
    client = first.connect()
    values = {b"key%d" % number: os.urandom(number % 200) for number in range(5000)}
    values[b"large"] = os.urandom(500000)
    client.set_many(values.items())
    client.set("deleted", "x")
    client.delete("deleted")
    client.set("timed", "x", ttl=1000)
    old_cas = client.get_many(["timed"], "gets")[b"timed"].cas
    first.stop(ending)

    client = start(port=first.port).connect()
    assert {key: value.data for key, value in client.get_many(values).items()} == values
    assert client.get("deleted") is None
    assert 900 < int(client.command("mg timed t").removeprefix(b"HD t")) <= 1001
    assert client.stats()["curr_items"] == len(values) + 1
    client.set("timed", "y")
    assert client.get_many(["timed"], "gets")[b"timed"].cas > old_cas


@pytest.mark.parametrize("limit, kept", [("1h", b"value"), ("1", None)])
def test_a_long_outage_starts_cold(start, limit, kept):
    first = start()
    first.connect().set("key", "value")
    first.kill()
    time.sleep(0 if kept else 2.1)
    assert start("--cold-after", limit).connect().get("key") == kept


@pytest.mark.parametrize("flags", [(), ("--discard-store",)])
def test_a_second_writer_is_refused(start, store_path, flags):
    client = start().connect()
    client.set("key", "value")
    line = refusal("-p", free_port(), "--store", store_path, "-m", SIZE_MIB, *flags,
                   status=EXIT_FAILURE)
    assert str(store_path) in line and "in use" in line
    assert client.get("key") == b"value"


def newer_format(image):
    return (image[:FORMAT_VERSION_OFFSET] + struct.pack("=I", 999)
            + image[FORMAT_VERSION_OFFSET + 4:])


@pytest.mark.parametrize("spoil, cause", [
    pytest.param(lambda image: b"a shopping list\n", "not a memlane store", id="short"),
    pytest.param(lambda image: b"?" * len(image), "not a memlane store", id="foreign"),
    pytest.param(lambda image: image[:MIB], "truncated", id="truncated"),
    pytest.param(newer_format, "format 999", id="newer"),
])
def test_an_unusable_file_is_left_alone_until_discarded(start, store_path, spoil, cause):
    first = start()
    first.connect().set("key", "value")
    first.stop()
    image = spoil(store_path.read_bytes())
    store_path.write_bytes(image)

    line = refusal("-p", free_port(), "--store", store_path, "-m", SIZE_MIB, status=EXIT_FAILURE)
    assert cause in line and "--discard-store" in line
    assert store_path.read_bytes() == image

    client = start("--discard-store").connect()
    assert client.get("key") is None
    assert client.set("key", "new") == b"STORED"


def test_discarding_spares_a_store_that_can_be_adopted(start):
    first = start()
    first.connect().set("key", "value")
    first.stop()
    assert start("--discard-store").connect().get("key") == b"value"


@pytest.mark.parametrize("size_mib", [SIZE_MIB // 2, SIZE_MIB * 8])
def test_a_restart_with_another_size_keeps_the_cache(start, tmp_path, store_path, size_mib):
    (tmp_path / "ini").write_text("[pool a]\nprefix = a:\nshare = 50%\n")
    first = start()
    first.connect().set("key", "value")
    first.kill()
    second = start("-m", size_mib, "--config", tmp_path / "ini", "--discard-store")
    second.wait_for_log(f"resized the store from {SIZE_MIB} to {size_mib} MB")
    client = second.connect()
    assert client.get("key") == b"value" and client.stats()["limit_maxbytes"] == size_mib * MIB
    assert store_path.stat().st_size == size_mib * MIB
    assert client.set("a:key", "x") == client.set("key", bytes(1000000)) == b"STORED"


def test_a_new_store_replaces_one_whose_pages_do_not_suit_if_nothing_must_be_kept(start):
    start().stop()
    server = start("-m", 256)
    assert server.stats("settings")["page_size"] == 256 * 1024
    server.connect().set("key", "value")
    server.stop()
    server = start()
    server.wait_for_log("stays at 256 MB.* cannot go below 16 MB")
    assert server.connect().get("key") == b"value" and server.stats()["resize_failed"] == 1
    server.stop()
    assert start("--discard-store").stats()["limit_maxbytes"] == SIZE_MIB * MIB


@pytest.mark.parametrize("size, reply", [
    ("", b"ERROR"), ("-1", b"ERROR"), ("1g", b"ERROR"), ("1", b"MEMLIMIT_TOO_SMALL"),
    ("1073741824", b"give megabytes"), ("262144", b"are free"), ("3", b"max-item-size"),
    ("5", b"shares would be 4.0 MB of 5")])
def test_cache_memlimit_says_why_it_refuses(start, tmp_path, size, reply):
    (tmp_path / "ini").write_text("[pool a]\nprefix = a:\nshare = 4m\n")
    server = start("-I", "2m", "--config", tmp_path / "ini")
    assert reply in server.connect().command(f"cache_memlimit {size}")
    assert server.stats("settings")["maxbytes"] == SIZE_MIB * MIB


@pytest.mark.parametrize("size_mib, flags, expected", [
    (12, (), (b"value", 12)), (20, (), (b"value", SIZE_MIB)),
    (20, ("--cold-after", "auto"), (None, SIZE_MIB))])
@pytest.mark.root
def test_a_store_takes_only_a_size_that_fits(start, store_path, spawn, size_mib, flags, expected):
    holder = spawn("unshare", "--mount", "sh", "-c",
                   'mount -t tmpfs -o size=16m none "$0" && echo ready && exec sleep infinity',
                   store_path.parent)
    holder.wait_for_log("ready")
    wrapper = ("nsenter", "--mount", "--target", holder.pid)
    first = start(wrapper=wrapper)
    first.connect().set("key", "value")
    first.kill()
    second = start("-m", size_mib, "--discard-store", *flags, wrapper=wrapper)
    second.wait_for(lambda: not second.stats()["resizing"], "the resize")
    assert (second.connect().get("key"), second.stats()["limit_maxbytes"] // MIB) == expected
    assert (f"stays at {SIZE_MIB} MB" in second.log) == (size_mib == 20)


@pytest.mark.parametrize("ending, kept", [(signal.SIGTERM, b"value"), (signal.SIGKILL, None)])
def test_only_a_cleanly_stopped_store_outlives_a_reboot(start_memlane, tmp_path, ending, kept):
    flags = "--store", tmp_path / "store", "-m", SIZE_MIB
    start_memlane(*flags).stop()
    server = start_memlane(*flags)
    server.connect().set("key", "value")
    server.stop(ending)
    image = (tmp_path / "store").read_bytes()
    (tmp_path / "store").write_bytes(image.replace(BOOT_ID, BOOT_ID[::-1]))
    server = start_memlane(*flags)
    assert server.connect().get("key") == kept
    assert ("may be torn" in server.log) == (kept is None)


def test_an_upgrade_from_a_release_without_a_run_record_keeps_the_cache(start, store_path):
    image = bytearray(lzma.decompress((ROOT / "tests/e2e/store/images/format-1.xz").read_bytes()))
    # The heartbeat's wall time lies in front of the boot id.
    offset = re.search(rb"[0-9a-f-]{36}\n", image).start() - 8
    image[offset:offset + 8] = struct.pack("=Q", int(time.time() * 1000))
    store_path.write_bytes(image)
    server = start("-m", 2, "--cold-after", "auto")
    assert server.connect().get("key:7") == b"7"
    # Its clients are unknown, so a crash counts even before any of them has written again.
    server.kill()
    assert start("-m", 2, "--cold-after", "auto").connect().get("key:7") is None


def test_a_large_store_is_served_before_it_is_rebuilt(start):
    first = start("-m", 128)
    first.connect().set_many((number, "old") for number in range(300000))
    first.kill()
    second = start("-m", 128)
    client = second.connect()
    assert (client.delete(1), client.set(2, "new")) == (b"DELETED", b"STORED")
    assert client.get(3) == b"old"
    second.wait_for_log(r"(?s)serving the store again.*rebuilding.*adopted \d+ items")
    assert client.stats()["rebuilding"] == 0 and client.stats()["curr_items"] == 299999
    assert (client.get(1), client.get(2)) == (None, b"new")


@pytest.mark.root
def test_a_full_tmpfs_is_an_error_at_start(store_path):
    result = run("unshare", "--mount", "sh", "-c",
                 'mount -t tmpfs -o size=1m none "$0" && exec "$@"', store_path.parent,
                 program("memlane-control"), "-p", free_port(), "--store", store_path,
                 status=EXIT_FAILURE, timeout_s=20)
    assert "No space left" in result.stderr and len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("flags", [(), ("--discard-store",), ("-u", "daemon")])
@pytest.mark.root
def test_another_users_store_is_refused(start, store_path, flags):
    first = start("-u", "nobody")
    first.connect().set("key", "value")
    first.stop()
    before = store_path.stat().st_uid, store_path.read_bytes()
    line = refusal("-p", free_port(), "--store", store_path, "-m", SIZE_MIB, *flags,
                   status=EXIT_FAILURE)
    assert f"belongs to user {before[0]}" in line and "remove it" in line
    assert (store_path.stat().st_uid, store_path.read_bytes()) == before
    assert start("-u", "nobody").connect().get("key") == b"value"


@pytest.mark.parametrize("path", ["", "/", "store/", "store/.", ".."])
def test_a_path_that_can_name_no_file_is_refused(path):
    assert "such as /dev/shm/memlane" in refusal("--check-config", "--store", path)
