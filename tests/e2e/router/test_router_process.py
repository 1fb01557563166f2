# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The router's flags, its spool directory, its signals and its stats."""

import http.client
import os
import pwd
import re
import signal
import socket
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pymemcache
import pytest
from harness import ROOT, Client, Server, Supervisor, free_port, program, run, wait_until

NOBODY = pwd.getpwnam("nobody")
EXIT_FAILURE, EXIT_USAGE = 1, 2


def router_run(*flags, **options):
    return run(program("memlane-router"), *flags, timeout_s=20, **options)


def refusal(*flags, status=EXIT_USAGE, **options):
    """The one line with which the router declines to start."""
    lines = router_run(*flags, status=status, **options).stderr.splitlines()
    assert len(lines) == 1 and re.match(r"(\S+Z )?memlane-router: error: ", lines[0]), lines
    return lines[0]


def is_served(peer):
    with Client(peer) as client:
        return client.set("key", "value") == b"STORED" and client.get("key") == b"value"


def write_cluster(path, *servers):
    fresh = path.with_suffix(".new")
    fresh.write_text(f"[pool main]\nservers = {' '.join(each.endpoint for each in servers)}\n"
                     "[client]\ntimeout-ms = 20000\ntcp-timeout-ms = 20000\n")
    return fresh.rename(path)


def reload(router):
    """Returns once the router has either reloaded or refused."""
    def count():
        return len(re.findall("reloaded|stay in force", router.log))
    before = count()
    router.send_signal(signal.SIGHUP)
    router.wait_for(lambda: count() > before, "the reload")


def fetch(port, path):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.fixture
def routing(server):
    return "--servers", server.endpoint


@pytest.mark.parametrize("flags, message", [
    (["--cluster", "file"], "either --cluster FILE or --servers LIST"),
    (["-U", 11211], "takes no UDP from clients"),
    (["-Z"], "-Z needs a certificate"),
    (["-o", "ssl_key=key"], "add -Z"),
    (["-I", "8m", "--buffer-limit", 8], "twice --max-item-size"),
    (["--metrics", "somewhere"], "--metrics takes PORT"),
    (["--placement", "random"], "random"),
    (["--from", "mars"], "mars"),
    (["--client", "colour=red"], "colour"),
    (["--servers", "127.0.0.1:1"], "--servers once"),
    (["--lease-prefix", "product:*"], "is not a prefix"),
    (["--spool", ""], "--spool takes a directory"),
])
def test_a_bad_flag_gets_one_line(flags, message):
    assert message in refusal("--check-config", "--servers", f"127.0.0.1:{free_port()}", *flags)


@pytest.mark.parametrize("flags", [["--placement", "django"], ["--client", "colour=red"]])
def test_a_flag_that_the_library_refuses_is_not_worth_a_restart(flags):
    assert flags[1].split("=")[0] in refusal("--servers", f"127.0.0.1:{free_port()}", *flags)


def test_checking_takes_memcacheds_flags_and_touches_nothing(tmp_path):
    endpoint = f"127.0.0.1:{free_port()}"
    result = router_run("--check-config", "--servers", endpoint, "--spool", tmp_path / "spool",
                        "-m", 64, "-U", 0, "-c", 77, "-o", "idle_timeout=9")
    assert "stores nothing" in result.stderr
    assert {"conn-limit = 77", "idle-timeout = 9s", f"# server {endpoint}"} <= set(
        result.stdout.splitlines())
    assert list(tmp_path.iterdir()) == []
    assert router_run("-V").stdout.startswith("memlane-router ")


def test_the_reference_has_every_flag_and_stat(start_router, routing):
    reference = (ROOT / "docs/router-reference.md").read_text()
    flags = re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", router_run("--help").stdout)
    rows = [name.rpartition(":")[2] for name in start_router(*routing).stats("servers")]
    assert len(flags) > 20 and rows
    assert [name for name in flags + rows if f"`{name}" not in reference] == []


