# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""SIGHUP, changes to the cluster file, and flushes of a prefix."""

import signal

import pytest

from harness import wait_until

from .rig import UPDATES, USERS

pytestmark = pytest.mark.sanitized

KEYS = [f"user:{number}" for number in range(1, 101)]


def test_reload_takes_new_rules_and_refuses_a_wrong_file(primary, region):
    region.follow(primary.section + USERS)
    region.plant("user:1", "user:2", "name:b")
    daemon = region.start()
    for text, message in [(USERS + "kye = a\n", "the nearest is 'key'"),
                          (USERS + "table = a.b\n", "also on line")]:
        region.configure(primary.section + text)
        daemon.send_signal(signal.SIGHUP)
        daemon.wait_for_log(f"{message}.*the old settings stay in force")
    primary.add_users(1)
    daemon.wait_for(lambda: not region.survivors("user:1"), "a delete by the old rule")
    assert region.metrics()["reload_failed"] == 1
    region.configure(primary.section + USERS + "key = name:${name}\n")
    daemon.reload()
    primary.sql("INSERT INTO app.users VALUES (2, 'b', 1)")
    daemon.wait_for(lambda: not region.survivors("user:2", "name:b"), "deletes by the new rule")
    metrics = region.metrics()
    assert metrics["reload_failed"] == metrics["losses_total"] == 0 < metrics["commits_total"]


def test_reload_keeps_the_backlog_of_a_server_that_is_down(primary, region):
    region.lay_out(clusters=2)
    region.follow(primary.section + USERS)
    region.plant("user:1", "bystander")
    region.servers[0].kill()
    daemon = region.start()
    primary.add_users(1)
    daemon.wait_for(lambda: not region.survivors("user:1", index=1), "the other server's delete")
    daemon.reload()
    region.revive(0)
    daemon.wait_for(lambda: region.survivors("user:1", "bystander") == ["bystander"], "the backlog")


def test_added_server_is_flushed_and_the_former_owner_still_gets_deletes(primary, region):
    """Applications with the old file read every key on the first server."""
    region.follow(primary.section + USERS)
    daemon = region.start()
    with region.cluster_path.open("a") as cluster:
        cluster.write(f"servers = {region.add_server()}\n")
    region.plant(*KEYS, "bystander")
    daemon.reload()
    region.wait_for_metric(f'flushes_total{{server="{region.servers[1].endpoint}"}}', 1)
    assert [region.survivors("bystander", index=i) for i in (0, 1)] == [["bystander"], []]
    region.plant(*KEYS)
    primary.add_users(len(KEYS))
    daemon.wait_for(lambda: not region.survivors(*KEYS) and
                    len(region.survivors(*KEYS, index=1)) < len(KEYS), "deletes at both servers")


def test_position_that_cannot_be_saved_stops_no_delete(primary, region):
    region.follow(primary.section + USERS)
    region.plant("user:1", "user:2")
    daemon = region.start()
    obstacle = region.position_path.with_name("position.json.new")
    wait_until(lambda: not obstacle.exists() and not obstacle.mkdir())
    primary.add_users(1)
    region.wait_for_metric("save_failed", 1)
    primary.sql("INSERT INTO app.users VALUES (2, 'b', 1)")
    daemon.wait_for(lambda: not region.survivors("user:1", "user:2"), "the deletes")
    obstacle.rmdir()
    daemon.wait_for(lambda: region.position()["resume"] == primary.end(), "a save")


def test_long_prefix_flush_ends_leases_and_is_followed_by_a_scan(primary, region):
    primary.add_users(1)
    primary.sql("UPDATE app.users SET revision = 9")
    region.follow(primary.section + UPDATES + "bootstrap = yes\n")
    keys = [f"{kind}:{number}" for number in range(100, 20000) for kind in ("user", "other")]
    region.plant(*keys)
    client = region.servers[0].connect()
    token = client.command("mg user:2 N30 c").split()[1][1:].decode()
    primary.sql("TRUNCATE app.users", "INSERT INTO app.users VALUES (1, 'again', 1)")
    region.drain()
    assert region.servers[0].stats()["cmd_flush_prefix"] > 1
    assert client.command(f"ms user:2 3 C{token}", "old") == b"NF"
    assert region.held(["user:1"]) == {b"user:1": b"again"}
    assert region.survivors(*keys) == sorted(keys[1::2])


@pytest.mark.parametrize("key", ["user:${id}", "${id}"])
def test_flush_is_repeated_for_readers_in_an_old_snapshot(primary, region, key):
    region.follow(primary.section + USERS.replace("user:${id}", key))
    key = key.replace("${id}", "1")
    region.plant(key)
    daemon = region.start("--second-delete", 2)
    primary.sql("TRUNCATE app.users")
    for flush in "first", "second":
        daemon.wait_for(lambda: not region.survivors(key), f"the {flush} flush")
        region.plant(key)


def test_memcached_is_emptied_since_it_cannot_flush_a_prefix(primary, region, start_memcached):
    region.servers.append(start_memcached())
    region.cluster_path.write_text(f"[pool p]\nservers = {region.servers[0].endpoint}\n")
    region.follow(primary.section + USERS)
    region.plant("user:1")
    primary.sql("TRUNCATE app.users")
    assert "cannot flush a prefix" in region.drain()
    assert not region.survivors("user:1")


def test_server_that_forbids_flushes_still_gets_deletes(primary, region, start_memlane):
    region.servers.append(start_memlane("-F"))
    region.cluster_path.write_text(f"[pool p]\nservers = {region.servers[0].endpoint}\n")
    primary.add_table("t")
    region.follow(primary.section + USERS + "[rule t]\ntable = app.t\nkey = t:${id}\n")
    keys = [f"user:{number}" for number in range(1, 5001)]
    region.plant(*keys)
    primary.sql("TRUNCATE app.t")
    primary.add_users(len(keys))
    with region.servers[0].frozen():
        daemon = region.start()
        region.wait_for_metric("changes_total", len(keys))
    daemon.wait_for(lambda: not region.survivors(*keys), "the deletes behind the flush")
    assert region.metrics()[f'owes_flush{{server="{region.servers[0].endpoint}"}}'] == 1


def test_keys_of_a_rule_whose_table_was_mistyped_are_flushed(database, region):
    region.follow(database.section + USERS)
    region.configure(database.section + USERS.replace("app.users", "app.user"))
    database.add_users(1)
    assert "app.user" in region.drain()
    region.plant("user:1", "bystander")
    region.configure(database.section + USERS)
    region.expect_loss("hidden from the log until now")
    assert region.survivors("user:1", "bystander") == ["bystander"]
