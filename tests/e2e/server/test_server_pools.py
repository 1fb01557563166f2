# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Pools as the configuration file defines them."""

import pytest

pytestmark = pytest.mark.sanitized

CONFIG = """\
[memlane]
memory-limit = 16

[pool pages]
prefix = page:
share = 25%

[pool logins]
prefix = login:, page:private:
share = 2m
when-full = refuse

[pool locks]
prefix = lock:
share = 1m
require-ttl = yes
max-ttl = 1m
max-value = 100
max-value-action = warn
"""


@pytest.fixture
def start(start_memlane, tmp_path):
    def start(*flags, extra=""):
        path = tmp_path / "pools.ini"
        path.write_text(CONFIG + extra)
        return start_memlane("--config", path, *flags)
    return start


def churn(client, prefix):
    """Writes several times the store's size, in several size classes."""
    evictions = client.stats()["evictions"]
    for size in 100, 3000, 90000:
        count = min(20_000_000 // size, 100000)
        client.set_many((f"{prefix}{size}-{number}", b"x" * size) for number in range(count))
    assert client.stats()["evictions"] > evictions + 1000


def fill_until_refused(client, prefix):
    keys = []
    while (reply := client.set(key := f"{prefix}{len(keys)}", b"x" * 1000)) == b"STORED":
        keys.append(key)
        assert len(keys) < 3000, "the pool has outgrown its share"
    assert reply.startswith(b"SERVER_ERROR")
    return keys


def test_churn_in_one_pool_evicts_nothing_from_anothers_share(start):
    client = start().connect()
    keys = [f"page:{number}" for number in range(3000)]
    client.set_many((key, b"x" * 1000) for key in keys)
    client.set("unprotected", b"x" * 100)
    churn(client, "other:")
    assert len(client.get_many(keys)) == len(keys)
    assert client.get("unprotected") is None


def test_a_share_can_be_claimed_from_a_full_store(start):
    client = start().connect()
    churn(client, "other:")
    keys = [f"page:{number}" for number in range(3000)]
    client.set_many((key, b"x" * 1000) for key in keys)
    assert len(client.get_many(keys)) == len(keys)


def test_a_pool_that_refuses_loses_nothing(start, store_path):
    first = start("--store", store_path)
    keys = fill_until_refused(first.connect(), "page:private:")
    assert len(keys) > 1500
    churn(first.connect(), "page:")
    first.kill()
    client = start("--store", store_path).connect()
    churn(client, "other:")
    assert len(client.get_many(keys)) == len(keys)
    assert client.set("login:one-more", b"x" * 1000).startswith(b"SERVER_ERROR")


def test_a_rejection_names_the_pool_and_the_rule(start):
    client = start(extra="[pool wildcard]\nmax-value = 10\n").connect()
    for key, size, ttl, words in [("lock:a", 1, 0, [b"locks", b"require-ttl"]),
                                  ("lock:a", 1, 90, [b"locks", b"max-ttl"]),
                                  ("other", 11, 0, [b"wildcard", b"max-value"])]:
        reply = client.set(key, b"x" * size, ttl)
        assert all(word in reply for word in [b"_ERROR", *words]), reply
        assert client.get(key) is None
    assert client.set("lock:a", "x", 60) == client.set("other", "x" * 10) == b"STORED"


def test_a_rule_that_warns_lets_the_write_through(start):
    server = start()
    assert server.connect().set("lock:a", "x" * 101, 30) == b"STORED"
    server.wait_for_log("max-value of pool locks")


def test_strict_mode_rejects_keys_outside_every_pool(start):
    client = start("--strict-pools").connect()
    assert b"_ERROR" in client.set("other", "x")
    assert client.set("page:1", "x") == b"STORED"