def test_a_unix_socket_replaces_the_network(spawn, routing, store_path):
    path, state = store_path.with_name("socket"), store_path.with_name("state")
    router = spawn(program("memlane-router"), *routing, "-s", path, "-a", 660,
                   env={"XDG_STATE_HOME": state})
    with socket.socket(socket.AF_UNIX) as peer:
        router.wait_for(lambda: peer.connect_ex(str(path)) == 0, "the socket")
        assert is_served(peer)
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    assert (state / "memlane-router" / f"unix{path}".replace("/", "_")).is_dir()
    assert router.stop() == 0 and not path.exists()


@pytest.mark.parametrize("variables, place", [
    (["HOME"], "HOME/.local/state/memlane-router/127.0.0.1-{}"),
    (["HOME", "XDG_STATE_HOME"], "XDG_STATE_HOME/memlane-router/127.0.0.1-{}"),
    (["HOME", "XDG_STATE_HOME", "STATE_DIRECTORY"], "STATE_DIRECTORY"),
])
def test_the_spool_has_a_default_place(spawn, routing, tmp_path, variables, place):
    port = free_port()
    router = spawn(program("memlane-router"), *routing, "-p", port, kind=Server, port=port,
                   env={name: tmp_path / name for name in variables})
    router.wait_until_serving()
    spool = tmp_path / place.format(port)
    assert router.stats("settings")["spool"] == str(spool)
    assert stat.S_IMODE(spool.stat().st_mode) == 0o700


def test_one_router_at_a_time_has_a_spool(start_router, routing, tmp_path):
    spool = tmp_path / "spool"
    first = start_router(*routing, spool=spool)
    assert f"another router has the spool directory {spool}" in refusal(
        *routing, "-p", free_port(), "--spool", spool, status=EXIT_FAILURE)
    first.kill()
    assert is_served(start_router(*routing, spool=spool).address)


def test_a_daemon_reloads_and_spools_by_relative_paths(as_root, server, store_path):
    directory, port = store_path.parent, free_port()
    directory.chmod(0o755)
    write_cluster(directory / "cluster.ini", server)
    router_run("-d", "-u", "nobody", "-p", port, "-P", "pid", "--cluster", "cluster.ini",
               "--spool", "deep/spool", cwd=directory)
    pid = int((directory / "pid").read_text())
    try:
        assert is_served(("127.0.0.1", port))
        assert os.readlink(f"/proc/{pid}/cwd") == "/"
        assert f"Uid:\t{NOBODY.pw_uid}\t" in Path(f"/proc/{pid}/status").read_text()
        assert (directory / "deep/spool").stat().st_uid == NOBODY.pw_uid
        (directory / "cluster.ini").write_text(f"[pool main]\nservers = localhost:{server.port}\n")
        os.kill(pid, signal.SIGHUP)
        with Client(("127.0.0.1", port)) as client:
            wait_until(lambda: f"localhost:{server.port}:up" in client.stats("servers"), "a reload")
    finally:
        os.kill(pid, signal.SIGKILL)


def test_it_needs_no_root(as_root, spawn, routing, store_path):
    home, port = store_path.parent, free_port()
    os.chown(home, NOBODY.pw_uid, NOBODY.pw_gid)
    # The user may have no way into the directory that the program is in.
    router = spawn("./memlane-router", *routing, "-p", port, env={"HOME": home},
                   cwd=Path(program("memlane-router")).parent, user=NOBODY.pw_uid,
                   group=NOBODY.pw_gid, extra_groups=[], kind=Server, port=port)
    router.wait_until_serving()
    assert is_served(router.address)


def test_a_user_without_a_home_is_told_to_name_a_spool(as_root, routing):
    line = refusal(*routing, "-u", "nobody", "-p", free_port(), env={}, status=EXIT_FAILURE)
    assert NOBODY.pw_dir in line and "give --spool" in line


def test_the_clients_descriptors_count_against_the_limit(start_router, start_memlane):
    powerless = ["setpriv", "--bounding-set=-sys_resource"] if os.geteuid() == 0 else []
    servers = ",".join(start_memlane(udp=True).endpoint for _ in range(3))
    router = start_router("--servers", servers, "-t", 3,
                          wrapper=["prlimit", "--nofile=150", *powerless])
    first = router.connect()
    wait_until(lambda: first.stats()["curr_connections"] == 1, "the start-up probe to close")
    for client in [router.connect() for _ in range(first.stats()["max_connections"] - 1)]:
        client.set_many((key, "value") for key in range(30))
        assert len(client.get_many(range(30))) == 30
    reload(router)
    assert first.stats()["reload_failed"] == first.stats()["server_failures"] == 0


