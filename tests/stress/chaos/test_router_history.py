# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Histories of several clients through two routers, while every server is up."""

import concurrent.futures
import itertools
import random
import time

import pytest

from e2e.router.fleet import MIXED
from stress.chaos.linearizability import STATUS_WHEN_ABSENT, overlap_count, parse, violations

CLIENT_COUNT, KEY_COUNT, OPERATIONS_EACH = 8, 6, 1500


def choose_request(choose, key, number, last_cas):
    """Even keys count and odd ones are appended to. No number outgrows its ten digits."""
    store = f"ms {key} 10 c%s\r\n{10**9 + 1000 * number}"
    return choose.choice([
        *4 * [f"gets {key}"], f"md {key}", store % "", store % " ME", store % f" C{last_cas}",
        store % " MA" if key % 2 else f"ma {key} c v"])


def read_reply(client):
    lines = [client.read_line()]
    further_count = {b"VA": 1, b"VALUE": 2}.get(lines[0].split()[0], 0)
    lines += [client.read_line() for _ in range(further_count)]
    return b" ".join(lines).decode()


def record(client, seed, numbers):
    choose, history, last_cas = random.Random(seed), [], {}
    for _ in range(OPERATIONS_EACH):
        key = choose.randrange(KEY_COUNT)
        request = choose_request(choose, key, next(numbers), last_cas.get(key, 1))
        called = time.monotonic_ns()
        client.send(request + "\r\n")
        reply = read_reply(client)
        history.append(parse(f"{called}\t{time.monotonic_ns()}\t{request}\t{reply}"))
        last_cas[key] = history[-1].cas or 1
    return history


@pytest.mark.sanitized
def test_each_key_is_linearizable_through_two_routers(fleet):
    fleet.start(MIXED)
    routers = [fleet.router("-t", 2) for _ in range(2)]
    clients = [routers[number % 2].connect() for number in range(CLIENT_COUNT)]
    with concurrent.futures.ThreadPoolExecutor(CLIENT_COUNT) as threads:
        history = sum(threads.map(record, clients, itertools.count(),
                                  itertools.repeat(itertools.count())), [])
    assert not violations(history, evicts=False)
    seen = {(operation.verb, operation.status) for operation in history}
    assert seen >= {(verb, "HD") for verb in STATUS_WHEN_ABSENT} | {("cas", "EX"), ("get", "EN")}
    assert not any(status == "SERVER_ERROR" for _, status in seen)
    assert overlap_count(history) > len(history) / 100
    assert all(router.stats()["reads_udp"] > 0 for router in routers)
