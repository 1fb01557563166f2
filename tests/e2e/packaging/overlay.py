# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A throwaway copy of this machine's system, with a network and a /dev/shm of its own."""

import re

from harness import run

# Everything that is written lands on a tmpfs that only the namespace has.
SET_UP = """
set -e
mount -t tmpfs tmpfs "$0"
mkdir "$0/upper" "$0/work" "$0/root"
mount -t overlay overlay -o "lowerdir=/,upperdir=$0/upper,workdir=$0/work" "$0/root"
cd "$0/root"
mount -t proc proc proc
mount -t sysfs -o ro sysfs sys
for directory in dev run tmp; do mount -t tmpfs tmpfs $directory; done
cp -a /dev/null /dev/zero /dev/urandom dev
mkdir -m 1777 dev/shm
mkdir run/packages
cp "$1"/*.deb run/packages
ip link set lo up
exec chroot . sh -c 'echo ready; exec sleep infinity'
"""

# No systemd runs in the copy, so this notes what it would be asked.
SYSTEMCTL = '#!/bin/sh\necho "$*" >>/run/systemctl.log\n'


class Overlay:
    def __init__(self, spawn, directory, packages):
        self._spawn = spawn
        holder = spawn("unshare", "--mount", "--net", "sh", "-c", SET_UP, directory, packages)
        holder.wait_for_log("ready")
        self.root = directory.joinpath(f"/proc/{holder.pid}/root")
        self._enter = ["nsenter", "--target", holder.pid, "--mount", "--net", "--root", "--wd",
                       "env", "--ignore-environment", "PATH=/usr/sbin:/usr/bin", "LC_ALL=C.UTF-8"]

    def run(self, script, **options):
        return run(*self._enter, "sh", "-ec", script, **options).stdout

    def spawn(self, *command, **options):
        return self._spawn(*self._enter, *command, **options)

    def path(self, name):
        return self.root / name.lstrip("/")

    def pretend_systemd(self):
        self.run("mkdir -p /run/systemd/system; cat >/usr/bin/systemctl", input=SYSTEMCTL)

    def take_systemctl_calls(self):
        calls = self.run("touch /run/systemctl.log; cat /run/systemctl.log; rm /run/systemctl.log")
        return [call for call in calls.splitlines() if "memlane" in call]

    def unit_values(self, unit, key):
        text = self.path(f"/usr/lib/systemd/system/{unit}.service").read_text()
        return re.findall(f"^{key}=(.*)", text, re.MULTILINE)

    def unit_script(self, unit, key):
        """A shell script that runs these commands of a unit, with its environment files."""
        return "".join([*(f". {path}\n" for path in self.unit_values(unit, "EnvironmentFile")),
                        "\n".join(self.unit_values(unit, key))])

    def start_unit(self, unit, supervisor):
        """Runs a unit's command as its user, and waits for what Type=notify waits for."""
        assert self.unit_values(unit, "Type") == ["notify"]
        assert self.unit_values(unit, "FileDescriptorStoreMax")
        anyone = "daemon" if self.unit_values(unit, "DynamicUser") else "root"
        user = (self.unit_values(unit, "User") or [anyone])[0]
        environment = self.unit_values(unit, "Environment")
        for name in self.unit_values(unit, "StateDirectory"):
            self.run(f"install -d -m 700 -o {user} /var/lib/{name}")
            environment.append(f"STATE_DIRECTORY=/var/lib/{name}")
        *set_up, command = self.unit_script(unit, "ExecStart").splitlines()
        words, options = supervisor.wrapper()
        process = self.spawn(f"NOTIFY_SOCKET=/run/{unit}.notify", *environment, *words, "setpriv",
                             "--reuid", user, "--regid", user, "--init-groups", "sh", "-c",
                             "\n".join([*set_up, f"exec {command}"]), **options)
        process.wait_for(lambda: supervisor.is_ready, "READY=1")
        return process

    def reload_unit(self, unit, process, **options):
        self.run(f"MAINPID={process.pid}\n{self.unit_script(unit, 'ExecReload')}", **options)
