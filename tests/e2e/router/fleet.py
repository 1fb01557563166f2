# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Servers on loopback ports, and routers in front of them."""

from harness import program, run, wait_until

MEMLANE, MEMCACHED, MIXED = 3 * ["memlane"], 3 * ["memcached"], ["memlane", "memcached", "memlane"]
# No busy machine must pass for a dead server. A test of timeouts sets its own.
PATIENT = dict(timeout_ms=20000, tcp_timeout_ms=10000, udp_timeout_ms=1000, lease_wait_ms=10000,
               probe_interval_ms=20, rejoin_delay_ms=0)
ONE_POOL = "[pool main]\nservers = {0} {1} {2}\n"
WITH_GUTTER = ONE_POOL + "[gutter spare]\nservers = {3}\nttl = 100s\n"


def client_flags(**settings):
    """A setting of None keeps the router's default."""
    return [f"--client={name.replace('_', '-')}={value}"
            for name, value in {**PATIENT, **settings}.items() if value is not None]


def rows(count, prefix="key:", value="value"):
    return {f"{prefix}{number}".encode(): f"{value} {number}".encode() for number in range(count)}


def values_at(client, keys):
    return {key: value.data for key, value in client.get_many(keys).items()}


def outcome_of_get(client, key):
    """The value, None for a miss, or the reply's first word for an error."""
    line = client.command(b"get " + key)
    if not line.startswith(b"VALUE "):
        return None if line == b"END" else line.split()[0]
    value = client.read_block(int(line.split()[3]))
    assert client.read_line() == b"END"
    return value


def delete_all(client, keys):
    """Each delete must be acknowledged."""
    keys = list(keys)
    for start in range(0, len(keys), 2000):
        part = keys[start:start + 2000]
        client.send(b"".join(b"delete %b\r\n" % key for key in part))
        assert {client.read_line() for _ in part} <= {b"DELETED", b"NOT_FOUND"}


def await_servers(router, count=None):
    """Waits until every thread may read that many servers, or all."""
    def matches():
        stats = router.stats()
        return stats["servers_up"] == (stats["servers"] if count is None else count)
    wait_until(matches, "the router to know which servers are up")


class Fleet:
    """A layout is a cluster file with {0}, {1} and so on for the servers."""

    def __init__(self, starters, directory, store_path):
        self._starters, self._store_path = starters, store_path
        self.path = directory / "cluster.ini"
        self.servers = []
        self._launches = {}

    def _launch(self, kind, *flags, **options):
        process = self._starters[kind](*flags, **options)
        self._launches[process] = kind, flags, {**options, "port": process.port}
        return process

    def start(self, kinds=MEMLANE, layout=ONE_POOL, flags=()):
        """A memlane that was killed comes back with what it held."""
        for number, kind in enumerate(kinds):
            store = ["--store", f"{self._store_path}-{number}"] * (kind == "memlane")
            self.servers.append(self._launch(kind, "-t", 1, "-m", 16, *store, *flags, udp=True))
        self.lay_out(layout)
        return self

    def lay_out(self, layout):
        self.path.write_text(layout.format(*(server.endpoint for server in self.servers)))

    def router(self, *flags, **settings):
        return self._launch("router", "--cluster", self.path, *flags, *client_flags(**settings))

    def restart(self, ended):
        """Starts a server or a router again, with the same port, store and spool."""
        kind, flags, options = self._launches[ended]
        process = self._launch(kind, *flags, **options)
        self.servers = [process if server is ended else server for server in self.servers]
        return process

    def locate(self, keys, *roles, flags=()):
        """The keys that `memlane locate` gives each server, in one of the roles."""
        output = run(program("memlane"), "locate", "--cluster", self.path, *flags,
                     *(key.decode() for key in keys)).stdout
        lines = [line.split() for line in output.splitlines()]
        return [[key.encode() for key, role, _, name in lines
                 if name == server.endpoint and role in (roles or ["owner"])]
                for server in self.servers]

    def held(self, keys):
        """The keys that each server has."""
        return [list(server.connect().get_many(keys)) for server in self.servers]

    def total(self, stat):
        return sum(server.stats()[stat] for server in self.servers)

    def finish(self):
        # memcached takes a second to stop when asked.
        for process, (kind, _, _) in self._launches.items():
            if kind == "memcached" and process.running:
                process.kill()
