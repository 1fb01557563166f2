# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The servers that --peer names, each on a veth of its own.

A peer may be an ordinary program, or may answer from an XDP program that it attaches to the veth.
"""

import contextlib
import json
import os
import re
import signal
import time
from dataclasses import replace
from pathlib import Path

from .links import PORT, SERVER_ADDRESS, Contender, Veth, make_veth, megabytes_for, preload
from .rig import BASELINE, SERVERS, Failure, Peer, run

# ${NAME} belongs to the shell.
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")
PLACEHOLDERS = ("host", "port", "megabytes", "interface", "cpu")
# After this many random gets for each key, about one key in 400 has not been read.
WARMING_GETS_PER_KEY = 6
EXIT_GRACE_S = 5


def parse_peers(values: list[str]) -> tuple[Peer, ...]:
    """Raises ValueError, with a message for the user, unless each value is NAME=COMMAND."""
    peers: list[Peer] = []
    for value in values:
        name, _, command = value.partition("=")
        if not re.fullmatch(r"\w[\w.+-]{0,39}", name, re.ASCII) or not command.strip():
            raise ValueError("--peer takes NAME=COMMAND, with a NAME of at most 40 letters, digits "
                             f"and ._+-, and {value!r} is not that")
        if name in (*SERVERS, BASELINE, *(peer.name for peer in peers)):
            raise ValueError(f"--peer: another server is already named {name}")
        for word in set(PLACEHOLDER.findall(command)) - set(PLACEHOLDERS):
            raise ValueError(f"--peer {name}: {{{word}}} is not one of these placeholders: "
                             f"{', '.join(PLACEHOLDERS)}")
        peers.append(Peer(name, command))
    return tuple(peers)


def end_processes(namespace: str) -> None:
    """Ends all that a peer's command started, even a daemon that has left its process group."""
    for number in signal.SIGTERM, signal.SIGKILL:
        for pid in run("ip", "netns", "pids", namespace).split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), number)
        deadline_s = time.monotonic() + EXIT_GRACE_S
        while run("ip", "netns", "pids", namespace) and time.monotonic() < deadline_s:
            time.sleep(0.02)


def has_xdp_program(veth: Veth) -> bool:
    return "xdp" in json.loads(run(*veth.far, "ip", "-json", "link", "show", "cache"))[0]


def napi_threads() -> set[int]:
    """The kernel's threads that receive for an interface named `cache`, in any namespace."""
    found = set()
    for path in Path("/proc").glob("[0-9]*/comm"):
        with contextlib.suppress(OSError):
            if path.read_bytes().startswith(b"napi/cache-"):
                found.add(int(path.parent.name))
    return found


def receive_on_cpu(veth: Veth, cpu: int) -> None:
    """A veth runs its XDP program on the sender's CPU, unless it is given a thread of its own."""
    others = napi_threads()
    run(*veth.far, "sh", "-c", "echo 1 > /sys/class/net/cache/threaded")
    threads = napi_threads() - others
    if not threads:
        raise Failure("the kernel gave its XDP program no thread; attach it in native mode")
    for thread in threads:
        os.sched_setaffinity(thread, {cpu})


def warm(peer: Contender) -> None:
    """A cache in XDP learns a key from the first reply that the server behind it sends."""
    gets = 0
    while gets < WARMING_GETS_PER_KEY * peer.rig.plan.keys:
        # With the same seed, every run would read the same keys.
        gets += peer.load("--seed", gets + 1)["answered"]


def start_peer(peer: Peer, like: Contender) -> Contender:
    """Starts a peer with the keys that `like` holds."""
    rig, veth = like.rig, make_veth(like.rig, peer.name)
    values = dict(zip(PLACEHOLDERS, (SERVER_ADDRESS, PORT, megabytes_for(rig.plan.keys), "cache",
                                     rig.plan.server_cpu)))
    command = PLACEHOLDER.sub(lambda match: str(values[match[1]]), peer.command)
    rig.callback(end_processes, str(veth.far[-1]))
    server = rig.start_listener(peer.name, (*veth.far, "sh", "-c", command),
                                f"{SERVER_ADDRESS}:{PORT}", veth.near)
    contender = replace(like, server=server, dataplane=())
    try:
        preload(rig, server, like.dataset)
        if has_xdp_program(veth):
            # A veth drops what XDP sends back, unless its other end has GRO or XDP too.
            run(*veth.near, "ethtool", "-K", "load", "gro", "on")
            receive_on_cpu(veth, rig.plan.server_cpu)
            warm(contender)
        contender.load("--seconds", 0.01)
    except Failure as failure:
        raise Failure(f"peer {peer.name}: {failure}") from failure
    return contender
