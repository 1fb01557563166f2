# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Cache clusters and the daemon, all on loopback and in one directory."""

import contextlib
import json
import re
import threading
import urllib.request

from harness import Server, free_port, program, run, wait_until

from .databases import PASSWORD

USERS = "[rule users]\ntable = app.users\nkey = user:${id}\n"
UPDATES = USERS + "action = update\nvalue = ${name}\nversion = revision\n"


class Region:
    """Cache servers, their cluster file, and the daemon that keeps them true."""

    def __init__(self, directory, spawn, stores):
        self.directory, self.spawn, self.stores = directory, spawn, stores
        self.servers = []
        self.cluster_path = directory / "cluster.conf"
        self.position_path = directory / "position.json"
        self.metrics_port = free_port()
        (directory / "password").write_text(PASSWORD + "\r\n")

    def _serve(self, port):
        server = self.spawn(program("memlane-control"), "-l", Server.host, "-p", port, "-U", port,
                            "-t", 1, "--store", self.stores / str(port), kind=Server, port=port)
        server.wait_until_serving()
        return server

    def add_server(self):
        self.servers.append(self._serve(free_port()))
        return self.servers[-1].endpoint

    def revive(self, index):
        """Starts a server again on its store, so with all the values that it had."""
        self.servers[index] = self._serve(self.servers[index].port)

    def lay_out(self, clusters=1, servers=1, pool="", more=""):
        """With a fallback, a writer would itself delete in the other clusters."""
        self.cluster_path.write_text("[client]\nprobe-interval-ms = 50\n" + "".join(
            f"[cluster c{number}]\nregion = east\nfallback = none\n"
            f"[pool p{number}]\ncluster = c{number}\n{pool}"
            f"servers = {' '.join(self.add_server() for _ in range(servers))}\n"
            for number in range(clusters)) + more)

    def configure(self, text):
        if not self.cluster_path.exists():
            self.lay_out()
        (self.directory / "sync.conf").write_text(
            f"[sync]\ncluster = cluster.conf\nposition = position.json\n{text}")

    @property
    def command(self):
        """With the default second delete, each drain would take 10 s."""
        return (program("memlane-sync"), "--config", self.directory / "sync.conf",
                "--second-delete", 0, "--check-period", 1)

    def start(self, *flags):
        daemon = self.spawn(*self.command, "--metrics", self.metrics_port, *flags)
        daemon.wait_for_log("following the log")
        return daemon

    def drain(self, *flags, status=0):
        """Runs the daemon to the end of the log, and returns what it said."""
        return run(*self.command, "--drain", *flags, status=status, timeout_s=30).stderr

    def expect_loss(self, cause):
        """The daemon stops for the loss if it is told to, and by default flushes and goes on."""
        assert cause in self.drain("--on-loss", "stop", status=3)
        assert re.search(f"changes are lost.*{cause}", self.drain())
        assert "lost" not in self.drain()

    def follow(self, text):
        """Configures the daemon, and gives it a position at the end of the log."""
        self.configure(text)
        assert "lost" not in self.drain()

    def position(self):
        return json.loads(self.position_path.read_text())

    def adopt(self, sample):
        """A stored position file, with the names of this region's two servers filled in."""
        return (sample.read_text().replace("10.0.0.1:11211", self.servers[0].endpoint)
                .replace("10.0.0.2:11211", self.servers[1].endpoint))

    def metrics(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.metrics_port}/metrics", timeout=10) as page:
            rows = re.findall(r"^memlane_sync_(\S+) (\S+)$", page.read().decode(), re.MULTILINE)
        return {name: float(value) for name, value in rows}

    def wait_for_metric(self, name, least):
        wait_until(lambda: self.metrics()[name] >= least, f"{name} to reach {least}")

    def plant(self, *keys):
        for server in self.servers:
            with server.connect() as client:
                client.set_many((key, "old") for key in keys)

    def held(self, keys, index=0):
        """What one server has of the keys."""
        with self.servers[index].connect() as client:
            return {key: value.data for key, value in client.get_many(keys).items()}

    def differences(self, database, rows):
        """The cached users that differ from their rows, and how many are cached in all."""
        truth, keys = database.users(), [f"user:{number}" for number in range(1, rows + 1)]
        held = [self.held(keys, index) for index in range(len(self.servers))]
        return [(key, value, truth.get(key)) for values in held for key, value in values.items()
                if value != truth.get(key)], sum(map(len, held))

    def survivors(self, *keys, index=0):
        return sorted(key.decode() for key in self.held(keys, index))


@contextlib.contextmanager
def running(*jobs):
    """Runs each job(is_over) on a thread until the block ends. A job's failure fails the block."""
    over, failures = threading.Event(), []

    def run_job(job):
        try:
            job(over.is_set)
        except Exception as failure:
            failures.append(failure)
    threads = [threading.Thread(target=run_job, args=(job,)) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        over.set()
        for thread in threads:
            thread.join()
    if failures:
        raise failures[0]
