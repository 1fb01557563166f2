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
def test_a_store_of_another_size_is_served_until_it_may_be_discarded(start, tmp_path, size_mib):
    (tmp_path / "ini").write_text("[pool a]\nprefix = a:\nshare = 50%\n")
    first = start()
    first.connect().set("key", "value")
    first.kill()
    second = start("-m", size_mib, "--config", tmp_path / "ini")
    assert f"stays at {SIZE_MIB} MB" in second.log and "--discard-store" in second.log
    client = second.connect()
    assert client.get("key") == b"value" and client.stats()["limit_maxbytes"] == SIZE_MIB * MIB
    assert client.set("a:key", "x") == client.set("key", bytes(1000000)) == b"STORED"
    second.stop()
    client = start("-m", size_mib, "--discard-store").connect()
    assert client.get("key") is None and client.stats()["limit_maxbytes"] == size_mib * MIB


@pytest.mark.parametrize("size_mib, flags, expected", [
    (12, (), (None, 12)), (20, (), (b"value", SIZE_MIB)),
    (20, ("--cold-after", "auto"), (None, SIZE_MIB))])
@pytest.mark.root
def test_a_store_is_discarded_only_for_one_that_fits(start, store_path, spawn, size_mib, flags,
                                                     expected):
    holder = spawn("unshare", "--mount", "sh", "-c",
                   'mount -t tmpfs -o size=16m none "$0" && echo ready && exec sleep infinity',
                   store_path.parent)
    holder.wait_for_log("ready")
    wrapper = ("nsenter", "--mount", "--target", holder.pid)
    first = start(wrapper=wrapper)
    first.connect().set("key", "value")
    first.kill()
    second = start("-m", size_mib, "--discard-store", *flags, wrapper=wrapper)
    assert (second.connect().get("key"), second.stats()["limit_maxbytes"] // MIB) == expected
    assert ("No space left" in second.log) == (size_mib == 20)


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


def test_the_logged_outage_includes_the_rebuild(start):
    first = start("-m", 256)
    first.connect().set_many((number, "") for number in range(1500000))
    first.kill()
    rebuild_ms, outage_s = re.search(r"in (\d+) ms, after an outage of ([\d.]+) s",
                                     start("-m", 256, "-t", 1).log).groups()
    assert float(outage_s) >= round(int(rebuild_ms) / 1000, 1) - 0.05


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
