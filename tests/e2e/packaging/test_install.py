# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""What `meson install` leaves works from anywhere, with neither the checkout nor the build."""

import json

from harness import ROOT, run

SCRIPT = """
set -e
prefix=$0
for hidden; do [ ! -d "$hidden" ] || mount -t tmpfs tmpfs "$hidden"; done
cd /
PATH=$prefix/bin:/usr/sbin:/usr/bin
for program in "$prefix"/bin/*; do "$program" --help >/dev/null; done
mount -t tmpfs tmpfs /dev/shm
ip link set lo up
ip link add cache type veth peer name clients
ip address add 192.0.2.1/24 dev cache
ip link set cache up
ip link set clients up
test -s "$prefix/share/man/man8/memlane-control.8"
memlane-control --config "$prefix/share/memlane/memlane.conf" --check-config >/dev/null
exec memlane up --interface cache --cores 0 --store /dev/shm/store
"""


def test_an_installed_tree_serves_from_another_place(build, spawn, tmp_path):
    options = json.loads(run("meson", "introspect", build, "--buildoptions").stdout)
    built_for = next(option["value"] for option in options if option["name"] == "prefix")
    run("meson", "install", "-C", build, "--no-rebuild", "--destdir", tmp_path / "staged")
    prefix = (tmp_path / "staged" / built_for.lstrip("/")).rename(tmp_path / "any prefix")
    up = spawn("unshare", "--mount", "--net", "sh", "-c", SCRIPT, prefix, build, ROOT, cwd="/")
    memlane = ["nsenter", "--target", up.pid, "--mount", "--net", prefix / "bin/memlane"]
    up.wait_for_log("memlane-dataplane: serving")
    run(*memlane, "set", "-s", "192.0.2.1", "key", "value")
    assert run(*memlane, "get", "-s", "192.0.2.1", "key").stdout == "value"
    assert "dataplane_attached 1" in run(*memlane, "stats", "-s", "192.0.2.1").stdout
    assert up.stop() == 0
