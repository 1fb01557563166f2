# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""`memlane plan --memcached-conf`."""

import pytest

from e2e.host.hosts import ONE_SOCKET, FakeHost, settings_of
from harness import program, run

DEBIAN = """# memcached default config file
-d
logfile /var/log/memcached.log
-m 64
-m 2048   # the last one counts
-p 11311
-u memcache
-l 127.0.0.1,10.0.0.1
--conn-limit=4096
-I 4m -M
-t 12
-L
-o "idle_timeout=600,modern,ext_path=/mnt/cache:10G"
-P /var/run/memcached/memcached.pid
"""
SYSCONFIG = """OPTIONS="-l 127.0.0.1,10.0.0.1 -I 4m -M -o idle_timeout=600 -m 2048"
PORT="11311"
USER="memcached"
MAXCONN=4096
CACHESIZE="64"
"""


@pytest.fixture
def plan(tmp_path):
    host = FakeHost(tmp_path / "root", ONE_SOCKET)
    host.add_nic("0000:3b:00.0", -1, "vfio-pci")

    def make(text, *flags, status=0):
        (tmp_path / "memcached.conf").write_bytes(text.encode())
        return host.memlane("plan", "--address", "10.0.0.1/24", "--memcached-conf",
                            tmp_path / "memcached.conf", *flags, status=status)
    return make


@pytest.mark.parametrize("text", [DEBIAN, SYSCONFIG, "\ufeff" + DEBIAN.replace("\n", "\r\n")[:-2]],
                         ids=["debian", "sysconfig", "windows"])
def test_the_server_takes_the_plan_with_memcacheds_settings(plan, tmp_path, text):
    result = plan(text)
    (tmp_path / "plan").write_text(result.stdout)
    checked = run(program("memlane-control"), "--config", tmp_path / "plan", "--check-config")
    assert {"memory-limit = 2g", "port = 11311", "udp-port = 11311", "conn-limit = 4096",
            "max-item-size = 4m", "disable-evictions = yes", "idle-timeout = 10m", "threads = 4",
            "daemon = no", "# user is not set"} <= set(checked.stdout.splitlines())
    assert result.stdout.count("\nlisten = ") == 1 and "127.0.0.1,10.0.0.1" in checked.stdout


def test_it_says_what_it_dropped_and_what_it_opened(plan):
    dropped = plan(DEBIAN).stdout.split("# Dropped:\n")[1].split("\n\n")[0].splitlines()
    assert [line[4:].split(":")[0] for line in dropped] == [
        "-d", "logfile", "-u", "-t", "-L", "-o modern", "-o ext_path", "-P"]
    result = plan("-l 127.0.0.1\n", "-m", "1g")
    assert "did not have this address.\nlisten = 10.0.0.1\n" in result.stdout
    assert settings_of(result)["memory-limit"] == "1024m"


def test_tls_and_passwords_are_never_dropped(plan):
    result = plan("-Z\n-Y /etc/users\n-o ssl_chain_cert=/etc/a.pem,ssl_verify_mode=0\n")
    settings = settings_of(result)
    assert (settings["enable-ssl"], settings["auth-file"]) == ("yes", "/etc/users")
    assert 'extended = "ssl_chain_cert=/etc/a.pem,ssl_verify_mode=0"' in result.stdout
    assert "udp-allow" not in settings and "until udp-allow" in result.stdout


@pytest.mark.parametrize("line", ["-m lots", "-y", "-l $(hostname)", "-o 'modern", "-o nonsense",
                                  "memory 64", "--help", 'OPTIONS="-m"'])
def test_a_bad_line_is_named(plan, line):
    result = plan(f"-p 11211\n{line}\n", status=2)
    assert "memcached.conf:2: " in result.stderr and result.stdout == ""
