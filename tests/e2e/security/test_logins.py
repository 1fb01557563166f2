# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""-Y and -S: nothing is served before a login, and the replies are memcached's."""

import contextlib
import os
import signal
import socket
import struct

import pylibmc
import pytest

from harness import program, run
from harness.certificates import PASSWORD, USER, log_in

pytestmark = pytest.mark.sanitized

HEADER = struct.Struct("!BBHBBHIIQ")
GET, FLUSH, VERSION, STAT, LIST_MECHANISMS, AUTH, STEP = 0x00, 0x08, 0x0b, 0x10, 0x20, 0x21, 0x22
REFUSED = (0x20, b"Auth failure.")
FAILURE = b"CLIENT_ERROR authentication failure"


def ask(client, opcode, key=b"", value=b""):
    """The status and the body of the reply to a binary request."""
    client.send(HEADER.pack(0x80, opcode, len(key), 0, 0, 0, len(key + value), 0, 0) + key + value)
    fields = HEADER.unpack(client.read(HEADER.size))
    return fields[5], client.read(fields[6])


def is_closed(client):
    with contextlib.suppress(ConnectionResetError):
        return client.read(1) == b""
    return True


@pytest.fixture
def guarded(start_memlane, certificates):
    """A server with -S and -Y that holds one key."""
    server = start_memlane("-S", "-Y", certificates.passwords)
    server.owner = server.connect()
    assert log_in(server.owner) == server.owner.set("key", "value") == b"STORED"
    return server


def test_the_text_login_is_answered_as_memcached_does(start_memlane, start_memcached, tmp_path):
    (tmp_path / "users").write_text("app:se:cret\nother:another\n")
    requests = [b"get key\r\n", b"version\r\n", b"flush_all\r\n", b"delete key\r\n",
                b"set a 0 0 x\r\n", b"set a 0 0 3\r\napp\r\n", b"set a 0 0 3\r\na bcd",
                b"set a 0 0 11\r\napp another\r\n", b"set a 0 0 6\r\napp se\r\n",
                b"set a 1 2 11\r\napp se:cret\r\n", b"get a\r\n"]
    outcomes = []
    for start in (start_memlane, start_memcached):
        server = start("-Y", tmp_path / "users")
        client = server.connect()
        replies = [client.send(request) or client.read_line() for request in requests]
        stats = client.stats()
        outcomes.append((replies, stats["auth_cmds"], stats["auth_errors"]))
        server.kill()
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0][-3:] == [FAILURE, b"STORED", b"END"]


def test_no_command_runs_before_a_login(guarded):
    stranger = guarded.connect()
    lines = ["get key", "mg key v", "md key", "flush_all", "stats", "watch", "refresh_certs",
             "lru_crawler metadump all", "mn replays-deletes", "cache_memlimit 2",
             "flush_prefix k", ""]
    stranger.send("".join(f"{line}\r\n" for line in lines))
    assert {stranger.read_line() for _ in lines} == {b"CLIENT_ERROR unauthenticated"}
    for opcode, key in ((GET, b"key"), (FLUSH, b""), (STAT, b"")):
        stranger = guarded.connect()
        assert ask(stranger, opcode, key) == REFUSED and is_closed(stranger)
    assert guarded.owner.get("key") == b"value"


def test_a_login_may_come_in_pieces_or_with_commands_behind_it(guarded):
    token = f"{USER} {PASSWORD}"
    stream = f"set auth 0 0 {len(token)}\r\n{token}\r\nmg key v\r\n"
    for pieces in ([stream], stream):
        client = guarded.connect()
        for piece in pieces:
            client.send(piece)
        assert [client.read_line() for _ in range(3)] == [b"STORED", b"VA 5", b"value"]


def test_guesses_and_long_requests_end_the_connection(guarded):
    guesser = guarded.connect()
    guesses = [(USER, PASSWORD[:-1]), (USER, PASSWORD + "\0"), ("other", PASSWORD)]
    assert [log_in(guesser, *guess) for guess in guesses] == [FAILURE] * 3
    assert is_closed(guesser)
    assert "gave a wrong user or password" in guarded.log and PASSWORD[:5] not in guarded.log

    endless, long, binary = guarded.connect(), guarded.connect(), guarded.connect()
    endless.send(b"get " + b"k" * 3000)
    assert long.command("set auth 0 0 5000") == b"CLIENT_ERROR auth token too long"
    binary.send(HEADER.pack(0x80, AUTH, 5, 0, 0, 0, 1 << 20, 0, 0))
    assert binary.read().endswith(REFUSED[1]) and is_closed(endless) and is_closed(long)


