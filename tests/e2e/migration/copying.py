# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Running `memlane copy`, and stepping in at a chosen moment of it."""

import base64
import contextlib
import re
import select
import socket
import socketserver
import threading
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

from harness import program, run

# Where nobody writes, this only saves the pauses in which a copy looks for writes to one side.
AT_ONCE = "--allow-stale"


def copy_command(source, target, *flags):
    return (program("memlane"), "copy", "--from", getattr(source, "endpoint", source),
            "--to", getattr(target, "endpoint", target), *flags)


def copy(source, target, *flags, status=0):
    return run(*copy_command(source, target, *flags), status=status)


def side_by_side(fleet, check, cases):
    """Runs check(*case, memcached, memlane) for all cases at once, since a copy mostly waits."""
    servers = fleet.start(len(cases) * ["memcached", "memlane"], layout="").servers
    with ThreadPoolExecutor(len(cases)) as pool:
        runs = [pool.submit(check, *case, old, new)
                for case, old, new in zip(cases, servers[::2], servers[1::2])]
    for finished in runs:
        finished.result()


def count(result, words):
    """The summary's figure on the line with these words."""
    found = re.search(rf"^ *(\d+) .*{words}", result.stdout, re.MULTILINE)
    return int(found[1]) if found else 0


def spelled(key):
    """A key as a meta command takes it, and the flag that goes with that."""
    return (base64.b64encode(key), b" b") if re.search(rb"[ \n\0]", key) else (key, b"")


def store(client, key, value, flags=b""):
    text, flag = spelled(key)
    assert client.command(b"ms %b %d%b %b" % (text, len(value), flag, flags), value) == b"HD"


def keys_of(server):
    client = server.connect()
    client.send("lru_crawler metadump hash\r\n")
    lines = list(iter(client.read_raw_line, b"END\r\n"))
    return [urllib.parse.unquote_to_bytes(line.split()[0].removeprefix(b"key="))
            for line in lines if line != b"OK\r\n"]


def contents(server, flags=None):
    """Every key with its value, and with `flags` also what `mg` answers to those."""
    client, keys = server.connect(), keys_of(server)
    found = {}
    for key in keys:
        line, value = client.meta(b"mg %b%b v %b" % (*spelled(key), flags or b""))
        found[key] = value if flags is None else (value, *line.split()[2:])
    return found


class Interceptor(socketserver.ThreadingTCPServer):
    """Passes bytes to a server and back. Each hook is given each reply, before the client."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.endpoint = "%s:%d" % self.server_address
        self._upstream = server.address
        self.hooks = []
        self.listing_refusals = []  # answers to the next requests for a list of keys
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def once(self, start, action):
        """Runs action() while the first reply that starts so is on its way."""
        def hook(reply):
            if reply.startswith(start):
                self.hooks.remove(hook)
                action()
        self.hooks.append(hook)

    def finish_request(self, client, _):
        with socket.create_connection(self._upstream) as server, contextlib.suppress(OSError):
            while True:
                sender = select.select([client, server], [], [])[0][0]
                if not (data := sender.recv(1 << 20)):
                    return
                if data.startswith(b"lru_crawler") and self.listing_refusals:
                    client.sendall(self.listing_refusals.pop())
                    continue
                for hook in list(self.hooks) if sender is server else ():
                    hook(data)
                (client if sender is server else server).sendall(data)
