# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A binary log that is no longer the one that was read, and transactions that began before it."""

import pytest

from .databases import Binlog
from .rig import USERS

pytestmark = pytest.mark.sanitized


def touch(database, count):
    for _ in range(count):
        database.sql("UPDATE app.users SET revision = revision + 1 WHERE id = 2")


@pytest.mark.parametrize("commits_after", [0, 3, 10])
def test_log_that_was_reset_is_a_loss(primary, region, commits_after):
    """With 3, the new log has the same GTIDs as the old at the same offsets."""
    primary.add_users(2)
    primary.sql(primary.reset_log)
    region.follow(primary.section + USERS)
    touch(primary, 3)
    region.drain()
    region.plant("user:1")
    primary.sql("UPDATE app.users SET name = 'new' WHERE id = 1", primary.reset_log)
    touch(primary, commits_after)
    region.expect_loss("reset")
    assert not region.survivors("user:1")


def test_log_that_turns_to_new_files_is_no_loss(primary, region):
    region.follow(primary.section + USERS)
    primary.add_users(2)
    with primary.setting("sync_binlog", 0):
        for _ in range(2):
            primary.sql("FLUSH LOGS", "FLUSH LOGS")
            log = region.drain()
            assert "needs sync_binlog=1" in log and "lost" not in log
            touch(primary, 1)


def test_crash_without_sync_binlog_is_a_loss_and_a_shutdown_is_not(primary, region):
    """A power cut may keep a commit and drop its events. The log shows only that it broke off."""
    region.follow(primary.section + USERS)
    primary.add_users(2)
    region.drain()
    region.plant("user:1")
    try:
        primary.process.stop()
        primary.start("--sync-binlog=0")
        assert "lost" not in region.drain()
        touch(primary, 1)
        primary.crash()
        primary.start()
        region.expect_loss("crashed")
    finally:
        primary.sql("SET GLOBAL sync_binlog = 1")
    assert not region.survivors("user:1")


def prepare(database, number):
    database.sql(f"XA START 'x{number}'", f"INSERT INTO app.users VALUES ({number}, 'xa', 1)",
                 f"XA END 'x{number}'", f"XA PREPARE 'x{number}'")


def test_xa_transaction_from_before_the_first_run_is_a_loss(primary, region):
    prepare(primary, 1)
    try:
        region.follow(primary.section + USERS)
        region.plant("user:1")
    finally:
        primary.sql("XA COMMIT 'x1'")
    region.expect_loss("XA")
    assert not region.survivors("user:1")


def test_restart_between_xa_transactions_that_overlap_is_no_loss(primary, region):
    region.follow(primary.section + USERS)
    region.plant("user:1", "user:2", "bystander")
    daemon = region.start()
    prepare(primary, 1)
    prepare(primary, 2)
    try:
        primary.sql("XA COMMIT 'x1'")
        daemon.wait_for(lambda: not region.survivors("user:1"), "the first commit")
        region.wait_for_metric(f'delivered_total{{server="{region.servers[0].endpoint}"}}', 1)
        daemon.stop()
    finally:
        primary.sql("XA COMMIT 'x2'")
    assert "lost" not in region.drain()
    assert region.survivors("user:1", "user:2", "bystander") == ["bystander"]


@pytest.mark.parametrize("is_behind", [False, True])
def test_failover_is_a_loss_only_if_the_replica_lacks_what_was_read(primary, region, is_behind):
    with Binlog.running(2) as replica:
        primary.sql("FLUSH LOGS")
        replica.replicate(primary)
        primary.reset()
        region.follow(primary.section + USERS)
        region.plant("user:1", "user:2", "user:3", "bystander")
        # The saved position then stays before the commit that the replica may lack.
        daemon = region.start("--second-delete", 3600)
        replica.catch_up_with(primary)
        if is_behind:
            replica.stop_replicating()
        primary.add_users(1)
        daemon.wait_for(lambda: not region.survivors("user:1"), "the delete")
        if not is_behind:
            replica.catch_up_with(primary)
            replica.stop_replicating()
        replica.sql("INSERT INTO app.users VALUES (2, 'b', 1)")
        region.configure(replica.section + USERS)
        daemon.reload()
        daemon.wait_for(lambda: not region.survivors("user:2"), "the new primary's first change")
        replica.sql("INSERT INTO app.users VALUES (3, 'c', 1)")
        daemon.wait_for(lambda: not region.survivors("user:3"), "its second")
        daemon.stop()
    assert ("lost" in daemon.log, not region.survivors("bystander")) == (is_behind, is_behind)


def test_cascading_key_that_is_added_later_flushes_until_it_goes(primary, region):
    primary.add_table("teams")
    primary.sql("INSERT INTO app.teams VALUES (1)")
    primary.add_users(1)
    region.follow(primary.section + USERS)
    daemon = region.start()
    primary.sql("ALTER TABLE app.users ADD CONSTRAINT team FOREIGN KEY (id) "
                "REFERENCES app.teams (id) ON DELETE CASCADE /* memlane:harmless */")
    region.wait_for_metric("source_problems", 1)
    region.wait_for_metric(f'prefix_flushes_total{{server="{region.servers[0].endpoint}"}}', 1)
    region.plant("user:1", "bystander")
    primary.sql("DELETE FROM app.teams")
    daemon.wait_for(lambda: region.survivors("user:1", "bystander") == ["bystander"], "a flush")
    daemon.stop()
    region.plant("user:1")
    region.configure(primary.section + USERS + "allow-cascades = yes\n")
    region.expect_loss("hidden from the log until now")
    assert region.survivors("user:1", "bystander") == ["bystander"]
