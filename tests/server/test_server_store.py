# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A store that outlives the program, and files that it must leave alone."""

import os
import signal
import struct
import time

import pytest
from control_program import EXIT_FAILURE, MIB, refusal, require_root
from harness import free_port, program, run

pytestmark = pytest.mark.control_only

SIZE_MIB = 8
FORMAT_VERSION_OFFSET = 8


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


@pytest.mark.parametrize("spoil, size_mib, cause", [
    pytest.param(lambda image: b"a shopping list\n", SIZE_MIB, "not a memlane store", id="short"),
    pytest.param(lambda image: b"?" * len(image), SIZE_MIB, "not a memlane store", id="foreign"),
    pytest.param(lambda image: image[:MIB], SIZE_MIB, "truncated", id="truncated"),
    pytest.param(newer_format, SIZE_MIB, "format 999", id="newer"),
    pytest.param(lambda image: image, 2 * SIZE_MIB, "-m", id="other size"),
])
def test_an_unusable_file_is_left_alone_until_discarded(start, store_path, spoil, size_mib, cause):
    first = start()
    first.connect().set("key", "value")
    first.stop()
    image = spoil(store_path.read_bytes())
    store_path.write_bytes(image)

    line = refusal("-p", free_port(), "--store", store_path, "-m", size_mib, status=EXIT_FAILURE)
    assert cause in line and "--discard-store" in line
    assert store_path.read_bytes() == image

    client = start("-m", size_mib, "--discard-store").connect()
    assert client.get("key") is None
    assert client.set("key", "new") == b"STORED"


def test_discarding_spares_a_store_that_can_be_adopted(start):
    first = start()
    first.connect().set("key", "value")
    first.stop()
    assert start("--discard-store").connect().get("key") == b"value"


def test_a_full_tmpfs_is_an_error_at_start(store_path):
    require_root()
    result = run("unshare", "--mount", "sh", "-c",
                 'mount -t tmpfs -o size=1m none "$0" && exec "$@"', store_path.parent,
                 program("memlane-control"), "-p", free_port(), "--store", store_path,
                 status=EXIT_FAILURE, timeout_s=20)
    assert "No space left" in result.stderr and len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize("flags", [(), ("--discard-store",), ("-u", "daemon")])
def test_another_users_store_is_refused(start, store_path, flags):
    require_root()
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