@pytest.mark.sanitized
def test_stopping_finishes_what_has_arrived(start_router, server, client, tmp_path):
    router = start_router("--cluster", write_cluster(tmp_path / "cluster.ini", server))
    client.set("key", "old")
    user = router.connect()
    with server.frozen():
        user.send("set other 0 0 1\r\nx\r\n")
        wait_until(lambda: router.stats()["writes_pending"] == 1, "the write")
        user.send("delete key noreply\r\n")
        router.send_signal(signal.SIGTERM)
    assert user.read() == b"STORED\r\n" and router.wait() == 0
    assert client.get("key") is None


def test_clients_queue_through_a_restart(start_router, routing, tmp_path):
    port, notify = free_port(), tmp_path / "notify"
    with Supervisor(notify) as supervisor:
        def start():
            wrapper, options = supervisor.wrapper()
            router = start_router(*routing, port=port, wrapper=wrapper, **options,
                                  env={**os.environ, "NOTIFY_SOCKET": notify, "FDSTORE": "16"})
            wait_until(lambda: supervisor.is_ready, "READY=1")
            return router
        start().kill()
        with Client(("127.0.0.1", port)) as client:
            client.send("set key 0 0 1\r\nx\r\n")
            second = start()
            assert client.read_line() == b"STORED"
        second.stop()


@pytest.mark.sanitized
def test_a_bad_file_changes_nothing_and_says_why(start_router, server, tmp_path):
    path = write_cluster(tmp_path / "cluster.ini", server)
    router = start_router("--cluster", path)
    client = router.connect()
    client.set("key", "value")
    path.write_text("[pool main]\nsevers = 127.0.0.1\n")
    reload(router)
    assert re.search(r"cluster.ini:2: .*severs", router.log)
    assert client.stats()["reload_failed"] == 1 and client.get("key") == b"value"
    write_cluster(path, server)
    reload(router)
    assert client.stats()["reload_failed"] == 0 and client.get("key") == b"value"


@pytest.mark.sanitized
def test_traffic_and_counters_go_on_through_reloads(start_router, start_memlane, tmp_path):
    servers = [start_memlane(udp=True) for _ in range(3)]
    path = write_cluster(tmp_path / "cluster.ini", *servers)
    router = start_router("--cluster", path, "-t", 3)
    done, rounds = threading.Event(), [0] * 6

    def converse(number):
        client, reads = router.connect(), 0
        while not done.is_set():
            key, data = f"{number}-{rounds[number] % 20}", b"%d" % rounds[number]
            assert client.set(key, data) == b"STORED"
            # A reload may have moved the key in between.
            assert client.get(key) in (data, None)
            stats = client.stats()
            assert stats["hits"] + stats["misses"] >= reads
            reads = stats["hits"] + stats["misses"]
            rounds[number] += 1
    with ThreadPoolExecutor(len(rounds)) as pool:
        users = [pool.submit(converse, number) for number in range(len(rounds))]
        try:
            for number in range(6):
                before = list(rounds)
                write_cluster(path, *servers[:2 + number % 2])
                reload(router)
                wait_until(lambda: any(user.done() for user in users)
                           or all(now > then + 2 for now, then in zip(rounds, before)), "traffic")
        finally:
            done.set()
    assert [user.result() for user in users] == [None] * len(users)
    stats = router.stats()
    assert stats["cmd_get"] == stats["cmd_set"] == sum(rounds) and stats["reload_failed"] == 0
    assert stats["reads_udp"] + stats["reads_tcp"] >= sum(rounds)


def test_a_reload_waits_for_other_routers_replays_before_it_takes_over(start_router, server,
                                                                       tmp_path):
    """So no request waits for them. A client ends that wait with a get of the replay notice."""
    router = start_router("--cluster", write_cluster(tmp_path / "cluster.ini", server), "-t", 2)
    wait_until(lambda: server.stats()["get_misses"] == 2, "both workers' gets")
    reload(router)
    assert server.stats()["get_misses"] == 4


