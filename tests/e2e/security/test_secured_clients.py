# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The router and the memlane command, with servers that have TLS and passwords."""

import random

import pytest

from harness import program, run, wait_until
from harness.certificates import PASSWORD, is_served

pytestmark = pytest.mark.sanitized


def test_the_router_guards_both_sides_and_keeps_a_restart_warm(start_memlane, start_router,
                                                               certificates, store_path):
    flags = (*certificates.all_flags, "--store", store_path, "--cold-after", "auto")
    server = start_memlane(*flags)
    settings = certificates.client_settings | {"rejoin-delay-ms": 0, "probe-interval-ms": 20,
                                               "tcp-timeout-ms": 20000, "timeout-ms": 20000}
    router = start_router(*certificates.all_flags, "--servers", server.endpoint,
                          *(f"--client={name}={value}" for name, value in settings.items()))
    assert not is_served(lambda: certificates.connect(router.address, "client"))
    assert not is_served(lambda: certificates.connect(router.address, "stranger"))
    client = certificates.connect_and_log_in(router.address)
    large = random.Random(2).randbytes(900000)
    assert client.set("kept", large) == client.set("deleted", "old") == b"STORED"
    assert client.command("refresh_certs") == b"OK"

    server.stop()
    client.delete("deleted")
    start_memlane(*flags, port=server.port)
    wait_until(lambda: client.command("mg kept") == b"HD", "the server's return")
    assert client.get("kept") == large and client.get("deleted") is None


def test_the_command_connects_with_flags_or_a_cluster_file(start_memlane, certificates, tmp_path):
    server = start_memlane(*certificates.all_flags)

    def memlane(*words, status=0, **changes):
        settings = certificates.client_settings | {
            name.replace("_", "-"): value for name, value in changes.items()}
        result = run(program("memlane"), *words, "-s", server.endpoint, status=status,
                     *(f"--{name}={value}" for name, value in settings.items() if value))
        assert PASSWORD not in result.stdout + result.stderr
        return result.stdout + result.stderr

    memlane("set", "key", "value")
    assert memlane("get", "key") == "value"
    assert "curr_items 1\n" in memlane("stats")
    (tmp_path / "cluster").write_text(
        f"{certificates.client_section}[pool]\nservers = {server.endpoint}\n")
    for command, shown in ((["get", "key"], "value"), (["stats"], "curr_items")):
        assert shown in run(program("memlane"), *command, "--cluster", tmp_path / "cluster").stdout
        assert "refused the password" in memlane(*command, status=2,
                                                 auth_file=certificates.wrong_password)
        assert "auth-file" in memlane(*command, status=2, auth_file=None)
        assert "hostname mismatch" in memlane(*command, status=2, tls_name="other.test")
    assert "leave out --udp" in memlane("get", "--udp", "key", status=2)


def test_the_other_commands_log_in_or_say_what_is_missing(start_memlane, certificates, tmp_path):
    def memlane(server, *words):
        return run(program("memlane"), *words, "-s", server.endpoint, status=2).stderr

    server = start_memlane("-Y", certificates.passwords)
    for words in (["plan"], ["selftest"], ["set", "key", "value"], ["set", "key", "two words"]):
        assert "auth-file" in memlane(server, *words), words
    assert "asks for a password; give memlane bench a --cluster" in memlane(server, "bench")

    server = start_memlane(*certificates.all_flags)
    flags = [f"--{name}={value}" for name, value in certificates.client_settings.items()]
    assert "needs TLS" in memlane(server, "plan")
    assert "no queues to measure" in memlane(server, "plan", *flags)
    assert "If it has TLS, give memlane bench a --cluster" in memlane(server, "bench")
    (tmp_path / "cluster").write_text(
        f"{certificates.client_section}timeout-ms = 20000\ntcp-timeout-ms = 20000\n"
        f"[pool]\nservers = {server.endpoint}\n")
    run(program("memlane"), "bench", "--cluster", tmp_path / "cluster", "--keys=10",
        "--seconds=0.05")