def test_sasl_plain_on_the_wire(guarded):
    client = guarded.connect()
    right = f"\0{USER}\0{PASSWORD}".encode()
    assert ask(client, VERSION)[0] == 0
    assert ask(client, LIST_MECHANISMS) == (0, b"PLAIN")
    assert ask(client, AUTH, b"CRAM-MD5", right) == ask(client, STEP, b"PLAIN", right) == REFUSED
    assert ask(client, AUTH, b"PLAIN", USER.encode() + right) == (0, b"Authenticated")
    assert ask(client, GET, b"key") == (0, bytes(4) + b"value")
    for token in (b"", b"\0\0", right[1:], right + b"\0"):
        client = guarded.connect()
        assert ask(client, AUTH, b"PLAIN", token) == ask(client, GET, b"key") == REFUSED


def test_libmemcached_logs_in_with_memcacheds_own_password_file(start_memlane, tmp_path):
    (tmp_path / "pwdb").write_text(f"{USER}@{socket.gethostname()}:{PASSWORD}\n")
    server = start_memlane("-S", env={**os.environ, "MEMCACHED_SASL_PWDB": str(tmp_path / "pwdb")})
    right, wrong = (pylibmc.Client([server.endpoint], binary=True, username=USER, password=password)
                    for password in (PASSWORD, "guess"))
    assert right.set("key", "value") and right.get("key") == "value"
    with pytest.raises(pylibmc.Error):
        wrong.get("key")


def test_dalli_logs_in_over_tls(start_memlane, certificates):
    server = start_memlane(*certificates.flags, "-S", "-Y", certificates.passwords)
    script = """
        context = OpenSSL::SSL::SSLContext.new
        context.set_params(ca_file: ARGV[1])
        ARGV[3..].each do |password|
          cache = Dalli::Client.new(ARGV[0], username: ARGV[2], password: password,
                                    ssl_context: context, socket_timeout: 20)
          cache.add("key", "value")
          puts cache.get("key")
        rescue Dalli::DalliError
          puts "refused"
        end"""
    printed = run("ruby", "-ropenssl", "-rdalli", "-e", script, server.endpoint, certificates.ca,
                  USER, PASSWORD, "guess").stdout.splitlines()
    assert [line for line in printed if " " not in line] == ["value", "refused"]


def test_sighup_reads_the_passwords_and_a_bad_file_changes_nothing(start_memlane, tmp_path):
    users = tmp_path / "users"
    users.write_text("app:old\n")
    server = start_memlane("-Y", users)
    early = server.connect()
    assert log_in(early, "app", "old") == b"STORED"

    users.write_text("app:new\nforgotten-colon\n")
    server.send_signal(signal.SIGHUP)
    server.wait_for_log("users:2: .*the old passwords stay in force")
    assert early.stats()["reload_failed"] == 1 and "forgotten" not in server.log
    assert [log_in(server.connect(), "app", word) for word in ("old", "new")] == [
        b"STORED", FAILURE]

    users.write_bytes(b"\xef\xbb\xbf#app:old\r\n\r\nother:x y\rapp:new")
    server.send_signal(signal.SIGHUP)
    server.wait_for_log("read the passwords again")
    assert early.stats()["reload_failed"] == 0
    assert [log_in(server.connect(), *pair) for pair in (
        ("app", "old"), ("#app", "old"), ("app", "new"), ("other", "x y"))] == [
            FAILURE, FAILURE, b"STORED", b"STORED"]


@pytest.mark.parametrize("text, message", [
    (b"", "has no line of USER:PASSWORD"), (b"app:\n", ":1: a line is USER:PASSWORD"),
    (b"\napp: hidden\n", ":2: the password begins or ends with a space"),
    (b"app :hidden\n", "has no spaces"), ("app:hidden".encode("utf-16"), "not UTF-8"),
    (b"app:" + b"hidden" * 200, "over 1 KiB"), (b"app:hidden\n" * 7000, "over 64 KiB"),
], ids=range(7))
def test_a_mistake_in_the_password_file_is_named_but_not_shown(tmp_path, text, message):
    (tmp_path / "users").write_bytes(text)
    refusal = run(program("memlane-control"), "-Y", tmp_path / "users", "--check-config", status=2)
    assert message in refusal.stderr and "hidden" not in refusal.stderr
