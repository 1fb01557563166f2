# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""memlane-control as systemd runs it."""

import os
import signal

from .environment import free_port, program
from .servers import Server
from .waiting import wait_until


class Service:
    """One unit, whose process comes and goes."""

    def __init__(self, spawn, supervisor, tmp_path, store_path):
        self._spawn, self.supervisor = spawn, supervisor
        self._env = {**os.environ, "FDSTORE": "192", "NOTIFY_SOCKET": str(tmp_path / "notify")}
        self.port = free_port()
        self.config = tmp_path / "memlane.conf"
        self.settings = {"listen": "127.0.0.1", "port": self.port, "store": store_path,
                         "memory-limit": 16, "cold-after": "auto"}
        self.process = None
        self.wrapper = ()
        self.program = program("memlane-control")
        self.sections = ""  # of the file, after [memlane]

    def configure(self, **changes):
        self.settings.update({name.replace("_", "-"): value for name, value in changes.items()})
        self.config.write_text("[memlane]\n" + "".join(
            f"{name} = {value}\n" for name, value in self.settings.items()) + self.sections)

    def launch(self):
        """One attempt, with the file as it is. Returns the process once it is ready or gone."""
        words, options = self.supervisor.wrapper()
        self.process = self._spawn(*words, *self.wrapper, self.program, "--config", self.config,
                                   kind=Server, port=self.port, env=self._env, **options)
        wait_until(lambda: self.supervisor.is_ready or not self.process.running, "READY=1")
        return self.process

    def start(self, **changes):
        self.configure(**changes)
        self.failures = []
        while True:
            self.launch()
            if self.supervisor.is_ready:
                return self.process
            self.failures.append(self.process.log)
            # As Restart=on-failure does, unless the status is that of a wrong setting.
            assert self.process.wait() == 1 and len(self.failures) <= 2, self.failures

    def restart(self, ending=signal.SIGTERM, **changes):
        self.process.stop(ending)
        return self.start(**changes)
