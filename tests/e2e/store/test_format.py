# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Stores that releases wrote must open whole for ever. Never remake an image: add one.

Each image in images/ is what memlane-control left, compressed with xz, after it took POOLS as its
configuration and write_contents() as its traffic. From format 2 it has first been resized from 3 MB
to 2, so that its tables have moved. Its boot id is then changed, so that every machine takes it for
a store from before a reboot.
"""

import lzma
import time
from pathlib import Path

import pytest
from harness import program, run

pytestmark = pytest.mark.sanitized

IMAGES = sorted((Path(__file__).parent / "images").glob("format-*.xz"))
POOLS = "[pool logins]\nprefix = login:\nshare = 256k\nwhen-full = refuse\n"
LARGE = bytes(range(251)) * 200
# Enough to split buckets and chain some.
COUNT = 6000
# The last second that an exptime can name.
LATE = 2 ** 31 - 1


def write_contents(client):
    client.set("flushed", "x")
    client.command("flush_all")
    client.set_many((f"key:{number}", number) for number in range(COUNT))
    client.set("login:ada", "token")
    client.set("empty", "")
    client.set("large", LARGE, flags=7)
    client.set("wide", "flags", flags=2 ** 40 + 3)
    client.set("expired", "x", ttl=2)
    client.set("late", "x", ttl=LATE)
    client.command("ms versioned 1 V20 E777", "x")
    client.command("md tombstone V20")
    client.set("deleted", "x")
    client.delete("deleted")
    client.set("stale", "x")
    client.command("md stale I")


def check_contents(client):
    keys = [f"key:{number}" for number in range(COUNT)]
    assert [value.data for value in client.get_many(keys).values()] == [
        b"%d" % number for number in range(COUNT)]
    assert client.get("login:ada") == b"token"
    assert client.get("empty") == b""
    assert client.meta("mg large f v") == (b"VA %d f7" % len(LARGE), LARGE)
    assert client.command("mg wide f") == b"HD f%d" % (2 ** 40 + 3)
    assert client.get_many(["flushed", "expired", "deleted", "tombstone"]) == {}
    assert client.command("mg versioned V c") == b"HD V20 c777"
    assert client.command("ms tombstone 1 V20", "x") == b"NS"
    assert b"X" in client.command("mg stale").split()
    ttl_s = int(client.command("mg late t").removeprefix(b"HD t"))
    assert 0 < ttl_s < LATE - time.time() + 5


def test_there_is_an_image_of_the_present_format(start_memlane, store_path):
    start_memlane("--store", store_path, "-m", 2).stop()
    version = int.from_bytes(store_path.read_bytes()[8:12], "little")
    assert f"format-{version}.xz" in [image.name for image in IMAGES]


@pytest.mark.parametrize("image", IMAGES, ids=lambda image: image.stem)
def test_an_image_opens_whole(start_memlane, store_path, tmp_path, image):
    store_path.write_bytes(lzma.decompress(image.read_bytes()))
    (tmp_path / "pools.ini").write_text(POOLS)
    assert run(program("memlane"), "fsck", store_path).stdout.endswith("\nsound\n")
    server = start_memlane("--store", store_path, "-m", 2, "--config", tmp_path / "pools.ini")
    check_contents(server.connect())
    assert store_path.stat().st_mode & 0o007 == 0


def test_fsck_tells_sound_damaged_and_busy_apart(start_memlane, store_path):
    server = start_memlane("--store", store_path, "-m", 2)
    server.connect().set("needle", "x")
    assert "in use" in run(program("memlane"), "fsck", store_path, status=2).stderr
    server.kill()
    assert " 1 items" in run(program("memlane"), "fsck", store_path).stdout
    store_path.write_bytes(store_path.read_bytes().replace(b"needlex", b"noodlex"))
    assert "damage: 1 items whose key" in run(program("memlane"), "fsck", store_path,
                                              status=1).stdout


def test_fsck_does_not_call_a_discarded_store_sound(start_memlane, store_path):
    start_memlane("--store", store_path, "-m", 2).stop()
    with store_path.open("r+b") as store:
        store.seek(12)
        store.write(b"\1")
    assert "being discarded" in run(program("memlane"), "fsck", store_path, status=1).stderr
