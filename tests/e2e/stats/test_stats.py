# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""`stats` and its groups, as monitoring tools read them."""

import re
import time

import pytest
from harness import ROOT, program, run

pytestmark = pytest.mark.sanitized

# What memcached_exporter and Datadog's check need or chart.
MONITORED = """
    pid uptime time version pointer_size rusage_user rusage_system threads curr_connections
    total_connections rejected_connections connection_structures max_connections conn_yields
    listen_disabled_num accepting_conns cmd_get cmd_set cmd_flush cmd_touch get_hits get_misses
    get_expired get_flushed delete_hits delete_misses incr_hits incr_misses decr_hits decr_misses
    cas_hits cas_misses cas_badval touch_hits touch_misses bytes_read bytes_written limit_maxbytes
    bytes curr_items total_items evictions reclaimed store_too_large store_no_memory
""".split()
# Those that the same traffic must bring to the same value in memcached.
COMPARABLE = [name for name in MONITORED
              if re.fullmatch(r"cmd_.*|.*_(hits|misses|badval|items)", name)]


def by_class(stats, field):
    return [value for name, value in stats.items() if name.endswith(":" + field)]


def test_every_counter_and_monitored_name_appears_once(client):
    names = [line.split()[1].decode() for line in client.lines("stats")]
    tables = (ROOT / "dataplane/common/store/counters.h").read_text()
    assert sorted(names) == sorted(set(names))
    assert set(MONITORED + re.findall(r"\bX\((\w+),", tables)) <= set(names)
    assert not any(":" in name for name in names)


def test_counts_agree_with_memcached(start_memlane, start_memcached):
    def figures_after_traffic(server):
        client = server.connect()
        client.set_many((f"k{number}", number) for number in range(50))
        client.get_many(f"k{number}" for number in range(40, 70))
        cas = client.get_many(["k1"], "gets")[b"k1"].cas
        for key in "k1", "k1", "absent":
            client.command(f"cas {key} 0 0 1 {cas}", "7")
        for line in "delete k2", "delete k2", "decr k33 1", "decr no 1", "incr k4 1", \
                "incr no 1", "touch k5 100", "touch no 100":
            client.command(line)
        stats = client.stats()
        # memcached does not count a number that it changes in place as a new item.
        return {name: stats[name] for name in COMPARABLE if name != "total_items"}

    assert figures_after_traffic(start_memlane()) == figures_after_traffic(start_memcached())


def test_process_facts_are_true(server):
    stats = server.stats()
    assert stats["pid"] == server.pid
    assert abs(stats["time"] - time.time()) < 30
    assert re.fullmatch(r"\d+\.\d{6}", stats["rusage_user"])


def test_the_version_is_three_numbers_and_memlanes_own_stands_apart(server, client):
    own = run(program("memlane-control"), "--version").stdout.split()[1]
    assert (client.stats()["version"], client.stats()["memlane_version"]) == ("1.6.45", own)
    assert client.command("version").decode() == f"VERSION 1.6.45 memlane-{own}"
    for protocol in (), ("--binary",):
        result = run("memcstat", "--server-version", f"--servers={server.endpoint}", *protocol)
        assert (result.stdout + result.stderr).split()[-1] == "1.6.45"


def test_udp_gets_count_as_gets_of_the_control_plane(server, client):
    client.set("key", "v" * 1000)
    udp = server.connect_udp()
    udp.get_many(["key", "absent"])
    udp.get("key")
    stats, planes = client.stats(), client.stats("udp")
    assert (stats["cmd_get"], stats["get_hits"], stats["dataplane_get_hits"]) == (3, 2, 0)
    assert stats["bytes_written"] > 1000
    assert (planes["control:udp_requests"], planes["dataplane:udp_requests"]) == (2, 0)
    assert stats["dataplane_attached"] == 0


