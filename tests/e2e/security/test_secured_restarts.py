# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Which connections cross a restart, and what it means for the cache when one cannot. And
that a start which fails leaves no server open."""

import pytest

from harness import program, run
from harness.certificates import log_in
from harness.environment import ROOT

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


def test_a_failed_start_never_goes_back_to_less_protection(service, certificates):
    service.start(udp_allow="10.0.0.0/8").connect().set("key", "value")
    good, users = service.config.read_text(), certificates.passwords
    texts = [good + lines for lines in (
        "auth-file = /absent\n", f"auth-file = {users}\nthraeds = 2\n", f"atuh-file = {users}\n",
        f"a stray line\r\n  AUTH_FILE = {users}", "enable-ssl\n", "-S\n",
        "listen = mtls:127.0.0.2\n", f"[dataplane]\nauth-file = {users}\n")]
    texts.append(good.replace("/8", "/24") + "thraeds = 2\n")
    files = [text.encode() for text in texts] + [f"{good}enable-sasl = yes\n".encode("utf-16")]
    service.process.stop()
    for content in [*files, None]:
        service.config.unlink()
        if content is not None:
            service.config.write_bytes(content)
        failed = service.launch()
        assert not service.supervisor.is_ready and failed.wait() in (1, 2), content
        assert "not going back" in failed.log and "will try" not in failed.log, content
    assert service.start().connect().get("key") == b"value"


def test_a_reloaded_file_without_passwords_is_passed_over(service, certificates):
    server = service.start(auth_file=certificates.passwords)
    del service.settings["auth-file"]
    service.configure()
    server.reload()
    service.sections = "# No TLS yet.\na stray line\n[pool some]\nrequire-ttl = yes\n"
    server = service.restart(auth_file=certificates.passwords)
    assert "as it was at the last good start" in server.log
    assert server.connect().command("get key") == DEMAND


def test_a_guard_at_the_end_of_the_packages_file_is_not_ignored(tmp_path, certificates):
    config = tmp_path / "memlane.conf"
    config.write_text((ROOT / "tools/packaging/memlane.conf").read_text()
                      + f"auth-file = {certificates.passwords}\n")
    result = run(program("memlane-control"), "--config", config, "--check-config", status=2)
    assert "auth-file is not a key of [dataplane]; move it to [memlane]" in result.stderr
