# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Whole regions under load, lag and failure."""

import random
import time

import pytest

from harness import wait_until

from .application import Application
from .rig import UPDATES, USERS, query, running

ROWS = 300


def differences(region, database, rows):
    truth, keys = database.users(), [f"user:{number}" for number in range(1, rows + 1)]
    held = [region.held(keys, index) for index in range(len(region.servers))]
    return [(key, value, truth.get(key)) for values in held for key, value in values.items()
            if value != truth.get(key)], sum(map(len, held))


@pytest.mark.parametrize("with_daemon", [True, False])
def test_no_value_differs_after_random_kills(primary, region, with_daemon):
    primary.add_users(ROWS)
    region.lay_out(clusters=2, servers=2)
    region.follow(primary.section + USERS)
    started, duration_s = time.monotonic(), 5 if with_daemon else 1.5

    # Writes narrow to fewer rows as time passes, so a later one does not mend an early loss.
    def writer(seed):
        def write(is_over):
            choice = random.Random(seed)
            with Application(region, primary, cluster=f"c{seed}") as application:
                while not is_over():
                    left = max(0.05, 1 - (time.monotonic() - started) / duration_s)
                    application.rename(choice.randint(1, int(ROWS * left)), choice.random())
                    time.sleep(0.002)
        return write

    def reader(seed):
        def read(is_over):
            choice = random.Random(-seed)
            with Application(region, primary, cluster=f"c{seed % 2}") as application:
                while not is_over():
                    application.read(choice.randint(1, ROWS))
        return read

    faults = random.Random(9)
    daemon = region.start() if with_daemon else None
    with running(writer(0), writer(1), reader(2), reader(3)):
        while time.monotonic() < started + duration_s:
            time.sleep(faults.uniform(0.2, 0.5))
            victim = faults.randrange(len(region.servers))
            region.servers[victim].kill()
            time.sleep(faults.uniform(0.1, 0.4))
            if daemon:
                daemon.kill()
                time.sleep(faults.uniform(0, 0.2))
                daemon = region.start()
            region.revive(victim)
    if daemon:
        daemon.kill()
        region.drain()
    wrong, cached = differences(region, primary, ROWS)
    assert cached > ROWS / 4
    assert (wrong == []) if with_daemon else wrong


def test_writer_reads_its_own_write_during_replication_lag(replica, primary, region):
    primary.add_users(2)
    replica.catch_up_with(primary)
    region.lay_out(clusters=2,
                   more=f"[markers m]\nregion = east\nservers = {region.add_server()}\n")
    region.follow(replica.section)
    region.start()
    replica.sql("STOP SLAVE", "CHANGE MASTER TO master_delay = 3600", "START SLAVE")
    with Application(region, primary, replica) as writer, \
            Application(region, primary, replica, cluster="c1") as neighbour:
        assert writer.read(1) == neighbour.read(1) == b"name1"
        assert writer.rename(1, "renamed") == 0
        assert (writer.read(1), writer.master_reads) == (b"renamed", 1)
        assert replica.users()[b"user:1"] == neighbour.read(1) == b"name1"
        assert region.survivors("marker:user:1") == ["marker:user:1"]

        replica.sql("STOP SLAVE", "CHANGE MASTER TO master_delay = 0", "START SLAVE")
        wait_until(lambda: not region.survivors("marker:user:1"), "the marker to be cleared")
        wait_until(lambda: neighbour.read(1) == b"renamed", "the other cluster to be invalidated")
        assert neighbour.master_reads == 0


def test_primary_clears_no_marker(primary, region):
    primary.add_users(1)
    region.lay_out(more=f"[markers m]\nregion = east\nservers = {region.add_server()}\n")
    region.follow(primary.section)
    region.plant("user:1", "marker:user:1")
    primary.sql("UPDATE app.users SET name = 'x' /* memlane:marked user:1 */")
    region.drain()
    assert region.survivors("user:1", index=1) == []
    assert region.survivors("marker:user:1") == ["marker:user:1"]


