# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The package memlane-router, alone on an application host."""

import re

from harness import Supervisor, run

UNIT = "memlane-router"
CLUSTER = "/etc/memlane/cluster.conf"
SPOOL = "/var/lib/memlane-router"


def test_it_needs_neither_dpdk_nor_the_server_s_package(packages):
    depends = run("dpkg-deb", "--field", *packages.glob("memlane-router_*"), "Depends").stdout
    assert "libc6" in depends and not re.search("memlane|librte|dpdk|bpf|xdp", depends)
    assert UNIT not in run("dpkg-deb", "--contents", *packages.glob("memlane_*")).stdout


def test_it_serves_reloads_restarts_and_is_removed(bare_host):
    host = bare_host
    host.run("dpkg --install /run/packages/memlane-router_*.deb")
    assert host.take_systemctl_calls() == []
    assert host.run(f"systemd-analyze verify {UNIT}.service 2>&1") == ""
    host.run(f"""install -D -m 644 /usr/share/memlane-router/cluster.conf {CLUSTER}
                 sed -E 's/^#([a-z[])/\\1/' {CLUSTER} >/tmp/every-example.conf
                 memlane-router --cluster /tmp/every-example.conf --check-config
                 sed -i 's/^servers = .*/servers = 127.0.0.1:11300/' {CLUSTER}
                 echo hello >/tmp/greeting""")
    cache = host.spawn("memcached", "-u", "daemon", "-l", "127.0.0.1", "-p", 11300, "-U", 11300)
    cache.wait_for(lambda: host.run("ss -Hlt 'sport = 11300'"), "its port")

    with Supervisor(host.path(f"/run/{UNIT}.notify")) as supervisor:
        router = host.start_unit(UNIT, supervisor)
        host.run("cd /tmp; memccp --servers 127.0.0.1 greeting")
        assert host.run("memccat --servers 127.0.0.1:11300 greeting").startswith("hello")
        assert host.run(f"ls {SPOOL}")
        host.reload_unit(UNIT, router)
        router.wait_for_log("reloaded")

        router.kill()
        assert host.run("ss -Hlt 'sport = 11211'"), "systemd does not hold the listening socket"
        router = host.start_unit(UNIT, supervisor)
        assert host.run("memccat --servers 127.0.0.1 greeting").startswith("hello")
        host.run(f"echo nonsense >>{CLUSTER}")
        host.reload_unit(UNIT, router, status=2)
        assert router.stop() == 0
    cache.kill()

    host.run("dpkg --install /run/packages/memlane-router_*.deb; dpkg --remove memlane-router")
    assert host.take_systemctl_calls() == [f"try-restart {UNIT}.service", f"stop {UNIT}.service"]
    assert host.path(SPOOL).exists()
    host.run("dpkg --purge memlane-router")
    assert not host.path(SPOOL).exists() and not host.path(f"/etc/default/{UNIT}").exists()
