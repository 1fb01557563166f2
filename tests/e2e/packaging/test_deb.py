# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The packages, installed by dpkg on a throwaway copy of this system."""

import contextlib
import re

import pytest
from harness import ROOT, Supervisor, run, wait_until

CONFIG = "/etc/memlane/memlane.conf"
STORE = "/dev/shm/memlane"
UNITS = ("memlane-control", "memlane-dataplane")
DRIVERS = {"mlx5_eth", "net_af_xdp", "net_bnxt", "net_e1000_em", "net_e1000_igb", "net_ena",
           "net_i40e", "net_iavf", "net_ice", "net_igc", "net_ixgbe", "net_virtio", "net_vmxnet3"}
FETCH_HEALTH = """python3 -c 'import http.client as h
c = h.HTTPConnection("127.0.0.1", 11280)
c.request("GET", "/health")
print(c.getresponse().status)'
"""


@pytest.fixture
def start(host):
    """start(unit) runs it with the descriptors that its last run left."""
    with contextlib.ExitStack() as cleanups:
        supervisors = {unit: cleanups.enter_context(Supervisor(host.path(f"/run/{unit}.notify")))
                       for unit in UNITS}
        yield lambda unit: host.start_unit(unit, supervisors[unit])


def test_a_cache_is_served_reloaded_upgraded_and_removed(host, start):
    assert host.take_systemctl_calls() == []
    control = start("memlane-control")
    host.run("memlane set greeting hello")
    assert host.run(f"stat -c %U:%a {STORE}") == "memlane:600\n"
    assert "cold_after_seconds 60\n" in host.run("memlane stats settings")
    assert host.run(FETCH_HEALTH) == "200\n"

    host.run(f"sed -i 's/^#conn-limit = .*/conn-limit = many/' {CONFIG}")
    host.reload_unit("memlane-control", control, status=2)
    host.run(f"sed -i 's/= many/= 77/' {CONFIG}")
    host.reload_unit("memlane-control", control)
    wait_until(lambda: "maxconns 77\n" in host.run("memlane stats settings"))

    host.run("""dpkg-deb --raw-extract /run/packages/memlane_*.deb /tmp/next
                sed -i 's/^Version: .*/&+next/' /tmp/next/DEBIAN/control
                dpkg-deb -Znone --build /tmp/next /tmp/next.deb
                dpkg --install /tmp/next.deb""")
    assert host.take_systemctl_calls() == [f"try-restart {unit}.service" for unit in UNITS]
    assert control.stop() == 0
    control = start("memlane-control")
    assert host.run("memlane get greeting") == "hello"
    assert "maxconns 77\n" in host.run("memlane stats settings")

    control.stop()
    files = host.run("dpkg --listfiles memlane | grep memlane").split()
    host.run("dpkg --remove memlane")
    assert host.take_systemctl_calls() == ["stop memlane-dataplane.service memlane-control.service"]
    assert host.path(CONFIG).exists() and not host.path(STORE).exists()
    host.run("dpkg --purge memlane")
    assert [name for name in files if host.path(name).exists()] == []


def test_a_crash_starts_cold_and_a_new_size_does_not_stop_it(host, start):
    control = start("memlane-control")
    host.run("memlane set greeting hello")
    control.kill()
    control = start("memlane-control")
    assert "curr_items 0\n" in host.run("memlane stats")
    host.run(f"sed -i 's/^memory-limit = .*/memory-limit = 96m/' {CONFIG}")
    control.kill()
    start("memlane-control")
    assert f"limit_maxbytes {96 << 20}\n" in host.run("memlane stats")


def test_both_units_serve_from_the_one_file(host, start):
    host.run(f"""ip link add cache type veth peer name clients
                 ip address add 192.0.2.1/24 dev cache
                 ip link set cache up
                 ip link set clients up
                 sed -i -e 's/^listen = .*/listen = 127.0.0.1, 192.0.2.1/' -e '/^#udp-port/s/#//' \\
                     -e 's/^#interface = .*/interface = cache/' \\
                     -e 's/^#cores = .*/cores = 0/' {CONFIG}""")
    start("memlane-control")
    assert host.run(FETCH_HEALTH) == "503\n"
    plane = start("memlane-dataplane")
    wait_until(lambda: host.run(FETCH_HEALTH) == "200\n")
    assert re.search(r"^cache +0 +0 .* yes$", host.run("memlane top --once -i 0.1"), re.MULTILINE)
    host.reload_unit("memlane-dataplane", plane)
    plane.wait_for_log("reloaded")
    assert plane.stop() == 0
    assert host.run(FETCH_HEALTH) == "503\n"


