# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""-Z: who is served, what is read again, and that every byte arrives."""

import random
import shutil
import signal
import socket
import ssl
import sys
from pathlib import Path

import pymemcache
import pytest

from harness import Client, free_port, run, wait_until
from harness.certificates import is_served

pytestmark = pytest.mark.sanitized

VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]


def subject_of(client):
    return client.socket.getpeercert()["subject"][0][0][1]


def test_pymemcaches_own_tls_tests_pass(start_memlane, certificates, tmp_path):
    server = start_memlane(*certificates.flags)
    # Debian ships the tests, but not the CA's certificate that they read.
    suite = shutil.copytree(Path(pymemcache.__file__).parent / "test", tmp_path / "suite")
    (suite / "certs").mkdir(exist_ok=True)
    shutil.copy(certificates.ca, suite / "certs/ca-root.crt")
    # Debian 13's copy marks them to be skipped.
    run(sys.executable, "-m", "pytest", "-p", "no:skipping", "test_integration.py", "-k",
        "test_tls", "--tls-server", server.host, "--tls-port", server.port, cwd=suite)
    assert certificates.connect(server.address).stats()["get_hits"] > 0


def test_openssl_is_served(start_memlane, certificates):
    server = start_memlane(*certificates.flags)
    assert run("openssl", "s_client", "-connect", server.endpoint, "-CAfile", certificates.ca,
               "-verify_return_error", "-quiet", input="ms key 1\r\nv\r\nget key\r\nquit\r\n"
               ).stdout == "HD\nVALUE key 0 1\nv\nEND\n"


@pytest.mark.parametrize("version", VERSIONS)
def test_values_of_any_size_cross_in_records_of_any_size(start_memlane, certificates, version):
    server = start_memlane(*certificates.flags, "-I", "4m")
    chance = random.Random(version.value)
    sizes = [0, 1, 16383, 16384, 16385, 65500, 65536, 1 << 20, 3 << 20,
             *(chance.randrange(40000) for _ in range(40))]
    values = {b"key%d" % number: chance.randbytes(size) for number, size in enumerate(sizes)}
    stream = b"".join(b"set %b 0 0 %d noreply\r\n%b\r\n" % (key, len(data), data)
                      for key, data in values.items())
    with certificates.connect(server.address, context=certificates.context(None, version)) as tls:
        position = 0
        while position < len(stream):
            length = chance.choice([1, 100, 16384, 70000, 300000])
            tls.send(stream[position:position + length])
            position += length
        # Far more than the sockets hold, so the server has to stop in the middle of records.
        found = tls.get_many([*values] * 3)
        assert {key: value.data for key, value in found.items()} == values


def test_requests_that_tls_has_read_ahead_are_run(start_memlane, certificates):
    """The last record straddles the end of the server's read, and the socket is then empty."""
    server = start_memlane(*certificates.flags)
    with certificates.connect(server.address) as tls:
        assert tls.command("mn") == b"MN"
        tls.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        for size in (17000, 20000, 33000, 66000):
            with server.frozen():
                tls.send(b"set key 0 0 %d\r\n%b\r\n" % (size, b"v" * size) + b"mn\r\n" * 100)
            assert [tls.read_line() for _ in range(101)] == [b"STORED", *[b"MN"] * 100]


def test_a_slow_reader_gets_the_value_that_it_asked_for(start_memlane, certificates):
    server = start_memlane(*certificates.flags, "-I", "16m")
    old = random.Random(1).randbytes(12 << 20)
    with certificates.connect(server.address) as slow, certificates.connect(server.address) as fast:
        assert fast.set("key", old) == b"STORED"
        assert slow.command("get key") == b"VALUE key 0 %d" % len(old)
        assert fast.set("key", bytes(len(old))) == b"STORED"
        assert slow.read_block(len(old)) == old


@pytest.mark.parametrize("mode", [0, 1, 2, 3])
def test_client_certificates_are_judged_as_memcached_does(start_memlane, start_memcached,
                                                          certificates, mode):
    flags = (*certificates.flags, "-o", f"ssl_ca_cert={certificates.ca},ssl_verify_mode={mode}")
    ours, theirs = start_memlane(*flags), start_memcached(*flags)
    for server in (ours, theirs):
        for version in VERSIONS:
            assert [is_served(lambda: certificates.connect(
                server.address, context=certificates.context(identity, version)))
                for identity in ("client", None, "stranger")] == [True, mode < 2, mode == 0]
    settings = [certificates.connect(server.address, "client").stats("settings")
                for server in (ours, theirs)]
    theirs.kill()  # it would take a second to stop
    shared = {name: value for name, value in settings[0].items()
              if name.startswith(("ssl_", "auth_"))}
    assert len(shared) == 10 and shared.items() <= settings[1].items()


