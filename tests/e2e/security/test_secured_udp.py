# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""UDP has no TLS and no passwords, so it must not be a way round them."""

import os
import signal

import pytest

from harness import program, wait_until
from harness.appliance import METRICS_PORT, Appliance
from harness.certificates import log_in
from harness.namespaces import Link

pytestmark = pytest.mark.sanitized


def assert_dropped(udp, tcp, counter="udp_dropped_not_allowed"):
    before = tcp.stats()
    udp.send("get key\r\n")
    udp.send("lease-get absent\r\n")
    wait_until(lambda: tcp.stats()[counter] == before[counter] + 2, "the drops")
    assert tcp.stats()["udp_bytes_written"] == before["udp_bytes_written"]


@pytest.mark.parametrize("guard", ["tls", "auth-file", "sasl"])
def test_the_socket_answers_only_an_allow_list(start_memlane, certificates, tmp_path, guard):
    config = tmp_path / "memlane.conf"
    lines = {"tls": f"enable-ssl = yes\nssl-chain-cert = {certificates.server}\n"
                    f"ssl-key = {certificates.key('server')}\n",
             "auth-file": f"auth-file = {certificates.passwords}\n", "sasl": "enable-sasl = yes\n"}
    config.write_text("[memlane]\n" + lines[guard])
    server = start_memlane("--config", config, udp=True,
                           env={**os.environ, "MEMCACHED_SASL_PWDB": str(certificates.passwords)})
    tcp = certificates.connect(server.address) if guard == "tls" else server.connect()
    assert log_in(tcp) == tcp.set("key", "value") == b"STORED"
    udp = server.connect_udp()

    def reload(text):
        config.write_text("[memlane]\n" + text)
        server.reload()

    assert_dropped(udp, tcp)
    assert "UDP is off in both planes" in server.log
    reload(lines[guard] + "udp-allow = 127.0.0.1\n")
    assert udp.get("key") == b"value" and "UDP is answered in the clear" in server.log
    # TCP keeps its guard until a restart, and so must UDP.
    reload("")
    assert_dropped(udp, tcp)


def test_a_data_plane_that_was_not_told_answers_nobody(as_root, store_path, spawn, certificates):
    with Link(1) as link:
        appliance = Appliance(link, spawn, store_path).start()
        appliance.tcp.set("key", "value")
        appliance.await_fast_path("key", b"value")

        def restart_control(*flags):
            appliance.control.stop()
            appliance.start_control("-Y", certificates.passwords, *flags)
            assert log_in(appliance.tcp) == b"STORED"

        allow = ("--udp-allow", "192.0.2.0/24")
        for flags in ((), allow):
            restart_control(*flags)
            assert_dropped(appliance.udp, appliance.tcp)
        appliance.data.stop()
        appliance.start_data(*allow)
        appliance.await_fast_path("key", b"value")
        link.client.run(program("memlane"), "selftest", "-s", link.server_ipv4,
                        "--auth-file", certificates.passwords)
        restart_control()
        assert_dropped(appliance.udp, appliance.tcp)


def test_memlane_up_keeps_udp_off_and_reloads_passwords(as_root, store_path, spawn, certificates):
    with Link(1) as link:
        appliance = Appliance(link, spawn, store_path).start_up("-Y", certificates.passwords,
                                                                "--metrics", METRICS_PORT)
        assert log_in(appliance.tcp) == appliance.tcp.set("key", "value") == b"STORED"
        assert_dropped(appliance.udp, appliance.tcp)
        appliance.await_health(200)

        appliance.up.send_signal(signal.SIGHUP)
        appliance.up.wait_for_log("read the passwords again")
        appliance.up.wait_for_log("the data plane has reloaded")
        assert appliance.tcp.command("cache_memlimit 128") == b"OK"
        wait_until(lambda: appliance.tcp.stats()["limit_maxbytes"] == 128 << 20, "the resize")
        assert_dropped(appliance.udp, appliance.tcp)
        assert appliance.tcp.get("key") == b"value"
