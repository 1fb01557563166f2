# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Which connections cross a restart, and what it means for the cache when one cannot."""

import pytest

from harness.certificates import log_in

pytestmark = pytest.mark.sanitized

DEMAND = b"CLIENT_ERROR unauthenticated"


def tls_settings(certificates):
    return {"enable_ssl": "yes", "ssl_chain_cert": certificates.server,
            "ssl_key": certificates.key("server")}


def test_a_login_crosses_while_its_password_stands(service, tmp_path):
    users = tmp_path / "users"
    users.write_text("kept:a\nchanged:b\n")
    server = service.start(auth_file=users)
    kept, changed, stranger = server.connect(), server.connect(), server.connect()
    assert log_in(kept, "kept", "a") == log_in(changed, "changed", "b") == b"STORED"
    assert kept.set("key", "value") == b"STORED" and stranger.command("get key") == DEMAND

    service.restart()
    assert kept.get("key") == changed.get("key") == b"value"
    assert stranger.command("get key") == DEMAND

    users.write_text("changed:c\nkept:a\n")
    assert "has closed some connections" in service.restart().log
    assert changed.read() == b"" and kept.get("key") is None
    assert log_in(stranger, "changed", "c") == b"STORED"


@pytest.mark.parametrize("guard", ["tls", "password"])
def test_a_connection_from_before_the_guard_is_closed(service, certificates, guard):
    early = service.start().connect()
    assert early.set("key", "value") == b"STORED"
    service.restart(**(tls_settings(certificates) if guard == "tls"
                       else {"auth_file": certificates.passwords}))
    assert early.read() == b""


@pytest.mark.parametrize("line, warm", [("mn replays-deletes", True), ("watch deletions", True),
                                        ("mn", False)])
def test_closing_tls_is_cold_only_if_a_delete_may_be_lost(service, certificates, line, warm):
    server = service.start(**tls_settings(certificates))
    with certificates.connect(server.address) as stock:
        assert stock.set("key", "value") == b"STORED"
        stock.send("quit\r\n")
        assert stock.read() == b""
    client = certificates.connect(server.address)
    assert client.command(line) in (b"MN", b"OK")

    server.stop()
    assert client.read() == b""
    assert ("TLS cannot cross a restart" in server.log) != warm
    found = certificates.connect(service.start().address).get("key")
    assert found == (b"value" if warm else None)