def test_each_address_has_the_tls_of_its_prefix(start_memlane, certificates):
    plain, basic, mutual = (("127.0.0.1", free_port()) for _ in range(3))
    server = start_memlane(*certificates.mutual_flags, "-o", "ssl_session_cache", "-l",
                           "notls:%s:%d,btls:%s:%d,mtls:%s:%d" % (*plain, *basic, *mutual))
    served = [[is_served(lambda: Client(address)),
               is_served(lambda: certificates.connect(address)),
               is_served(lambda: certificates.connect(address, "client"))]
              for address in (server.address, basic, mutual)]
    assert served == [[False, False, True], [False, True, True], [False, False, True]]
    # A client sees its handshake fail before the server counts that.
    wait_until(lambda: Client(plain).stats()["ssl_handshake_errors"] >= 5, "the count")
    stats = Client(plain).stats()
    assert (stats["ssl_handshake_errors"], stats["ssl_new_sessions"]) == (5, 4)
    assert 29 * 86400 < stats["ssl_cert_seconds_left"] <= 30 * 86400
    server.wait_for_log("TLS with 127.0.0.1:")

    for version in VERSIONS:
        context = certificates.context(None, version)
        first = certificates.connect(basic, context=context)
        assert first.command("mn") == b"MN"
        resumed = {"context": context, "session": first.socket.session}
        assert certificates.connect(basic, **resumed).socket.session_reused
        assert not is_served(lambda: certificates.connect(mutual, **resumed))


def test_versions_and_ciphers_can_be_limited(start_memlane, certificates):
    older = certificates.context(None, ssl.TLSVersion.TLSv1_2)
    cipher = "ECDHE-ECDSA-CHACHA20-POLY1305"
    server = start_memlane(*certificates.flags, "-o", f"ssl_ciphers={cipher}")
    assert certificates.connect(server.address, context=older).socket.cipher()[0] == cipher
    server = start_memlane(*certificates.flags, "-o", "ssl_min_version=3")
    assert is_served(lambda: certificates.connect(server.address))
    assert not is_served(lambda: certificates.connect(server.address, context=older))


def test_certificates_are_read_again_and_bad_ones_change_nothing(start_memlane, certificates,
                                                                 tmp_path):
    shutil.copy(certificates.server, tmp_path / "chain")
    shutil.copy(certificates.key("server"), tmp_path / "key")
    server = start_memlane("-Z", "--ssl-chain-cert", "chain", "--ssl-key", "key", cwd=tmp_path)
    early = certificates.connect(server.address)

    shutil.copy(certificates.renewed, tmp_path / "chain")
    assert early.command("refresh_certs").startswith(b"SERVER_ERROR cannot use the key")
    assert early.stats()["reload_failed"] == 1
    assert subject_of(certificates.connect(server.address)) == "server"

    run("openssl", "pkey", "-in", certificates.key("renewed"), "-outform", "DER",
        "-out", tmp_path / "key")
    assert early.command("refresh_certs") == b"OK"
    assert early.stats()["reload_failed"] == 0
    assert subject_of(certificates.connect(server.address)) == "renewed"

    shutil.copy(certificates.server, tmp_path / "chain")
    shutil.copy(certificates.key("server"), tmp_path / "key")
    server.send_signal(signal.SIGHUP)
    server.wait_for(lambda: subject_of(certificates.connect(server.address)) == "server", "SIGHUP")
    assert "no effect" not in server.log


def test_a_key_that_only_root_can_read_is_read_before_the_user_changes(as_root, start_memlane,
                                                                       certificates):
    server = start_memlane(*certificates.flags, "-u", "nobody")
    client = certificates.connect(server.address)
    assert b"Permission denied" in client.command("refresh_certs")
    assert is_served(lambda: certificates.connect(server.address))
    assert f"a reload will not be able to read {certificates.key('server')}" in server.log


def test_stalled_handshakes_count_as_buffers_and_delay_nobody(start_memlane, certificates):
    server = start_memlane(*certificates.flags, "-t", 1)
    hello = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        certificates.context().wrap_bio(ssl.MemoryBIO(), hello,
                                        server_hostname="cache.test").do_handshake()
    whole = hello.read()
    stalled = [server.connect() for _ in range(20)]
    for number, client in enumerate(stalled):
        client.send(whole if number % 2 else whole[:50])
    working = certificates.connect(server.address)
    wait_until(lambda: working.stats()["buffer_bytes"] == 20 * 48 << 10, "the charge")
    for client in stalled:
        client.close()
    wait_until(lambda: working.stats()["buffer_bytes"] == 0, "the refund")


def test_a_forged_record_ends_the_connection(start_memlane, certificates):
    server = start_memlane(*certificates.flags)
    client = certificates.connect(server.address)
    assert client.command("mn") == b"MN"
    socket.socket.send(client.socket, b"\x17\x03\x03\x00\x20" + bytes(32))
    with pytest.raises(ssl.SSLError):
        client.read_line()
    other = certificates.connect(server.address)
    wait_until(lambda: other.stats()["ssl_proto_errors"] == 1, "the count")


@pytest.mark.parametrize("with_tls", [False, True])
@pytest.mark.parametrize("value_bytes", [20000, 200000])
def test_a_delete_behind_gets_outlasts_its_client(start_memlane, certificates, with_tls,
                                                  value_bytes):
    server = start_memlane(*certificates.flags * with_tls)
    other, leaving = (certificates.connect(server.address) if with_tls else server.connect()
                      for _ in range(2))
    other.set("large", bytes(value_bytes))
    leaving.set("key", "old")
    with server.frozen():
        leaving.send("get large\r\n" * 100 + "delete key noreply\r\n")
        leaving.close()
    wait_until(lambda: other.get("key") is None, "the delete", timeout_s=10)
