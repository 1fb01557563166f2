# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Listeners, signals, users and going into the background."""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import stat
from pathlib import Path

import pytest
from control_program import EXIT_FAILURE, control, process_status, refusal
from harness import Client, Server, free_port, program, require, wait_until

NOBODY = pwd.getpwnam("nobody")


def is_served(peer):
    with Client(peer) as client:
        return client.set("key", "value") == b"STORED"


def accepts(address):
    with contextlib.suppress(ConnectionRefusedError), socket.create_connection(address):
        return True
    return False


def connect_unix(path):
    peer = socket.socket(socket.AF_UNIX)
    if peer.connect_ex(str(path)) == 0:
        return peer
    return peer.close()


def assert_unprivileged(pid, user_id):
    threads = os.listdir(f"/proc/{pid}/task")
    assert len(threads) > 1
    for thread in threads:
        status = process_status(pid, thread)
        assert status["Uid"] == [str(user_id)] * 4
        assert int(status["CapPrm"][0], 16) == int(status["CapEff"][0], 16) == 0
        assert status["NoNewPrivs"] == ["1"]


@pytest.fixture
def nobodys_directory(as_root, store_path):
    os.chown(store_path.parent, NOBODY.pw_uid, NOBODY.pw_gid)
    return store_path.parent


@pytest.mark.parametrize("flag", ["-p", "-U"])
def test_it_serves_loopback_alone_by_default(spawn, flag):
    port = free_port()
    spawn(program("memlane-control"), flag, port, kind=Server, port=port).wait_until_serving()
    assert is_served(("127.0.0.1", port))
    assert not accepts(("127.0.0.2", port))


def test_it_serves_every_address_in_its_lists(start_memlane):
    require(Path("/proc/net/if_inet6").exists(), "IPv6")
    other = free_port()
    server = start_memlane("-l", f"127.0.0.2,::1,[::1]:{other}", "-l", "localhost")
    assert is_served(server.address)
    assert all(map(is_served, [("127.0.0.2", server.port), ("::1", server.port), ("::1", other)]))
    names = server.stats("conns").values()
    assert {f"tcp6:[::1]:{other}", f"tcp:127.0.0.2:{server.port}", "conn_waiting"} <= set(names)


@pytest.mark.parametrize("flags, message", [
    (["-l", "127.0.0.1:http"], "--listen takes HOST"),
    (["-l", "[::1"], "--listen takes HOST"),
    (["-p", 0], "nothing to listen on"),
    (["-s", "x" * 200], "a path of 1 to 107 bytes"),
])
def test_a_bad_address_gets_one_line(flags, message):
    assert message in refusal(*flags, status=EXIT_FAILURE)


@pytest.mark.parametrize("flag", ["-p", "-U"])
def test_a_port_clash_touches_no_file(server, store_path, flag):
    pid_path = store_path.with_name("pid")
    line = refusal(flag, server.port, "--store", store_path, "-P", pid_path, status=EXIT_FAILURE)
    assert f"127.0.0.1:{server.port}: Address already in use" in line
    assert list(store_path.parent.iterdir()) == []


def test_a_unix_socket_replaces_the_network_and_an_abandoned_socket(spawn, store_path):
    path, port = store_path.with_name("socket"), free_port()
    for ending in signal.SIGKILL, signal.SIGTERM:
        server = spawn(program("memlane-control"), "-s", path, "-a", "660", "-p", port)
        assert is_served(server.wait_for(lambda: connect_unix(path), "the socket"))
        assert stat.S_IMODE(path.stat().st_mode) == 0o660
        assert not accepts(("127.0.0.1", port))
        assert "already in use" in refusal("-s", path, status=EXIT_FAILURE)
        server.stop(ending)
    assert not path.exists()


def test_a_unix_socket_replaces_no_other_file(store_path):
    store_path.write_text("precious")
    assert "choose another --unix-socket" in refusal("-s", store_path, status=EXIT_FAILURE)
    assert store_path.read_text() == "precious"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_it_stops_cleanly_with_clients_connected(start_memlane, store_path, number):
    pid_path = store_path.with_name("pid")
    server = start_memlane("--store", store_path, "-P", pid_path, udp=True)
    server.connect().send("set unfinished 0 0 100000\r\n" + "x" * 50000)
    server.send_signal(signal.SIGHUP)
    server.wait_for_log("SIGHUP has no effect without --config")
    assert is_served(server.address)
    assert pid_path.read_text() == f"{server.pid}\n"
    assert server.stop(number) == 0
    assert not pid_path.exists()


