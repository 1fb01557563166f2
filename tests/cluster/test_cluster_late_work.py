# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What is left over when a deadline passes, or when the application leaves its client alone."""

import time

import pytest

from cluster.binding import ADD, GET, OVER_TCP, SET, Batch, request
from cluster.database import rows, statuses_of
from harness import wait_until


@pytest.mark.parametrize("options", [0, OVER_TCP], ids=["udp", "tcp"])
def test_gets_that_timed_out_do_not_hold_up_the_next(hosts, connect, options):
    client = connect([hosts[0].start()])
    window = client["window_keys"]
    with hosts[0].frozen():
        results = client.run((request(GET, key, options=options) for key in rows(3000)),
                             timeout_ms=100)
    assert statuses_of(results) == {"timed out"}
    assert client.get("next", options=options).status == "miss"
    assert client["udp_keys"] + client["tcp_commands"] <= window + 1


@pytest.mark.parametrize("verbs", [[SET], [SET, SET], [ADD]], ids=["set", "two sets", "add"])
def test_a_value_that_missed_its_deadline_is_not_stored_later(hosts, connect, verbs):
    client = connect([hosts[0].start()])
    if SET in verbs:
        hosts[0].set("key", b"older")
    with hosts[0].frozen():
        results = client.run((request(verb, "key", "late") for verb in verbs), timeout_ms=50)
    assert statuses_of(results) == {"timed out"}
    assert client.settle() == "ok"
    assert hosts[0].get("key") is None


def test_the_writes_of_a_dropped_batch_carry_on(hosts, connect):
    client = connect([hosts[0].start()])
    with Batch(client, [request(SET, "key", "value")]) as batch:
        batch.start()
    assert client.get("key").value == b"value"


def test_a_warm_copy_is_not_sent_after_the_hold_off_that_would_refuse_it(hosts, connect):
    cold, warm = (host.start() for host in hosts[:2])
    layout = f"""
        [cluster cold]
        mode = cold
        warm-from = warm
        [pool cold]
        cluster = cold
        servers = {cold}
        [pool warm]
        cluster = warm
        servers = {warm}
        """
    reader, writer = connect(layout), connect(layout)
    warm.set("key", b"old")
    with Batch(reader, [request(GET, "key")]) as batch:
        batch.start()
        wait_until(lambda: reader.process(10) or reader["tcp_connects"], "the copy")
        assert writer.delete("key") == "ok"
        time.sleep(2.1)
        wait_until(lambda: reader.process(10) or batch.results[0].status != "pending")
    assert cold.get("key") is None


def test_a_client_that_is_seldom_called_finds_a_server_back_at_once(hosts, connect):
    client = connect([hosts[0].start()], udp_timeout_ms=100000, timeout_ms=100000)
    client.set("key", "old")
    hosts[0].kill()
    assert client.delete("key") == "queued"
    hosts[0].start()
    time.sleep(0.05)
    assert client.get("key").status == "miss"
