# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Dead servers, full backlogs, purged logs, routers, and the position file."""

import json
import shutil
import signal
import socket
from pathlib import Path

import pytest

from harness import ROOT, free_port, require, run, wait_until

from .rig import UPDATES, USERS

SAMPLE = Path(__file__).with_name("position-format-1.json")


@pytest.fixture
def pair(primary, region):
    """Two clusters of one server each, which both hold user:1 and a bystander."""
    region.lay_out(clusters=2)
    region.follow(primary.section + USERS)
    region.plant("user:1", "bystander")
    return region


def wait_until_saved(region, database, index):
    wait_until(lambda: region.position()["servers"][index]["position"] == database.end(),
               "the position to be saved")


def purge(database):
    database.sql("FLUSH LOGS")
    wait_until(lambda: len(database.sql("PURGE BINARY LOGS BEFORE NOW() + INTERVAL 1 DAY",
                                        "SHOW BINARY LOGS")) == 1, "the logs to be purged")


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.sanitized
def test_dead_server_holds_up_no_other_and_gets_its_backlog(primary, pair, fault):
    before = pair.position()["resume"]
    pair.servers[0].send_signal(fault)
    daemon = pair.start()
    primary.add_users(1)
    wait_until_saved(pair, primary, 1)
    assert pair.survivors("user:1", index=1) == []
    assert pair.metrics()[f'backlog_changes{{server="{pair.servers[0].endpoint}"}}'] == 1
    daemon.kill()
    assert pair.position()["resume"] == before
    pair.servers[0].kill()
    pair.revive(0)
    pair.plant("user:1")
    pair.drain()
    # The second server has had that delete, and is spared a repeat.
    assert [pair.survivors("user:1", index=index) for index in (0, 1)] == [[], ["user:1"]]


@pytest.mark.sanitized
def test_slow_server_slows_the_reader_and_loses_nothing(primary, pair):
    pair.plant("user:5000")
    primary.add_users(5000)
    pair.drain("--backlog-limit", "4k")
    assert pair.survivors("user:1", "user:5000", "bystander") == ["bystander"]


@pytest.mark.sanitized
def test_overflow_stops_or_flushes_that_server_alone(primary, pair):
    pair.servers[0].kill()
    primary.add_users(1000)
    assert "backlog is full" in pair.drain("--backlog-limit", "4k", "--on-loss", "stop", status=3)
    daemon = pair.start("--backlog-limit", "4k")
    wait_until_saved(pair, primary, 1)
    assert pair.metrics()["losses_total"] > 0 and not pair.survivors("user:1", index=1)
    daemon.kill()
    assert [server["owes_flush"] for server in pair.position()["servers"]] == [True, False]
    pair.revive(0)
    pair.drain()
    assert [pair.survivors("user:1", "bystander", index=i) for i in (0, 1)] == [[], ["bystander"]]


@pytest.mark.sanitized
def test_purged_log_stops_or_flushes_the_server_that_was_behind(primary, pair):
    pair.servers[0].kill()
    daemon = pair.start()
    primary.add_users(1)
    wait_until_saved(pair, primary, 1)
    daemon.stop()
    purge(primary)
    pair.revive(0)
    pair.expect_loss("no longer has")
    assert [pair.survivors("user:1", "bystander", index=i) for i in (0, 1)] == [[], ["bystander"]]


@pytest.mark.sanitized
def test_flush_is_followed_by_a_new_scan(primary, region):
    primary.add_users(1)
    region.follow(primary.section + UPDATES + "bootstrap = yes\n")
    primary.sql("UPDATE app.users SET name = 'new', revision = 2")
    purge(primary)
    region.drain()
    assert region.held(["user:1"]) == {b"user:1": b"new"}


def test_every_replica_is_deleted_and_held_off(primary, region):
    region.cluster_path.write_text(
        f"[pool p]\nreplica = {region.add_server()}\nreplica = {region.add_server()}\n")
    region.follow("hold-off = 60\n" + primary.section + USERS)
    region.plant("user:1")
    primary.add_users(1)
    region.drain()
    for server in region.servers:
        assert server.connect().set("user:1", "late", verb="add") == b"NOT_STORED"
        assert server.connect().get("user:1") is None


@pytest.mark.sanitized
def test_deletes_go_through_twemproxy(primary, region, spawn):
    require(shutil.which("nutcracker"), "nutcracker")
    port, stats_port = free_port(), free_port()
    region.lay_out(servers=2, pool=f"router = 127.0.0.1:{port}\nrouter-type = twemproxy\n")
    routes = region.directory / "routes.yml"
    routes.write_text(f"p:\n  listen: 127.0.0.1:{port}\n  hash: md5\n  distribution: ketama\n"
                      "  servers:\n" + "".join(f"   - {s.endpoint}:1\n" for s in region.servers))
    router = spawn("nutcracker", "-c", routes, "-a", "127.0.0.1", "-s", stats_port, "-i", 50,
                   "-o", routes.with_suffix(".log"))

    def requests():
        try:
            with socket.create_connection(("127.0.0.1", stats_port), 5) as link:
                pool = json.loads(link.makefile().readline())["p"]
        except ConnectionError:
            return None
        return sum(row["requests"] for row in pool.values() if isinstance(row, dict))
    router.wait_for(lambda: requests() == 0, "the router")
    region.follow("route = router\n" + primary.section + USERS)
    keys = [f"user:{number}" for number in range(1, 51)]
    region.plant(*keys)
    primary.add_users(50)
    region.drain()
    assert len(region.held(keys, 0)) + len(region.held(keys, 1)) == 50
    router.wait_for(lambda: requests() >= 50, "the router to count the deletes")
    router.kill()
    region.plant(*keys)
    primary.sql("DELETE FROM app.users")
    assert "through its router" in region.drain()
    assert len(region.held(keys, 0)) + len(region.held(keys, 1)) == 50