@pytest.mark.sanitized
def test_no_worker_moves_on_while_another_has_a_write_under_way(start_router, start_memlane,
                                                                tmp_path):
    old, new = start_memlane(udp=True), start_memlane(udp=True)
    path = write_cluster(tmp_path / "cluster.ini", old)
    router = start_router("--cluster", path, "-t", 2)
    writer, other = router.connect(), router.connect()
    with old.frozen():
        writer.send("set key 0 0 1\r\nx\r\n")
        wait_until(lambda: other.stats()["writes_pending"] == 1, "the write")
        write_cluster(path, new)
        router.send_signal(signal.SIGHUP)
        other.socket.settimeout(0.3)
        with pytest.raises(TimeoutError):
            wait_until(lambda: other.send("mn\r\n") or not other.socket.recv(4), "the pause")
        assert "reloaded" not in router.log
    assert writer.read_line() == b"STORED"
    router.wait_for_log("reloaded")
    assert writer.set("later", "y") == b"STORED" and new.connect().get("later") == b"y"


@pytest.mark.sanitized
def test_stats_and_metrics_add_up_the_workers(start_router, start_memlane):
    by_udp, by_tcp, port = start_memlane(udp=True), start_memlane(), free_port()
    router = start_router("--servers", f"{by_udp.endpoint},{by_tcp.endpoint}", "-t", 2,
                          "--metrics", port)
    router.connect().set_many((key, "value") for key in range(40))
    for client in router.connect(), router.connect():
        assert len(client.get_many(range(50))) == 40
    stats, servers = router.stats(), router.stats("servers")
    assert [stats[name] for name in "router threads cmd_set cmd_get get_hits servers_up".split()
            ] == [1, 2, 40, 100, 80, 2]
    assert servers[f"{by_udp.endpoint}:reads_udp"] == stats["reads_udp"] > 0
    assert servers[f"{by_tcp.endpoint}:reads_tcp"] > servers[f"{by_tcp.endpoint}:reads_udp"] == 0
    assert float(stats["udp_read_ratio"]) == stats["reads_udp"] / 100
    assert [router.stats(group) for group in ("items", "slabs", "sizes")] == [{}] * 3
    assert len(client.lines("stats")) == len(stats), "a name is there twice"

    page = fetch(port, "/metrics")[1]
    run("promtool", "check", "metrics", input=page)
    assert {"memlane_router_get_hits_total 80", "memlane_router_reload_failed 0",
            f'memlane_router_server_up{{server="{by_udp.endpoint}"}} 1'} <= set(page.splitlines())
    assert all(line.startswith(("#", "memlane_router_")) for line in page.splitlines())

    reload(router)
    assert router.stats("servers") == servers
    assert client.command("stats reset") == b"RESET" and client.get(1) == b"value"
    stats = router.stats()
    assert stats["cmd_get"] == stats["reads_udp"] + stats["reads_tcp"] == 1
    assert stats["servers_up"] == 2


def test_health_fails_only_once_no_server_is_up(start_router, start_memlane):
    servers, port = [start_memlane(udp=True) for _ in range(2)], free_port()
    router = start_router("--servers", ",".join(each.endpoint for each in servers),
                          "--metrics", port)
    client = router.connect()
    assert fetch(port, "/health") == (200, "healthy\n")
    for server, status in zip(servers, (200, 503)):
        server.kill()
        for key in range(30):
            client.delete(key)
        rows = client.stats("servers")
        assert rows[f"{server.endpoint}:up"] == 0 < rows[f"{server.endpoint}:spool_bytes"]
        answer, text = fetch(port, "/health")
        assert answer == status and f"{server.endpoint} is down" in text


def test_memcacheds_clients_read_the_stats(start_router, routing):
    router = start_router(*routing)
    host, port = router.address
    assert is_served(router.address)
    assert pymemcache.Client(router.address).stats()[b"get_hits"] == 1
    assert run("ruby", "-rdalli", "-e", f"print Dalli::Client.new('{router.endpoint}')"
               ".stats.values[0]['get_hits']").stdout == "1"
    assert run("php", "-r", f"$m = new Memcached(); $m->addServer('{host}', {port});"
               f"echo $m->getStats()['{router.endpoint}']['get_hits'];").stdout == "1"