def test_it_reports_readiness_and_feeds_a_watchdog(start_memlane, store_path):
    path = str(store_path.with_name("notify"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(path)
        manager.settimeout(20)
        server = start_memlane("--store", store_path, env={
            **os.environ, "NOTIFY_SOCKET": path, "WATCHDOG_USEC": "200000"})
        wait_until(lambda: manager.recv(99) == b"READY=1\nMAINPID=%d" % server.pid)
        assert store_path.exists()
        assert [manager.recv(99), manager.recv(99)] == [b"WATCHDOG=1"] * 2


def test_debians_stock_options_start_a_daemon(nobodys_directory):
    port, pid_path = free_port(), nobodys_directory / "pid"
    control("-d", "-m", 64, "-p", port, "-u", "nobody", "-l", "127.0.0.1", "-P", pid_path)
    pid = int(pid_path.read_text())
    try:
        assert is_served(("127.0.0.1", port))
        assert os.getsid(pid) == pid and os.readlink(f"/proc/{pid}/cwd") == "/"
        assert_unprivileged(pid, NOBODY.pw_uid)
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not pid_path.exists(), "the daemon to end")


def test_a_daemons_failure_reaches_the_terminal(store_path):
    line = refusal("-d", "-p", free_port(), "--store", store_path / "absent", status=EXIT_FAILURE)
    assert str(store_path) in line


def test_the_pid_file_is_not_written_through_a_link(store_path):
    store_path.write_text("precious")
    link = store_path.with_name("pid")
    link.symlink_to(store_path)
    assert "another --pidfile" in refusal("-p", free_port(), "-P", link, status=EXIT_FAILURE)
    assert store_path.read_text() == "precious"


@pytest.mark.root
def test_root_keeps_no_capability(start_memlane):
    server = start_memlane()
    assert is_served(server.address)
    assert_unprivileged(server.pid, 0)


@pytest.mark.root
def test_an_unknown_user_touches_no_store(store_path):
    line = refusal("-u", "no-such-user", "--store", store_path, status=EXIT_FAILURE)
    assert "there is no user 'no-such-user'" in line and not store_path.exists()


def test_a_new_store_is_the_users_from_its_first_moment(nobodys_directory, store_path):
    """A start that fails on its pid file ends just after the store has got its name."""
    refusal("-u", "nobody", "-p", free_port(), "-m", 4, "--store", store_path,
            "-P", nobodys_directory / "absent/pid", status=EXIT_FAILURE)
    assert store_path.stat().st_uid == NOBODY.pw_uid


def test_the_user_owns_the_store_and_can_serve_it_without_root(start_memlane, spawn, store_path,
                                                               nobodys_directory, tmp_path):
    first = start_memlane("-u", "nobody", "-k", "-r", "-m", 4, "--store", store_path)
    assert is_served(first.address)
    assert_unprivileged(first.pid, NOBODY.pw_uid)
    assert process_status(first.pid)["Groups"] == [str(NOBODY.pw_gid)]
    assert (store_path.stat().st_uid, store_path.stat().st_mode & 0o007) == (NOBODY.pw_uid, 0)
    assert first.stop() == 0

    # The user may have no way into the directory that the program is in.
    copy = Path(shutil.copy(program("memlane-control"), tmp_path))
    tmp_path.chmod(0o755)
    second = spawn(f"./{copy.name}", "-U", first.port, "-m", 4, "--store", store_path,
                   cwd=tmp_path, user=NOBODY.pw_uid, group=NOBODY.pw_gid, extra_groups=[],
                   kind=Server, port=first.port)
    second.wait_until_serving()
    assert second.connect().get("key") == second.connect_udp().get("key") == b"value"


@pytest.mark.parametrize("flags, says_so", [((), True), (("-l", "127.0.0.1"), False)])
def test_a_start_without_an_address_says_that_only_this_host_is_served(spawn, flags, says_so):
    port = free_port()
    server = spawn(program("memlane-control"), "-p", port, *flags, kind=Server, port=port)
    server.wait_until_serving()
    assert server.stop() == 0
    assert ("serving only this host, at 127.0.0.1" in server.log) == says_so
