# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""get, set, delete and bench with --cluster."""

import json

import pytest

from harness import program, run

pytestmark = pytest.mark.sanitized


@pytest.fixture
def servers(start_memlane):
    return {server.endpoint: server for server in (start_memlane(udp=True) for _ in range(3))}


@pytest.fixture
def memlane(servers, cluster_file):
    first, second, third = servers
    path = cluster_file(f"""
        [client]
        timeout-ms = 20000
        tcp-timeout-ms = 10000
        [pool a]
        cluster = a
        servers = {first} {second}
        [pool b]
        cluster = b
        servers = {third}
        """)
    return lambda command, *words, **options: run(
        program("memlane"), command, "--cluster", path, *words, **options)


def test_a_key_goes_where_locate_says(memlane, servers):
    for key in ("one", "two", "three", "four"):
        memlane("set", "--ttl", 100, key, input=f"value of {key}")
        owner = servers[memlane("locate", key).stdout.split()[3]]
        assert owner.connect().get(key) == f"value of {key}".encode()
        assert memlane("get", key).stdout == f"value of {key}"
        memlane("delete", key)
        memlane("get", key, status=1)
        memlane("delete", key, status=1)


@pytest.mark.parametrize("flags, status", [([], 1), (["--region"], 0)])
def test_a_delete_reaches_the_fallback_and_reports_on_it_if_told(memlane, flags, status):
    memlane("set", "--from", "b", "key", "value")
    memlane("delete", *flags, "key", status=status)
    memlane("get", "--from", "b", "key", status=1)


def test_a_delete_that_a_server_missed_is_an_error(memlane, servers):
    owner = servers[memlane("locate", "key").stdout.split()[3]]
    owner.kill()
    message = memlane("delete", "key", status=2).stderr
    assert f"{owner.endpoint}: Connection refused" in message and "repeat this" in message


def test_wrong_use_is_explained(memlane):
    assert "either --server or" in memlane("get", "-s", "127.0.0.1:1", "key", status=2).stderr
    assert "no cluster 'c'" in memlane("get", "--from", "c", "key", status=2).stderr
    assert "name the router" in memlane("routes", status=2).stderr


@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_bench_loads_a_cluster(memlane, transport):
    report = json.loads(memlane("bench", "--json", "--seconds", 0.2, "--keys", 2500, "-m", 8,
                                "--sizes", "varied", "--transport", transport).stdout)
    assert (report["hit_ratio"], report["wrong"], report["failed"]) == (1, 0, 0)
    assert (report["udp_keys"] > 0) == (transport == "udp")