@pytest.mark.sanitized
def test_verifier_tells_stale_from_fresh(primary, region):
    region.follow("verify-rate = 100\n" + primary.section + UPDATES)
    region.start()
    primary.sql("INSERT INTO app.users VALUES (1, 'a', 5)")
    region.wait_for_metric('checks_total{after="1s",verdict="fresh"}', 1)
    assert region.metrics()['stale_ratio{after="1s"}'] == 0
    client = region.servers[0].connect()
    primary.sql("INSERT INTO app.users VALUES (2, 'b', 5)")
    wait_until(lambda: client.get("user:2"), "the update")
    client.command("flush_all")
    assert client.command("ms user:2 3 V4", "old") == b"HD"
    region.wait_for_metric('checks_total{after="1s",verdict="stale"}', 1)
    assert region.metrics()['stale_ratio{after="1s"}'] == 0.5


@pytest.mark.sanitized
def test_position_file_of_format_1_still_opens(primary, region):
    """The sample is as the first release wrote it. Only its two server names are filled in."""
    region.lay_out(clusters=2)
    primary.sql("RESET MASTER", "SET gtid_domain_id = 7", "DELETE FROM app.users",
                "INSERT INTO app.users VALUES (1, 'a', 1)", "SET gtid_domain_id = 0",
                *(f"INSERT INTO app.users VALUES ({number}, 'a', 1)" for number in (2, 3, 4)))
    region.position_path.write_text(region.adopt(SAMPLE))
    region.plant("bystander")
    region.configure(primary.section + UPDATES)
    region.drain()
    keys = ["bystander", "user:1", "user:2", "user:3", "user:4"]
    assert region.survivors(*keys, index=0) == ["bystander", "user:3", "user:4"]
    assert set(region.survivors(*keys, index=1)) <= {"user:4"}
    assert region.position()["resume"] == "0-1-3,7-1-1"
    assert region.position().keys() >= json.loads(SAMPLE.read_text()).keys()

    region.position_path.write_text(region.adopt(SAMPLE).replace("true", "false"))
    region.configure(primary.section + UPDATES + "bootstrap = yes\n")
    assert "scan finished" not in region.drain()
    assert region.position()["scans"] == {"rule users": 1798200000}


@pytest.mark.parametrize("old, new, message", [
    ('"format": 1', '"format": 2', "later release"), ("0-1-1,", "0-1,", "not a position file"),
    ("mariadb", "kafka", "another source"), ("]", "", "cannot read")])
@pytest.mark.sanitized
def test_unusable_position_file_is_left_alone(region, old, new, message):
    region.configure(f"[mariadb]\nport = {free_port()}\n")
    text = SAMPLE.read_text().replace(old, new)
    region.position_path.write_text(text)
    assert message in region.drain(status=2)
    assert region.position_path.read_text() == text


@pytest.mark.sanitized
def test_second_daemon_is_refused(pair):
    pair.start()
    assert "another memlane-sync" in pair.drain(status=1)


@pytest.mark.parametrize("text, message", [
    (UPDATES + "ttl = 1h\nbootstrap-period = 2h\n", "longer than bootstrap-period"),
    (UPDATES + "tombstone-ttl = 1m\nbootstrap-period = 2h\n", "must outlive a scan"),
    (USERS + "bootstrap = yes\n", "need action = update"), (USERS + "table = a.b\n", "also on"),
    (USERS + "key = user:{id}\n", "names no column"), (USERS + "key = a ${id}\n", "has a space"),
    (USERS + "key = ${id\n", "expected ${COLUMN}"), (USERS + USERS, "rename one"),
    ("host = 127.0.0.1:3306\n", "an address alone"),
    ("[kafka]\ntopic = t\n", "needs one source"), ("hots = a\n", "the nearest is 'host'"),
    ("[sync]\nmetrics = 10.0.0.5\n", "IPV4:PORT")])
@pytest.mark.sanitized
def test_wrong_configuration_is_explained(region, text, message):
    region.cluster_path.write_text(f"[pool p]\nservers = 127.0.0.1:{free_port()}\n")
    region.configure("[mariadb]\nuser = u\n" + text)
    assert message in run(*region.command, "--check-config", status=2).stderr


@pytest.mark.parametrize("source", ["mariadb", "postgresql"])
def test_demo(source):
    require(shutil.which("mariadb"), "mariadb-client-core")
    shown = run(ROOT / "tools/sync/demo", source).stdout
    assert '{"name":"Teapot","price":19.50}' in shown and "front-page = (not cached)" in shown
