# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""libmemlane, the router and the memlane command, with servers that have TLS and passwords."""

import random

import pytest

from harness import program, run, wait_until
from harness.certificates import PASSWORD, is_served, log_in
from harness.libmemlane import Client, Config, Refused

pytestmark = pytest.mark.sanitized

PATIENT = {"timeout_ms": 20000, "tcp_timeout_ms": 20000}


@pytest.fixture
def guards(certificates):
    return (*certificates.mutual_flags, "-Y", certificates.passwords)


def owner_of(server, certificates):
    client = certificates.connect(server.address, "client")
    assert log_in(client) == b"STORED"
    return client


@pytest.mark.parametrize("kind", ["start_memlane", "start_memcached"])
def test_libmemlane_moves_values_of_any_size(request, certificates, guards, tmp_path, kind):
    server = request.getfixturevalue(kind)(*guards)
    (tmp_path / "cluster").write_text(
        f"{certificates.client_section}[pool]\nservers = {server.endpoint}\n")
    chance = random.Random(1)
    values = {f"key{number}": chance.randbytes(chance.choice([1, 3000, 17000, 900000]))
              for number in range(40)}
    batches = [{key: value} for key, value in values.items()]
    with Config(tmp_path / "cluster") as config:
        client = Client(config, **PATIENT)
        # memcached 1.6.18 can leave the last of several sets unread in its TLS buffer.
        for batch in [values] if kind == "start_memlane" else batches:
            client.set_many(batch)
        assert {found.key: found.value for found in client.get_many(values)} == values
        assert (client["udp_requests"], client["tcp_connects"]) == (0, 1)
    server.kill()


def test_libmemlane_says_why_it_gets_nothing(start_memlane, certificates, guards):
    server = start_memlane(*guards)
    assert owner_of(server, certificates).set("key", "value") == b"STORED"
    mistakes = [({"auth-file": certificates.wrong_password}, "it refused the password"),
                ({"auth-file": None}, "it asks for a password"),
                ({"tls-name": "other.test"}, "hostname mismatch"),
                ({"tls-ca": certificates.stranger}, "TLS failed: "),
                ({"tls-cert": None, "tls-key": None}, ""), ({"tls-name": "cache.test"}, None)]
    for changes, cause in mistakes:
        settings = {name: value for name, value in (certificates.client_settings | changes).items()
                    if value}
        with Config(servers=server.endpoint) as config:
            found = Client(config, **PATIENT, **settings).get("key")
        if cause is None:
            assert found.value == b"value"
        else:
            assert found.status == "unavailable" and cause in found.message
    with Config(servers=server.endpoint) as config, pytest.raises(Refused, match="No such file"):
        Client(config, tls_ca="/nowhere")


def test_a_password_goes_only_to_a_server_that_asks_and_gets_by_udp_only_if_told(server,
                                                                                 certificates):
    with Config(servers=server.endpoint) as config:
        careful = Client(config, auth_file=certificates.passwords, **PATIENT)
        assert careful.get("key").status == "miss"
        assert (server.stats()["cmd_set"], server.stats()["udp_requests"]) == (0, 0)
        told = Client(config, auth_file=certificates.passwords, udp_in_clear="yes",
                      udp_timeout_ms=20000, **PATIENT)
        assert told.get("key").status == "miss" and server.stats()["udp_requests"] == 1


def test_the_router_guards_both_sides_and_keeps_a_restart_warm(start_memlane, start_router,
                                                               certificates, guards, store_path):
    flags = (*guards, "--store", store_path, "--cold-after", "auto")
    server = start_memlane(*flags)
    settings = certificates.client_settings | {"rejoin-delay-ms": 0, "probe-interval-ms": 20,
                                               "tcp-timeout-ms": 20000, "timeout-ms": 20000}
    router = start_router(*guards, "--servers", server.endpoint,
                          *(f"--client={name}={value}" for name, value in settings.items()))
    assert not is_served(lambda: certificates.connect(router.address, "client"))
    assert not is_served(lambda: certificates.connect(router.address, "stranger"))
    client = owner_of(router, certificates)
    large = random.Random(2).randbytes(900000)
    assert client.set("kept", large) == client.set("deleted", "old") == b"STORED"
    assert client.command("refresh_certs") == b"OK"

    server.stop()
    client.delete("deleted")
    start_memlane(*flags, port=server.port)
    wait_until(lambda: client.command("mg kept") == b"HD", "the server's return")
    assert client.get("kept") == large and client.get("deleted") is None


def test_the_command_connects_with_flags_or_a_cluster_file(start_memlane, certificates, guards,
                                                           tmp_path):
    server = start_memlane(*guards)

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
