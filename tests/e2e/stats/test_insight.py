# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""`memlane audit` and `memlane hot`."""

import base64
import json
import random

import pytest
from harness import free_port, program, run, wait_until

pytestmark = pytest.mark.sanitized


def ask(server, command, *flags, **options):
    return run(program("memlane"), command, "--server", server.endpoint, *flags, **options)


def ask_json(server, command, *flags):
    return json.loads(ask(server, command, "--json", *flags).stdout)


def test_audit_counts_by_prefix(server, client):
    client.set_many(((f"user:{number}:name", "v" * 100) for number in range(300)), ttl=600)
    client.set_many((f"page/{number:x}", "v" * 1000) for number in range(200))
    client.set("loose", "v")
    audit = ask_json(server, "audit")
    rows = [(row["prefix"], row["items"], row["without_ttl"]) for row in audit["prefixes"]]
    assert rows == [("page/", 200, 200), ("user:", 300, 0)]
    assert audit["other"]["items"] == 1
    assert audit["total"]["bytes"] == client.stats()["bytes"]
    [warning] = audit["warnings"]
    assert warning.startswith("page/ keys") and "no TTL" in warning
    assert ask_json(server, "audit", "--top", 1)["other"]["items"] == 301


def test_audit_warns_of_a_few_evicted_sessions_among_many_pages(start_memlane):
    server = start_memlane("-m", 4)
    client = server.connect()
    sessions = [f"sess_{number:032x}" for number in range(20)]
    client.set_many(((key, "s" * 470) for key in sessions), ttl=3600)
    assert ask_json(server, "audit")["warnings"] == []
    client.set_many(((f"page:{number:032x}", "p" * 470) for number in range(40000)), ttl=3600)
    audit = ask_json(server, "audit")
    lost = len(sessions) - len(client.get_many(sessions))
    assert lost > 0
    assert (audit["prefixes"][0]["prefix"], audit["prefixes"][0]["evicted"]) == ("sess_", lost)
    assert audit["total"]["evicted"] == client.stats()["evictions"]
    assert f"warning: sess_ keys are being evicted ({lost} so far)" in ask(server, "audit").stdout


def test_hot_puts_a_fifth_of_the_gets_on_top(server, client):
    chance = random.Random(1)
    keys = [f"k{number}" for number in range(5000)]
    client.set_many((key, "v") for key in keys)
    udp = server.connect_udp()

    def sampled_enough():
        for reader in [client, udp] * 10:
            reader.get_many("404" if chance.random() < 0.2 else chance.choice(keys)
                            for _ in range(100))
        return len(ask_json(server, "hot", "--top", 50)["keys"]) == 50

    for _ in range(5):
        wait_until(sampled_enough, "samples")
    top = ask_json(server, "hot")["keys"][0]
    assert top["key"] == "404" and 0.08 < top["share"] < 0.35
    assert ask(server, "hot").stdout.splitlines()[1].endswith("  404")


@pytest.mark.parametrize("command", ["audit", "hot"])
def test_keys_reach_the_terminal_as_text(server, client, command):
    key = base64.b64encode(b'\x1b[J\r\n"\xff:x')
    client.meta(b"ms " + key + b" 1 b", "v")
    for _ in range(200):
        client.meta(b"mg " + key + b" b")
    assert r'\x1b[J\x0d\x0a"\xff:' in ask(server, command).stdout
    assert r'\\x1b[J\\x0d\\x0a\"\\xff:' in json.dumps(ask_json(server, command))


def test_an_empty_cache_has_nothing_to_show(server):
    assert ask_json(server, "audit")["prefixes"] == ask_json(server, "hot")["keys"] == []
    assert "No gets" in ask(server, "hot").stdout


@pytest.mark.parametrize("command", ["audit", "hot"])
def test_the_wrong_server_gets_one_line(start_memcached, command):
    [line] = ask(start_memcached(), command, status=2).stderr.splitlines()
    assert "needs a memlane server" in line
    nobody = f"127.0.0.1:{free_port()}"
    [line] = run(program("memlane"), command, "-s", nobody, status=2).stderr.splitlines()
    assert nobody in line