def test_the_groups_add_up_to_the_totals(start_memlane):
    client = start_memlane("-m", 8).connect()
    client.set_many((f"k{number}", "v" * (number % 9 * 400)) for number in range(10000))
    client.get_many(f"k{number}" for number in range(9000, 11000))
    stats, items, slabs, pools = map(client.stats, ["", "items", "slabs", "pools"])
    assert stats["evictions"] == 10000 - stats["curr_items"] > 0
    assert sum(by_class(items, "number")) == pools["wildcard:items"] == stats["curr_items"]
    assert sum(by_class(items, "mem_requested")) == pools["wildcard:bytes"] == stats["bytes"]
    assert sum(by_class(items, "evicted")) == pools["wildcard:evictions"] == stats["evictions"]
    assert sum(by_class(slabs, "get_hits")) == pools["wildcard:get_hits"] == stats["get_hits"]
    assert sum(by_class(slabs, "cmd_set")) == stats["total_items"] == 10000
    assert sum(client.stats("sizes").values()) == stats["curr_items"]
    assert stats["bytes"] < slabs["total_malloced"] < stats["limit_maxbytes"] == 8 << 20
    assert len(by_class(slabs, "cas_hits")) == slabs["active_slabs"]


def test_sizes_round_up(start_memlane):
    client = start_memlane("-I", "4m").connect()
    for key, length in ("a", 7), ("b", 8), ("c", 39), ("d", 2_500_000):
        client.set(key, "v" * length)
    assert client.stats("sizes") == {"32": 1, "64": 2, str(3 << 20): 1}


def test_reset_clears_counts_but_not_what_is_held(start_memlane):
    client = start_memlane("-m", 4).connect()
    client.set_many((f"k{number}", "v" * 1000) for number in range(6000))
    client.get("k5999")
    held = client.stats()["curr_items"]
    assert client.command("stats reset") == b"RESET"
    client.get("absent")
    stats = client.stats()
    assert [stats[name] for name in ("cmd_get", "cmd_set", "evictions")] == [1, 0, 0]
    assert stats["curr_items"] == held
    assert sum(by_class(client.stats("items"), "evicted")) == 0
    assert sum(by_class(client.stats("slabs"), "get_hits")) == 0
    assert client.stats("pools")["wildcard:evictions"] == 0
    assert client.stats("audit")["total:evicted"] == 0


def test_settings_show_the_flags(start_memlane):
    server = start_memlane("-m", 16, "-M", "-C", "-f", 1.5, "-I", "2m", "-c", 77)
    expected = {"maxbytes": 16 << 20, "evictions": "off", "cas_enabled": "no", "maxconns": 77,
                "growth_factor": "1.50", "item_size_max": 2 << 20, "tcpport": server.port}
    settings = server.stats("settings")
    assert {name: settings[name] for name in expected} == expected


def test_each_pool_is_counted_apart(start_memlane, tmp_path):
    config = tmp_path / "memlane.conf"
    config.write_text("[pool logins]\nprefix = sess_\nshare = 8m\n")
    client = start_memlane("--config", config).connect()
    client.set_many([("sess_1", "a"), ("sess_2", "b"), ("page", "c")])
    client.get_many(["sess_1", "sess_3", "sess_4", "page"])
    pools = client.stats("pools")
    fields = "items", "get_hits", "get_misses"
    assert [pools[f"logins:{field}"] for field in fields] == [2, 1, 2]
    assert [pools[f"wildcard:{field}"] for field in fields] == [1, 1, 0]


def test_an_unknown_group_is_an_error(client):
    assert client.command("stats nonsense") == b"ERROR"


def test_the_command_resets_the_counts_and_names_an_unknown_group(start_memlane):
    server = start_memlane()
    client = server.connect()
    client.get("key")
    command = program("memlane"), "stats", "-s", f"127.0.0.1:{server.port}"
    assert run(*command, "reset").stdout == "" and client.stats()["cmd_get"] == 0
    assert "no group 'bogus'" in run(*command, "bogus", status=2).stderr
