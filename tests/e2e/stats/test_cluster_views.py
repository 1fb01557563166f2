# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""`memlane top`, `stats`, `hot` and `audit` with --cluster."""

import json
import re
from types import SimpleNamespace

import pytest
from harness import free_port, program, run, wait_until

pytestmark = pytest.mark.sanitized

# No test waits this long, so a busy host does not make a server count as slow.
PATIENT = ("--timeout", 60)


def write_cluster(path, *endpoints):
    path.write_text(f"[pool main]\nservers = {' '.join(endpoints)}\n")
    return path


@pytest.fixture
def pair(start_memlane, tmp_path):
    servers = [start_memlane("-t", 1, "-m", size) for size in (8, 16)]
    names = [server.endpoint for server in servers]
    return SimpleNamespace(servers=servers, names=names,
                           clients=[server.connect() for server in servers],
                           path=write_cluster(tmp_path / "cluster.conf", *names))


def memlane(path, *words, **options):
    return run(program("memlane"), *words, "--cluster", path, **options)


def report(path, *words):
    return json.loads(memlane(path, *words, "--json", *PATIENT).stdout)


def views_of(stream):
    return [json.loads(line) for line in stream.log.split("\n")[:-1]]


def await_new_view(stream):
    """One whose samples were taken after this call."""
    seen = stream.log.count("\n")
    stream.wait_for(lambda: stream.log.count("\n") > seen + 1, "another view")


def test_stats_adds_up_what_counts_something(pair):
    for client, count in zip(pair.clients, (3, 5)):
        client.set_many((f"key{number}", "x") for number in range(count))
    lines = [line.split(" ", 2) for line in
             memlane(pair.path, "stats", *PATIENT).stdout.splitlines()]
    stats = {(server, name): value for server, name, value in lines}
    assert [stats[server, "curr_items"] for server in (*pair.names, "total")] == ["3", "5", "8"]
    assert stats["total", "limit_maxbytes"] == str(24 << 20)
    assert float(stats["total", "rusage_user"]) == pytest.approx(
        sum(float(stats[server, "rusage_user"]) for server in pair.names))
    summed = {name for server, name in stats if server == "total"}
    assert not summed & {"pid", "uptime", "time", "version", "pointer_size", "hash_power_level"}
    assert "total wildcard:items 8\n" in memlane(pair.path, "stats", "pools", *PATIENT).stdout
    assert "\ntotal " not in memlane(pair.path, "stats", "settings", *PATIENT).stdout
    memlane(pair.path, "stats", "reset", *PATIENT)
    assert [client.stats()["cmd_set"] for client in pair.clients] == [0, 0]


def test_top_takes_ratios_from_sums(pair, spawn):
    stream = spawn(program("memlane"), "top", "-c", pair.path, "--json", "-i", 0.1, *PATIENT)
    pair.clients[0].set("key", "x")
    stream.wait_for_log("\n")
    # While it is stopped it takes no sample, so one view has most of both servers' gets.
    with stream.frozen():
        pair.clients[0].get_many(["key"] * 900)
        pair.clients[1].get_many(["absent"] * 100)
    await_new_view(stream)
    stream.stop()
    views = views_of(stream)
    assert [round(sum(view["servers"][index]["cache"]["gets_per_second"]
                      * view["servers"][index]["interval_seconds"] for view in views))
            for index in (0, 1)] == [900, 100]
    for view in views:
        hits, misses = (server["cache"]["gets_per_second"] for server in view["servers"])
        for figures in view["cache"], view["pools"][0]:
            assert figures["gets_per_second"] == pytest.approx(hits + misses, 1e-4)
            assert figures["hit_ratio"] == (pytest.approx(hits / (hits + misses), 1e-4)
                                            if hits + misses else None)
    assert (views[-1]["cache"]["curr_items"], views[-1]["cache"]["limit_maxbytes"]) == (1, 24 << 20)
    text = memlane(pair.path, "top", "--once", "-i", 0.1, *PATIENT).stdout
    assert re.search(r"(?m)^\(total\) +0 +- +0 +0 +0 +1 +\d+ +-$", text), text
    assert max(map(len, text.splitlines()[1:])) <= 80


