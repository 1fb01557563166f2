# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""libmemlane with servers that have TLS and passwords."""

import random

import pytest

from harness.libmemlane import Client, Config, Refused

pytestmark = pytest.mark.sanitized

PATIENT = {"timeout_ms": 20000, "tcp_timeout_ms": 20000}


@pytest.mark.parametrize("kind", ["start_memlane", "start_memcached"])
def test_libmemlane_moves_values_of_any_size(request, certificates, tmp_path, kind):
    server = request.getfixturevalue(kind)(*certificates.all_flags)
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


def test_libmemlane_says_why_it_gets_nothing(start_memlane, certificates):
    server = start_memlane(*certificates.all_flags)
    assert certificates.connect_and_log_in(server.address).set("key", "value") == b"STORED"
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
