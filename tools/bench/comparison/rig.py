# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The test rig: servers and loads, each pinned to its CPU.

A Rig is a context manager. The processes, files and namespaces that it makes end with it.
"""

import contextlib
import getpass
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Sequence

# A server takes all of its memory as it starts, and a virtual machine can be slow to give 4 GB.
TIMEOUT_S = 120
SERVERS = ("memlane", "memcached")
# The name of a third server: memlane from the build in --baseline.
BASELINE = "baseline"

Report = dict[str, Any]
Words = Sequence[object]


class Failure(Exception):
    """Why a figure cannot be had, in one line."""


@dataclass(frozen=True)
class Peer:
    """Another server to compare with, from --peer."""

    name: str
    command: str  # for the shell, with placeholders


@dataclass(frozen=True)
class Plan:
    """The options of tools/benchmark."""

    programs: Path
    baseline: Optional[Path]
    peers: tuple[Peer, ...]
    server_cpu: int
    load_cpu: int
    runs: int
    seconds: float
    keys: int
    megabytes: int
    traces: Optional[Path]
    plot: Optional[Path]

    def programs_of(self, server: str) -> Path:
        """Where a memlane server's programs are. The load always comes from `programs`."""
        return self.baseline if server == BASELINE and self.baseline else self.programs


@dataclass(frozen=True)
class Server:
    pid: int
    endpoint: str
    client: Words  # what to run a client under, to reach it

    def resident_megabytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        sizes = re.findall(r"^(?:VmRSS|HugetlbPages):\s+(\d+) kB", status, re.MULTILINE)
        return sum(map(int, sizes)) / 1024


def cpu_seconds(pid: int) -> float:
    """Of all the process's threads, in the kernel too."""
    return sum(int(path.read_text().split()[0])
               for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def run(*command: object, data: bytes = b"") -> str:
    """Runs a command to its end, and returns its output."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, input=data, capture_output=True)
    except FileNotFoundError as error:
        raise Failure(f"{words[0]} is missing; run tools/install-packages benchmark") from error
    if result.returncode != 0:
        raise Failure(f"`{' '.join(words)}` failed: {last_line(result.stderr)}")
    return result.stdout.decode()


def last_line(output: bytes) -> str:
    return output.decode(errors="backslashreplace").strip().rpartition("\n")[2]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def stop(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    try:
        process.wait(TIMEOUT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class Rig(contextlib.ExitStack):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan = plan
        self.memlane = plan.programs / "memlane"
        # It holds the store, which must be on tmpfs.
        self.directory = Path(tempfile.mkdtemp(prefix="memlane-benchmark-", dir="/dev/shm"))
        self.callback(shutil.rmtree, self.directory)

    def start(self, command: Words, is_ready: Callable[[bytes], bool], name: str,
              cpu: Optional[int] = None) -> int:
        """Starts a program, by default on the server's CPU, and waits for `is_ready(output)`."""
        cpu = self.plan.server_cpu if cpu is None else cpu
        words = [str(word) for word in ("taskset", "-c", cpu, *command)]
        log = self.directory / f"{name}.log"
        with log.open("wb") as output:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output,
                                       stderr=output)
        self.callback(stop, process)
        deadline = time.monotonic() + TIMEOUT_S
        while not is_ready(log.read_bytes()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise Failure(f"{name} did not start: {last_line(log.read_bytes())}")
            time.sleep(0.02)
        return process.pid

    def start_server(self, name: str, *flags: object, host: str = "127.0.0.1", port: int = 0,
                     inside: Words = (), client: Words = (), cpu: Optional[int] = None) -> Server:
        """Starts memlane's control plane or memcached, with one worker thread."""
        port = port or free_port()
        program: Words = ("memcached", "-u", getpass.getuser())
        if name != "memcached":
            program = (self.plan.programs_of(name) / "memlane-control",)
        command = (*inside, *program, "-l", host, "-p", port, "-t", 1, *flags)
        return self.start_listener(name, command, f"{host}:{port}", client, cpu)

    def start_listener(self, name: str, command: Words, endpoint: str, client: Words,
                       cpu: Optional[int] = None) -> Server:
        """Starts any server, and waits until it answers `stats`."""
        def answers(_: bytes) -> bool:
            with contextlib.suppress(Failure):
                return bool(run(*client, self.memlane, "stats", "--server", endpoint))
            return False

        return Server(self.start(command, answers, name, cpu), endpoint, client)

    def start_proxy(self, name: str, command: Words, endpoint: str, inside: Words) -> Server:
        """Starts a proxy on the load's CPU, and waits until it has passed on a set."""
        def stores(_: bytes) -> bool:
            with contextlib.suppress(Failure):
                run(*inside, self.memlane, "set", "--server", endpoint, "mlbench:ready", "yes")
                return True
            return False

        return Server(self.start((*inside, *command), stores, name, self.plan.load_cpu), endpoint,
                      inside)

    def start_router(self, server: Server, *flags: object, port: int = 0) -> Server:
        """Starts memlane-router with one thread, in front of one server."""
        port = port or free_port()
        command = (self.plan.programs / "memlane-router", "--servers", server.endpoint, "-l",
                   "127.0.0.1", "-p", port, "-t", 1, "--spool", self.directory / "spool", *flags)
        return self.start_proxy("memlane-router", command, f"127.0.0.1:{port}", server.client)

    @contextlib.contextmanager
    def polling(self, *command: object) -> Iterator[int]:
        """Runs a data plane or an echo server while the block runs, and gives its pid."""
        with Rig(self.plan) as inner:
            yield inner.start(command, lambda log: b"serving" in log, "the poller")

    def run_memlane(self, server: Server, *arguments: object, data: bytes = b"") -> Report:
        report: Report = json.loads(run(
            *server.client, "taskset", "-c", self.plan.load_cpu, self.memlane, *arguments,
            "--server", server.endpoint, "--json", data=data))
        return report

    def bench(self, server: Server, *arguments: object, data: bytes = b"") -> Report:
        """Runs `memlane bench`, which fails on any wrong reply."""
        return self.run_memlane(server, "bench", *arguments, data=data)

    def stats(self, server: Server) -> dict[str, int]:
        text = run(*server.client, self.memlane, "stats", "--server", server.endpoint)
        return {name: int(number) for name, number in re.findall(r"^(\S+) (\d+)$", text, re.M)}

    def make_namespace(self, role: str) -> str:
        if os.geteuid() != 0:
            raise Failure("network namespaces and AF_XDP need root; use sudo")
        name = f"memlane-benchmark-{os.getpid()}-{role}"
        run("ip", "netns", "add", name)
        self.callback(run, "ip", "netns", "delete", name)
        return name
