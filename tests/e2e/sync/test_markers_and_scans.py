# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Remote markers under replication lag, and scans that race with the log."""

import contextlib
import time

import pytest

from harness import wait_until

from .application import Application
from .databases import query
from .rig import UPDATES, running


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


def test_bootstrap_brings_back_nothing_old(database, region):
    rows = 20000
    database.add_users(rows)
    region.lay_out(clusters=2, servers=2)
    region.configure(database.section + UPDATES + "bootstrap = yes\n")
    daemon = region.start()

    # Each statement touches every chunk of the scan, and rows that no later one mends.
    def write(is_over):
        with contextlib.closing(database.connect()) as session:
            for step in range(1, 501):
                verb = ("DELETE FROM app.users" if step % 2 else
                        "UPDATE app.users SET revision = 2, name = 'new'")
                query(session, f"{verb} WHERE id IN {tuple(range(step, rows + 1, 500))}")
                time.sleep(0 if is_over() else 0.002)

    with running(write):
        region.wait_for_metric("bootstrap_scans_total", 1)
    daemon.stop()
    region.drain()
    wrong, cached = region.differences(database, rows)
    assert wrong == [] and cached == rows


def test_periodic_scan_is_paced_and_refills_a_cache(primary, region):
    primary.add_users(100)
    region.configure(primary.section + UPDATES + "bootstrap-period = 1\nbootstrap-rate = 200\n")
    daemon = region.start()
    assert float(daemon.wait_for_log(r"100 rows in (\S+) s")[1]) >= 0.5
    region.servers[0].connect().command("flush_all")
    wait_until(lambda: region.differences(primary, 100) == ([], 100), "the next scan")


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
