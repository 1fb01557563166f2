# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What a write that fails leaves of the key's old value, beside memcached."""

import pytest

pytestmark = pytest.mark.sanitized

LINES = ["set k 0 0 {size}", "add k 0 0 {size}", "replace k 0 0 {size}", "append k 0 0 {size}",
         "cas k 0 0 {size} {cas}", "ms k {size}", "ms k {size} MR", "ms k {size} MA",
         "ms k {size} C{cas}"]


@pytest.fixture
def clients(start_memlane, start_memcached):
    """clients(*flags) connects to a memlane and a memcached."""
    started = []

    def connect(*flags):
        started.extend(start(*flags) for start in (start_memlane, start_memcached))
        return [server.connect() for server in started]
    yield connect
    # memcached takes a second to stop when asked.
    started[-1].kill()


def lines_that_keep_the_old_value(client, data, ending=b"\r\n"):
    kept = []
    for line in LINES:
        assert client.set("k", "old") == b"STORED"
        cas = client.get_many(["k"], verb="gets")[b"k"].cas
        client.send(line.format(size=len(data), cas=cas).encode() + b"\r\n" + data + ending)
        assert client.read_line() not in (b"STORED", b"HD")
        kept += [line] * (client.get("k") is not None)
    return kept


@pytest.mark.parametrize("flags", [(), ("-M",)], ids=["evicting", "refusing"])
def test_a_value_that_is_too_large(clients, flags):
    ours, theirs = (lines_that_keep_the_old_value(client, b"x" * 1_100_000)
                    for client in clients(*flags))
    assert ours == theirs == LINES[1:5]


def test_a_bad_data_chunk(clients):
    ours, theirs = (lines_that_keep_the_old_value(client, b"new", b"!!") for client in clients())
    assert ours == theirs == LINES


def test_a_full_cache_that_refuses_writes(clients):
    for client in clients("-M", "-m", 8):
        # Once memory is full, there is room only for the sizes that have been stored.
        client.set("k", "old")
        client.set_many((number, b"x" * 100_000) for number in range(100))
        assert lines_that_keep_the_old_value(client, b"x" * 100_000) == LINES[1:5]
        stored = client.set(0, b"y" * 100_000) == b"STORED"
        assert client.get(0) == (b"y" * 100_000 if stored else None)
        assert client.get(1) == b"x" * 100_000


def test_a_pool_that_refuses_when_full_keeps_no_more(start_memlane, tmp_path):
    path = tmp_path / "pools.ini"
    path.write_text("[pool kept]\nprefix = k\nshare = 256k\nwhen-full = refuse\nmax-value = 600k\n")
    client = start_memlane("--config", path).connect()
    # Past the share, past the pool's rule, and past -I.
    for size in 500_000, 700_000, 1_100_000:
        assert lines_that_keep_the_old_value(client, b"x" * size) == LINES[1:5]
