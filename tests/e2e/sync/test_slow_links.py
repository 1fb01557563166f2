# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Rows and values that are held up on the wire."""

import pytest

from harness import SlowLink, wait_until

from .rig import UPDATES, USERS


@pytest.mark.sanitized
def test_update_that_became_a_delete_still_beats_the_scan(primary, region):
    primary.sql("ALTER TABLE app.users MODIFY name LONGTEXT",
                "CREATE TABLE app.plain (a INT) ENGINE = MyISAM")
    primary.add_users(4)
    with SlowLink(("127.0.0.1", primary.port), b" ORDER BY `id`") as relay:
        section = primary.section.replace(str(primary.port), str(relay.server_address[1]))
        region.configure(section + UPDATES + "bootstrap = yes\n")
        region.start()
        assert relay.holds_reply.wait(20)
        primary.sql("UPDATE app.users SET name = REPEAT('x', 2000000), revision = 2 WHERE id = 1",
                    "UPDATE app.users SET name = 'new', revision = 0 WHERE id = 2",
                    "BEGIN", "UPDATE app.users SET name = 'new', revision = 2 WHERE id = 3",
                    "SAVEPOINT s", "INSERT INTO app.plain VALUES (1)", "ROLLBACK TO s", "COMMIT")
        region.wait_for_metric("changes_total", 3)
        relay.may_pass.set()
        region.wait_for_metric("bootstrap_scans_total", 1)
    held = region.held([f"user:{number}" for number in range(1, 5)])
    assert held == {b"user:4": b"name4"}


@pytest.mark.sanitized
def test_value_too_long_to_send_in_time_blocks_no_other(primary, region):
    primary.sql("ALTER TABLE app.users MODIFY name LONGTEXT")
    region.add_server()
    region.plant("user:1")
    with SlowLink(region.servers[0].address, b"xxxxxxxx") as relay:
        region.cluster_path.write_text("[client]\nprobe-interval-ms = 50\n[pool p]\n"
                                       f"servers = {relay}\n")
        region.follow(primary.section + UPDATES)
        primary.sql("INSERT INTO app.users VALUES (1, REPEAT('x', 2000000), 1), (2, 'b', 1)")
        region.drain()
    assert region.held(["user:1", "user:2"]) == {b"user:2": b"b"}


def test_server_too_slow_for_a_whole_batch_gets_each_delete_once(primary, region):
    region.add_server()
    region.plant("user:1", "user:100", "bystander")
    with SlowLink(region.servers[0].address) as link, link.dripping(0.01):
        region.cluster_path.write_text("[client]\ntimeout-ms = 300\ntcp-timeout-ms = 10000\n"
                                       f"[pool p]\nservers = {link}\n")
        region.follow(primary.section + USERS)
        primary.add_users(100)
        region.drain()
    assert region.survivors("user:1", "user:100", "bystander") == ["bystander"]
    stats = region.servers[0].stats()
    assert stats["delete_hits"] + stats["delete_misses"] == 100


def test_server_that_hardly_answers_stalls_no_other(primary, region):
    region.add_server()
    quick = region.add_server()
    region.plant("user:300")
    with SlowLink(region.servers[0].address) as link, link.dripping(0.2):
        region.cluster_path.write_text("[client]\ntcp-timeout-ms = 10000\n[pool p]\n"
                                       f"replica = {link}\nreplica = {quick}\n")
        region.follow(primary.section + USERS)
        primary.add_users(300)
        daemon = region.start("--backlog-limit", "4k")
        daemon.wait_for(lambda: not region.survivors("user:300", index=1), "the last delete")
        assert f"{link} is down or too slow" in daemon.log


def test_daemon_says_that_it_replays_deletes_before_it_sends_any(primary, region):
    region.add_server()
    region.plant("user:1")
    with SlowLink(region.servers[0].address, b"mn replays-deletes\r\n") as link:
        region.cluster_path.write_text("[client]\nwhen-queue-full = report\ntimeout-ms = 30000\n"
                                       f"tcp-timeout-ms = 30000\n[pool p]\nservers = {link}\n")
        region.configure(primary.section + USERS)
        region.start()
        primary.add_users(1)
        assert link.holds_reply.wait(20)
        assert region.survivors("user:1") == ["user:1"]
        link.may_pass.set()
        wait_until(lambda: not region.survivors("user:1"), "the delete")