def test_what_is_installed_is_fit_for_use(host):
    host.run("dpkg --install /run/packages/memlane-sync_*.deb")
    assert "memlane-sync" in host.run("memlane-sync --version")
    for unit in (*UNITS, "memlane-sync"):
        assert host.run(f"systemd-analyze verify {unit}.service 2>&1") == ""
    assert host.run("dpkg --verify memlane memlane-sync | grep -v ^missing.*/usr/share/ || :") == ""

    host.run("""cc -o /tmp/hello /usr/share/doc/memlane/examples/hello.c \\
                    $(pkg-config --cflags --libs memlane)""")
    assert re.search(r"libmemlane.so.0 => /(usr/)?lib/", host.run("ldd /tmp/hello"))

    host.run("""cd /etc/memlane && echo app:secret >passwords
                openssl req -x509 -newkey ed25519 -noenc -subj /CN=cache -keyout server.key \\
                    -out server.pem 2>&1""")
    host.run(f"sed -E 's/^#([a-z[])/\\1/' {CONFIG} >/tmp/every-example.conf")
    assert "[pool sessions]" in host.run(
        "memlane-control --config /tmp/every-example.conf --check-config")
    host.run("cd /etc/memlane && rm passwords server.key server.pem")
    host.run("dpkg --purge memlane-sync")
    assert host.take_systemctl_calls() == ["stop memlane-sync.service"]


def test_the_manual_pages_have_every_option(host):
    host.run("dpkg --install /run/packages/memlane-router_*.deb")
    commands = re.findall(r"^  (\w+) ", host.run("memlane --help"), re.MULTILINE)
    assert "top" in commands
    for page, programs in {"memlane": [f"memlane {name}" for name in commands],
                           **{unit: [unit] for unit in (*UNITS, "memlane-router")}}.items():
        text = host.run(f"MANWIDTH=200 man --warnings {page} 2>&1")
        names = re.findall(r"^  (?:-\w, )?(--[\w-]+)",
                           host.run(";".join(f"{name} --help" for name in programs)), re.MULTILINE)
        assert len(names) > 10 and "troff:" not in text
        assert [name for name in names if not re.search(f"{name}\\s", text)] == []
    assert "cold-after = SECONDS" in host.run("man memlane.conf")


def test_no_package_leads_back_to_the_build(packages, tmp_path):
    for package in packages.iterdir():
        run("dpkg-deb", "--extract", package, tmp_path)
    assert run("grep", "-rlIF", f"{ROOT}/", tmp_path, status=1).stdout == ""
    assert "PATH" not in run("readelf", "--dynamic", *(tmp_path / "usr/bin").iterdir()).stdout
    depends = run("dpkg-deb", "--field", *packages.glob("memlane_*"), "Depends").stdout
    assert "librte-net-af-xdp" in depends and "mariadb" not in depends


def test_the_package_brings_the_drivers_of_common_nics(packages):
    def field(name):
        return run("dpkg-deb", "--field", *packages.glob("memlane_*"), name).stdout

    files = run("dpkg", "--listfiles", *re.findall(r"librte-net-[\w-]+", field("Depends"))).stdout
    libraries = re.findall(r"^.*/librte_net_\w+\.so\.\d+$", files, re.MULTILINE)
    # Each driver leaves a description of itself in its library, for dpdk-pmdinfo.py.
    described = run("grep", "-aoh", 'PMD_INFO_STRING= {"name": "[a-z0-9_]*', *libraries).stdout
    assert DRIVERS - set(re.findall(r"\w+$", described, re.MULTILINE)) == set()
    assert "firmware-intel-misc | firmware-misc-nonfree" in field("Suggests")
