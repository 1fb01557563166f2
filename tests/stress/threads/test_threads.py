# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Every thread of memlane-control at once, for a build with ThreadSanitizer to watch."""

import contextlib
import itertools
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Client, UdpClient, program

# A report of two locks taken in both orders then shows where each was taken.
ENVIRONMENT = {**os.environ, "TSAN_OPTIONS": "detect_deadlocks=1:second_deadlock_stack=1"}
SECONDS = int(os.environ.get("MEMLANE_THREADS_SECONDS", 20))
# The load must have led to each of these, or it has shown nothing about them.
MUST_HAPPEN = ["evictions", "slabs_moved", "reclaimed", "grace_periods", "lease_grants",
               "udp_answered_control", "cmd_flush"]
# Each job of each load has a new one, so that a repeated load writes new keys.
SEEDS = itertools.count()
KEPT = "[pool kept]\nprefix = kept:\nshare = 1m\nwhen-full = refuse\n"

WITH_VALUE = ["set {key} 1 {ttl} {length}"] * 8 + [
    "add {key} 0 {ttl} {length}", "append {key} 0 0 {length}", "cas {key} 0 0 {length} {small}",
    "lease-set {key} {small} 0 0 {length}", "ms {key} {length} V{small} T{ttl}"]
WITHOUT_VALUE = ["get {key} {key}"] * 4 + [
    "gat {ttl} {key}", "touch {key} {ttl}", "delete {key}", "delete {key} 1", "lease-get {key}",
    "mg {key} v c t l h N1 R5", "md {key} I T1", "md {key} V{small} T1", "ma n{small} N1 v",
    "me {key}", "metaget {key}"]
REPORTS = [f"stats {group}" for group in
           ["", "settings", "items", "slabs", "sizes", "conns", "pools", "udp", "audit", "hot",
            "client_prefixes", "detail on", "detail off", "detail dump",
            "cachedump 1 0"]] + ["lru_crawler metadump all"]


def random_key(chance):
    """Half are from a few keys that the threads fight over, and half from many that evict."""
    return chance.choice(["a:", "b:", "kept:"]) + str(chance.randrange(chance.choice([8, 30000])))


def random_request(chance):
    # The usual size changes every two seconds, so that pages must move.
    usual_length = [20, 900, 12000][int(time.monotonic() / 2) % 3]
    fields = {"key": random_key(chance), "ttl": chance.choice([0, 0, 1, 100]),
              "small": chance.randrange(8), "length": chance.choice([1] + [usual_length] * 3)}
    if chance.random() < 0.5:
        return chance.choice(WITH_VALUE).format(**fields) + "\r\n" + "5" * fields["length"]
    return chance.choice(WITHOUT_VALUE).format(**fields)


def exchange(address, requests):
    """Pipelines the requests on a new connection, and reads the replies while it sends."""
    with Client(address, timeout_s=60) as client, ThreadPoolExecutor(1) as reader:
        replies = reader.submit(client.read)
        client.send("\r\n".join([*requests, "mn", "quit", ""]))
        assert replies.result().endswith(b"MN\r\n")


def write_and_read(address, chance):
    exchange(address, [random_request(chance) for _ in range(1000)])


def write_small_values(address, chance):
    exchange(address, [f"set b:{chance.random()} 0 0 1\r\n5" for _ in range(3000)])


def write_large_values(address, chance):
    exchange(address, [f"set b:{chance.random()} 0 0 12000\r\n" + "5" * 12000 for _ in range(100)])


def report(address, chance):
    exchange(address, chance.sample(REPORTS, 3))
    time.sleep(0.05)


def read_over_udp(address, chance):
    with UdpClient(address, timeout_s=0.2) as client, contextlib.suppress(TimeoutError):
        for _ in range(50):
            client.request(f"{chance.choice(['get', 'lease-get'])} {random_key(chance)}\r\n")


def watch(address, chance):
    with Client(address, timeout_s=0.5) as client, contextlib.suppress(TimeoutError):
        client.send("watch fetchers mutations deletions evictions connevents "
                    f"prefix={chance.choice(['', 'a:', 'b:1'])}\r\n")
        client.read(50000)
    time.sleep(0.05)


def flush_now_and_then(address, chance):
    time.sleep(4)
    exchange(address, [f"flush_all {chance.randrange(2)}"])


def reset(address, _):
    exchange(address, ["stats reset"])
    time.sleep(0.1)


def change(server, config):
    """A job that resizes the store, and changes its pools."""
    def job(address, chance):
        time.sleep(0.7)
        exchange(address, [f"cache_memlimit {chance.choice([6, 8, 12])}"])
        config.write_text(chance.choice(["", "[pool a]\nprefix = a:\nshare = 10%\n"]) + KEPT)
        server.send_signal(signal.SIGHUP)
    return job


def apply_load(server, seconds, jobs):
    deadline = time.monotonic() + seconds

    def repeat(seed, job):
        chance = random.Random(seed)
        while time.monotonic() < deadline:
            job(server.address, chance)

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(repeat, itertools.islice(SEEDS, len(jobs)), jobs))


def load_until(server, condition, jobs):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, server.stats()
        apply_load(server, 0.5, jobs)


def test_mixed_load_and_recovery_have_no_race(start_memlane, store_path, tmp_path):
    assert b"__tsan_init" in Path(program("memlane-control")).read_bytes(), "see tools/check"
    config = tmp_path / "memlane.conf"
    config.write_text(KEPT)
    flags = "-m", 8, "-t", 4, "--store", store_path, "--config", config
    jobs = [write_and_read] * 4 + [report, read_over_udp, watch, watch]

    server = start_memlane(*flags, udp=True, env=ENVIRONMENT)
    first_index_bytes = server.stats()["hash_bytes"]
    apply_load(server, SECONDS, jobs + [flush_now_and_then, change(server, config)])
    # How far that load got depends on the CPU that it had, so what is missing is brought about.
    load_until(server, lambda: "resized the store" in server.log and "items moved" in server.log,
               jobs + [change(server, config)])
    server.wait_for(lambda: not server.stats()["resizing"], "the last resize")
    load_until(server, lambda: server.stats()["hash_bytes"] > first_index_bytes,
               [write_small_values] * 4 + [report, read_over_udp])
    load_until(server, lambda: all(server.stats()[name] > 0 for name in MUST_HAPPEN),
               jobs + [write_large_values] * 2)
    # A store of this size is served while it is rebuilt.
    exchange(server.address, ["cache_memlimit 65"])
    apply_load(server, 1, jobs)
    server.wait_for_log("to 65 MB")
    server.kill()

    server = start_memlane(*flags, udp=True, env=ENVIRONMENT)
    apply_load(server, SECONDS / 5, jobs + [reset])
    assert server.stop() == 0