def test_delete_waits_until_the_commit_is_visible(primary, region):
    """With no replica to answer, a semi-synchronous commit is logged 1 s before it is seen."""
    primary.add_users(1)
    region.follow(primary.section + USERS)
    daemon = region.start()
    with Application(region, primary) as application, \
            primary.setting("rpl_semi_sync_master_wait_point", "AFTER_SYNC"), \
            primary.setting("rpl_semi_sync_master_timeout", 1000), \
            primary.setting("rpl_semi_sync_master_enabled", 1):
        with running(lambda _: primary.sql("UPDATE app.users SET name = 'new'")):
            while primary.users()[b"user:1"] != b"new":
                application.read(1)
        daemon.stop()
        region.drain()
        assert application.read(1) == b"new"


def test_bootstrap_brings_back_nothing_old(primary, region):
    rows = 20000
    primary.add_users(rows)
    region.lay_out(clusters=2, servers=2)
    region.configure(primary.section + UPDATES + "bootstrap = yes\n")
    daemon = region.start()

    # Each statement touches every chunk of the scan, and rows that no later one mends.
    def write(is_over):
        with primary.connect() as session:
            for step in range(1, 501):
                verb = ("DELETE FROM app.users" if step % 2 else
                        "UPDATE app.users SET revision = 2, name = 'new'")
                query(session, f"{verb} WHERE id IN {tuple(range(step, rows + 1, 500))}")
                time.sleep(0 if is_over() else 0.002)

    with running(write):
        region.wait_for_metric("bootstrap_scans_total", 1)
    daemon.stop()
    region.drain()
    wrong, cached = differences(region, primary, rows)
    assert wrong == [] and cached == rows


def test_periodic_scan_is_paced_and_refills_a_cache(primary, region):
    primary.add_users(100)
    region.configure(primary.section + UPDATES + "bootstrap-period = 1\nbootstrap-rate = 200\n")
    daemon = region.start()
    assert float(daemon.wait_for_log(r"100 rows in (\S+) s")[1]) >= 0.5
    region.servers[0].connect().command("flush_all")
    wait_until(lambda: differences(region, primary, 100) == ([], 100), "the next scan")


def test_row_that_a_scan_read_before_its_change_is_refused(primary, region):
    """The race, forced: unlogged writes show the scan the rows as they were before."""
    primary.add_users(2)
    region.follow(primary.section + UPDATES)
    primary.sql("UPDATE app.users SET name = 'new', revision = 2 WHERE id = 1",
                "DELETE FROM app.users WHERE id = 2")
    region.drain()
    primary.sql("SET sql_log_bin = 0",
                "REPLACE INTO app.users VALUES (1, 'name1', 1), (2, 'name2', 1), (3, 'name3', 1)")
    region.configure(primary.section + UPDATES + "bootstrap = yes\n")
    assert "scan finished: 3 rows" in region.drain()
    assert region.held(["user:1", "user:2", "user:3"]) == {b"user:1": b"new", b"user:3": b"name3"}
    assert "scan finished" not in region.drain()
    assert "scan finished" in region.drain("--bootstrap")


@pytest.mark.sanitized
def test_added_server_is_filled_by_a_new_scan(primary, region):
    primary.add_users(50)
    region.follow(primary.section + UPDATES + "bootstrap = yes\n")
    with region.cluster_path.open("a") as cluster:
        cluster.write(f"servers = {region.add_server()}\n")
    region.drain()
    assert region.held(primary.users(), index=1)
    assert "scan finished" not in region.drain()


def test_scan_of_wide_rows_holds_few_at_once(primary, region):
    primary.sql("ALTER TABLE app.users MODIFY name LONGTEXT",
                "INSERT INTO app.users SELECT seq, REPEAT('x', 200000), 1 FROM app.seq_1_to_100")
    region.configure(primary.section + UPDATES + "bootstrap = yes\n")
    with primary.setting("log_output", "'TABLE'"), primary.setting("general_log", 1):
        assert "scan finished: 100 rows" in region.drain()
    limits = primary.sql("SELECT SUBSTRING_INDEX(argument, ' ', -1) FROM mysql.general_log "
                         "WHERE argument LIKE 'SELECT%ORDER BY `id` LIMIT%'")
    assert max(int(limit) for limit, in limits) * 200000 < 5_000_000
