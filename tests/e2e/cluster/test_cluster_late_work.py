# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What is left over when a deadline passes, or when the application leaves its client alone."""

import time

import pytest

from harness.libmemlane import ADD, DELETE, GET, OVER_TCP, SET, Batch, request
from e2e.cluster.database import rows, statuses_of, values_of
from harness import SlowLink, wait_until

pytestmark = pytest.mark.sanitized

SILENCE_MS = 1500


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


@pytest.mark.parametrize("pause_ms", [0, SILENCE_MS + 100])
def test_a_burst_past_the_late_limit_costs_a_sound_server_nothing(hosts, connect, pause_ms):
    client = connect([hosts[0].start()], late_limit=1024, tcp_timeout_ms=SILENCE_MS)
    database = rows(100)
    with Batch(client, [request(SET, *row) for row in database.items()]) as batch:
        batch.start()
    time.sleep(pause_ms / 1000)
    client.process()
    assert client["late_bytes"] > 1024
    assert client.set("next", "value") == "ok"
    assert values_of(client.get_many(database)) == database
    assert client["late_bytes"] == 0


@pytest.mark.parametrize("pinned", [False, True], ids=["by key", "with a server"])
@pytest.mark.parametrize("late_keys", [100, 1], ids=["many keys", "a hot key"])
def test_writes_are_not_sent_while_a_slow_server_is_past_the_late_limit(
        hosts, connect, cleanups, late_keys, pinned):
    link, sound = cleanups.enter_context(SlowLink(hosts[0].start().address)), hosts[1].start()
    client = connect([link, sound], late_limit=4096, tcp_timeout_ms=SILENCE_MS)
    database = rows(400)
    client.set_many(database)
    its_keys, other_keys = ([key for key in database if client.config.owners(key) == [str(server)]]
                            for server in (link, sound))
    fields = dict(server=client.config.server(str(link))) if pinned else {}
    late, spared = its_keys[:late_keys], its_keys[-1]

    with link.dripping(0.05):
        results = client.run((request(DELETE, key, **fields) for key in late * (500 // late_keys)),
                             timeout_ms=50)
        assert "timed out" in statuses_of(results)
        for _ in range(SILENCE_MS // 100 + 2):
            assert client.settle(100) == "timed out"
        held_bytes = client["late_bytes"]
        for verb, key in ((DELETE, late[0]), (DELETE, spared), (SET, spared), (ADD, spared)):
            [result] = client.run([request(verb, key, **fields)], timeout_ms=1000)
            assert result.status == ("unavailable" if pinned or verb == ADD else "queued")
            assert pinned or client["deletes_queued"] > 0
            assert result.message.startswith(str(link)) and "late-limit" in result.message
        with Batch(client, [request(DELETE, spared, **fields)]) as batch:
            batch.start()
        client.set_many({key: b"new" for key in other_keys})
        assert 4096 < client["late_bytes"] <= held_bytes

    assert client.settle() == "ok"
    assert (client["late_refusals"], client["deletes_dropped"]) == (5, 4 if pinned else 0)
    assert client["late_bytes"] == client["server_failures"] == client["overflow_flushes"] == 0
    assert [hosts[0].get(key) for key in late] == late_keys * [None]
    assert hosts[0].get(spared) == (database[spared] if pinned else None)
    assert client.set(spared, "value", **fields) == "ok"
    # Having caught up, it is allowed a burst again.
    with Batch(client, [request(DELETE, key, **fields) for key in its_keys[:100]]) as batch:
        batch.start()
    assert client.delete(spared, **fields) == "ok"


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
        assert writer.delete("key") == "miss" and warm.get("key") is None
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