def test_audit_ranks_and_warns_by_the_sums(pair):
    for client, own in zip(pair.clients, ("left", "right")):
        client.set_many(((f"{own}:{number}", "x" * 100) for number in range(30)), ttl=600)
        client.set_many((f"both:{number}", "x" * 100) for number in range(20))
    audit = report(pair.path, "audit", "--top", 1)
    assert [(row["prefix"], row["items"]) for row in audit["prefixes"]] == [("both:", 40)]
    assert (audit["other"]["items"], audit["total"]["items"]) == (60, 100)
    assert audit["total"]["bytes"] == sum(client.stats()["bytes"] for client in pair.clients)
    assert [warning.split()[0] for warning in audit["warnings"]] == ["both:"]
    assert [(server["server"], server["prefixes"][0]["prefix"]) for server in audit["servers"]] == [
        (pair.names[0], "left:"), (pair.names[1], "right:")]


def test_hot_merges_a_key_that_two_servers_have(pair):
    def merged():
        pair.clients[0].get_many(["both", "left"] * 100)
        pair.clients[1].get_many(["both"] * 600)
        hot = report(pair.path, "hot")
        return hot if [len(server["keys"]) for server in hot["servers"]] == [2, 1] else None
    hot = wait_until(merged, "samples of every key")
    rates = [{row["key"]: row["gets_per_second"] for row in server["keys"]}
             for server in hot["servers"]]
    total = sum(server["gets_per_second"] for server in hot["servers"])
    both = rates[0]["both"] + rates[1]["both"]
    hottest = max((0, 1), key=lambda index: rates[index]["both"])
    assert [(row["key"], row["server"]) for row in hot["keys"]] == [
        ("both", pair.names[hottest]), ("left", pair.names[0])]
    assert [hot["gets_per_second"], hot["keys"][0]["gets_per_second"], hot["keys"][0]["share"]] == (
        pytest.approx([total, both, both / total]))


def test_requests_and_misses_are_added_up_by_name(pair):
    for client, count in zip(pair.clients, (3, 1)):
        client.set("shop\x1b[J:1", "x")
        client.get_many(["shop\x1b[J:1"] * count)
        client.delete("shop\x1b[J:1")
        client.get("shop\x1b[J:1")
    pair.clients[1].get("user:1")
    audit = report(pair.path, "audit")

    def rows(kind, name):
        return [[row[field] for field in (name, "hits", "misses", "sets", "deletes", "hit_ratio")]
                for row in audit["requests"][kind]]
    shop = [r"shop\x1b[J:", 4, 2, 2, 2, pytest.approx(4 / 6)]
    assert rows("prefixes", "prefix") == [shop, ["user:", 0, 1, 0, 0, 0]]
    assert rows("clients", "client") == [["127.0.0.1", 4, 3, 2, 2, pytest.approx(4 / 7)]]
    assert rows("deleters", "prefix") == [shop]
    assert {cause: count for cause, count in audit["misses"].items() if count} == {
        "deleted": 2, "never_set": 1}
    text = memlane(pair.path, "audit", *PATIENT).stdout
    assert "Misses so far: deleted 2 (67%), never_set 1 (33%)\n" in text
    assert r"127.0.0.1        shop\x1b[J:" in text and "\x1b" not in text


def test_a_server_weighs_in_the_sizing_by_its_gets(pair):
    keys = [f"key{number}" for number in range(60)]
    pair.clients[0].set_many((key, "x") for key in keys)
    for _ in range(60):
        pair.clients[0].get_many(keys)
        pair.clients[1].get_many(keys[:20])
        # This empties the lanes, whose filling would make the server sample fewer keys.
        statuses = [client.stats("sizing")["status"] for client in pair.clients]
    assert statuses == ["ok", "ok"]
    sizing = report(pair.path, "audit")["sizing"]
    assert (sizing["servers"], sizing["twice"]["bytes"]) == (2, 48 << 20)
    assert sizing["twice"]["miss_ratio"] == pytest.approx(0.25, abs=0.02)


