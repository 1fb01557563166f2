# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""A data plane whose lcore is fed from inside its own process, by tools/bench/dpdk/feed.c."""

import contextlib
import itertools
import json
import re
import shutil
import socket
from dataclasses import dataclass, replace
from typing import Iterator, Sequence

from .links import BYTES_PER_KEY, LOAD_ADDRESS, PORT, SERVER_ADDRESS, SERVER_MAC
from .links import dataplane_command, preload, store_flags
from .rig import TIMEOUT_S, Failure, Report, Rig, Words

SERVER_IPV6, LOAD_IPV6 = "2001:db8::1", "2001:db8::2"
OVER_IPV4 = ("--address", LOAD_ADDRESS, "--target", f"{SERVER_ADDRESS}:{PORT}")
OVER_IPV6 = ("--address", LOAD_IPV6, "--target", f"[{SERVER_IPV6}]:{PORT}")
MODULE = "build/tools/bench/memlane-feed.so"
REPORT_LIMIT_BYTES = 2048
# A virtual machine has no counter of instructions. The two functions are the feed's.
CALLGRIND = ("valgrind", "--tool=callgrind", "--separate-threads=yes",
             "--toggle-collect=check_and_draw", "--collect-atstart=yes", "--dump-before=report_run")


@dataclass(frozen=True)
class Items:
    """What a store holds."""

    sizes: tuple[object, ...] = ()  # options of `memlane bench`
    bytes_per_key: int = BYTES_PER_KEY
    key_divisor: int = 1  # it holds --keys divided by this, to save memory


@dataclass(frozen=True)
class Feed:
    """The connection to a running data plane, which sleeps between runs."""

    name: str
    dataset: Words
    connection: socket.socket
    seeds: Iterator[int]

    def run(self, *options: object) -> Report:
        """One run, over IPv4 unless the options say otherwise. Every key must have a right hit."""
        words = (*self.dataset, *OVER_IPV4, "--target-mac", SERVER_MAC, "--seed", next(self.seeds),
                 *options)
        self.connection.send(" ".join(map(str, words)).encode())
        answer = self.connection.recv(REPORT_LIMIT_BYTES)
        report: Report = json.loads(answer) if answer else {"error": "the data plane has ended"}
        if "error" in report:
            raise Failure(f"{self.name}, with {' '.join(map(str, (*self.dataset, *options)))}: "
                          f"{report['error']}")
        return report


class Store:
    """One build's control plane, with the items stored. It takes one data plane at a time."""

    def __init__(self, parent: Rig, name: str, items: Items) -> None:
        self.rig, self.name = parent.enter_context(Rig(parent.plan)), name
        self.module = parent.plan.programs.absolute().parent / MODULE
        if not self.module.is_file():
            raise Failure(f"{self.module} is missing; run tools/check build")
        if shutil.which("valgrind") is None:
            raise Failure("valgrind is missing; run tools/install-packages benchmark")
        keys = max(parent.plan.keys // items.key_divisor, 1)
        self.dataset = ("--keys", keys, *items.sizes)
        # The highest limit, since a multiget of ETC's largest values could pass the default.
        self.server = self.rig.start_server(
            name, *store_flags(self.rig, name, keys, items.bytes_per_key), "--udp-reply-limit",
            "2m", cpu=parent.plan.load_cpu)
        with Rig(replace(parent.plan, load_cpu=parent.plan.server_cpu)) as beside:
            preload(beside, self.server, self.dataset)

    @contextlib.contextmanager
    def feed(self, cpu: int, *wrapper: object) -> Iterator[Feed]:
        """Runs a data plane while the block runs, under the command `wrapper` if there is one."""
        dataplane = dataplane_command(
            self.rig, "--vdev", "net_null0", "--exception", "none", "--spin", "--address",
            f"{SERVER_ADDRESS}/24,{SERVER_IPV6}/64", cores=str(cpu), name=self.name)
        with Rig(replace(self.rig.plan, server_cpu=cpu)) as rig:
            listener = rig.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            listener.bind(str(rig.directory / "feed"))
            listener.listen()
            listener.settimeout(TIMEOUT_S)
            rig.enter_context(rig.polling(
                "env", f"LD_PRELOAD={self.module}", f"MEMLANE_FEED={rig.directory}/feed", *wrapper,
                *dataplane))
            connection = rig.enter_context(listener.accept()[0])
            connection.settimeout(TIMEOUT_S)
            yield Feed(self.name, self.dataset, connection, itertools.count(1))

    def count_instructions(self, cpu: int, orders: Sequence[Words]) -> list[float]:
        """For each run's options, the instructions that the lcore takes for a key."""
        with Rig(self.rig.plan) as rig:
            with self.feed(cpu, *CALLGRIND, f"--callgrind-out-file={rig.directory}/counts") as feed:
                # The first count includes the lcore's start, so a run is spent on that.
                keys = [feed.run(*options)["keys"] for options in (orders[0], *orders)][1:]
            counts = []
            for number, key_count in enumerate(keys, start=2):
                dumps = "".join(path.read_text()
                                for path in rig.directory.glob(f"counts.{number}-*"))
                totals = re.findall(r"(?m)^totals: (\d+)$", dumps)
                if len(totals) != 1:
                    raise Failure("callgrind wrote no count for a run")
                counts.append(int(totals[0]) / key_count)
        return counts