def test_dead_and_slow_servers_are_shown_and_hold_up_nothing(pair, spawn):
    dead = f"127.0.0.1:{free_port()}"
    write_cluster(pair.path, pair.names[1], dead, pair.names[0])
    pair.clients[0].set("key", "x")
    commands = ["top", "--once", "-i", 0.1], ["hot"], ["audit"], ["stats"]

    def all_show_it():
        runs = [spawn(program("memlane"), *words, "-c", pair.path, "--timeout", 0.3)
                for words in commands]
        assert [process.wait() for process in runs] == [1] * len(commands)
        for process in runs:
            # A connection's own limit of 5 s would give another message.
            assert f"{pair.names[1]} has not answered in 0.3 s" in process.log
        states = [re.findall(r"(?m)^127\S+ +(\w+) ", process.log) for process in runs[:3]]
        return (states == [["slow", "down", "up"]] * 3 and "leave out 2 of 3" in runs[0].log
                and "total curr_items 1\n" in runs[3].log and dead in runs[3].log)
    with pair.servers[1].frozen():
        wait_until(all_show_it, "the third server's answers in time")


def test_top_waits_only_once_for_a_slow_server_and_takes_it_back(pair, spawn):
    stream = spawn(program("memlane"), "top", "-c", pair.path, "--json", "-i", 0.1,
                   "--timeout", 0.5)

    def states():
        return [[server["state"] for server in view["servers"]] for view in views_of(stream)]
    stream.wait_for(lambda: ["up", "up"] in states(), "both servers")
    with pair.servers[0].frozen():
        stream.wait_for(lambda: any(
            view["servers"][0]["state"] == earlier["servers"][0]["state"] == "slow"
            and view["servers"][1].get("interval_seconds", 1) < 0.5
            for earlier, view in zip(views_of(stream), views_of(stream)[1:])), "a quick view")
    stream.wait_for(lambda: "cache" in views_of(stream)[-1]["servers"][0], "its return")
    stream.stop()


def test_a_server_is_asked_once_and_a_router_never(pair, start_memcached):
    other = start_memcached()
    pair.path.write_text(f"""
        [client]
        cluster = a
        [cluster a]
        [cluster b]
        [pool a-main]
        cluster = a
        servers = {pair.names[0]}
        router = 127.0.0.1:{free_port()}
        router-type = twemproxy
        [pool a-config]
        cluster = a
        prefix = config:
        replica = {pair.names[0]}
        replica = {pair.names[1]}
        [pool b-main]
        cluster = b
        servers = {other.endpoint}
        """.replace("        ", ""))

    def asked(*flags):
        view = report(pair.path, "top", "--once", "-i", 0.1, *flags)
        return [server["server"] for server in view["servers"]]
    assert asked() == [*pair.names, other.endpoint]
    assert asked("--from", "a") == pair.names
    text = memlane(pair.path, "hot", *PATIENT, status=1).stdout
    assert re.search(rf"(?m)^{other.endpoint} +error ", text) and "needs a memlane server" in text


@pytest.mark.parametrize("flags, message", [
    (["-c", "{path}", "-s", "127.0.0.1:1"], "either --server or --cluster"),
    (["--from", "a"], "--from needs --cluster"),
    (["-c", "{path}", "--from", "typo"], "typo"),
    (["-c", "{path}.absent"], "No such file"),
])
def test_a_wrong_choice_of_servers_is_one_line(tmp_path, flags, message):
    path = write_cluster(tmp_path / "cluster.conf", f"127.0.0.1:{free_port()}")
    result = run(program("memlane"), "stats", *(flag.format(path=path) for flag in flags), status=2)
    assert message in result.stderr and result.stderr.count("\n") == 1 and result.stdout == ""
