# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Every cell of the table in docs/leases.md, and the leases' timers."""

import itertools
import re
import time

import pytest
from harness import ROOT, wait_until

pytestmark = pytest.mark.sanitized

WAIT = 1
HIGHEST_VERSION = 2 ** 64 - 1

RECIPES = {
    "–": [],
    "V": ["set"],
    "V20": ["ms V20"],
    "D": ["set", "delete"],
    "L": ["lease-get"],
    "P L": ["mg N"],
    "S": ["set", "md I"],
    "H": ["delete 60"],
    "D F20": ["ms V20", "delete"],
    "T20": ["md V20"],
    "L H": ["delete 60", "lease-get"],
    "L T20": ["md V20", "lease-get"],
}

REPLY_NAMES = {
    "STORED": "ok", "DELETED": "ok", "HD": "ok", "OK": "ok",
    "NOT_STORED": "NS", "NS": "NS", "NOT_FOUND": "NF", "NF": "NF",
}


def read_table():
    text = (ROOT / "docs/leases.md").read_text()
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]]
            for line in text[text.index("\n| | "):].splitlines() if line.startswith("| ")]
    states = rows[0][1:]
    assert states == list(RECIPES)
    return {row[0]: dict(zip(states, row[1:], strict=True)) for row in rows[1:]}


TABLE = read_table()


class Key:
    """A fresh key, put through some of the table's operations."""

    numbers = itertools.count()

    def __init__(self, client, *operations):
        self.client = client
        self.name = f"key:{next(self.numbers)}"
        self.token = 2 ** 60
        self.replies = [self.apply(operation) for operation in operations]

    def send(self, verb, arguments="", data=None):
        reply = self.client.command(f"{verb} {self.name} {arguments}", data).decode()
        return REPLY_NAMES[reply]

    def meta_get(self, flags):
        """The reply's flags, by letter. None for a miss."""
        code, *words = self.client.meta(f"mg {self.name} {flags}")[0].decode().split()
        return None if code == "EN" else {word[0]: word[1:] for word in words}

    def lease_get(self):
        """The token, 0 for a hit, and the data."""
        words = self.client.command(f"lease-get {self.name}").split()
        data = self.client.read_block(int(words[-1]))
        assert self.client.read_line() == b"END"
        return int(words[2]) if words[0] == b"LVALUE" else 0, data

    def apply(self, operation):
        verb, _, argument = operation.partition(" ")
        if verb == "get":
            return "miss" if self.client.get(self.name) is None else "hit"
        if verb == "lease-get":
            token, _ = self.lease_get()
            self.token = token if token > WAIT else self.token
            return {0: "hit", WAIT: "wait"}.get(token, "token")
        if verb == "mg":
            return "".join(self.meta_get("N30").keys() & {"W", "Z"}) or "hit"
        if verb == "flush_all":
            return REPLY_NAMES[self.client.command(verb).decode()]
        if verb == "flush_prefix":
            return {b"OK 0": "ok"}[self.client.command(f"{verb} {self.name}")]
        if verb == "lease-set":
            return self.send(verb, f"{self.token} 0 0 1", "x")
        if operation == "ms C":
            return self.send(verb, f"1 C{(self.meta_get('c') or {'c': 9})['c']}", "x")
        if operation in ("set", "add"):
            return self.send(verb, "0 0 1", "x")
        if verb in ("ms", "add"):
            return self.send("ms", f"1 {argument} M{'E' if verb == 'add' else 'S'}", "x")
        return self.send(verb, argument + (" T60" if argument.startswith("V") else ""))


def observe(make):
    """A state's parts, found by probing. Each probe may change the key, so each makes its own."""
    parts = set()
    value = make().meta_get("s V")
    version = value and int(value.get("V") or 0)
    if value is not None:
        parts.add(("P" if value["s"] == "0" else "S" if "X" in value else "V") + str(version or ""))
    token, stale = make().lease_get()
    if token == WAIT:
        parts.add("L")
    if value is None and stale:
        parts.add("D")
    mode = "E" if value is None else "R"
    if make().send("ms", f"1 V{HIGHEST_VERSION} M{mode}", "x") == "NS":
        parts.add("H")
    lowest = next(n for n in (1, 10, 11, 20, 21, 30, 31) if make().apply(f"ms V{n}") == "ok")
    if lowest not in (1, version):
        parts.add(f"T{lowest - 1}" if lowest % 10 else f"F{lowest}")
    return parts or {"–"}


@pytest.mark.parametrize("operation", TABLE)
def test_each_cell_of_the_table_holds(client, operation):
    for state, cell in TABLE[operation].items():
        reply, next_state = re.fullmatch(r"(\w+)(?: → (.+))?", cell).groups()
        steps = [*RECIPES[state], operation]
        assert Key(client, *steps).replies[-1] == reply, state
        assert observe(lambda: Key(client, *steps)) == set((next_state or state).split()), state


def test_a_lease_runs_out_and_its_token_with_it(start_memlane):
    key = Key(start_memlane("--lease-seconds", 1).connect())
    began = time.monotonic()
    key.apply("lease-get")
    wait_until(lambda: key.lease_get()[0] != WAIT, "a second lease")
    assert time.monotonic() - began >= 0.99
    assert key.apply("lease-set") == "NS"


def test_lease_get_waits_no_longer_for_a_lease_that_mg_has_won(start_memlane):
    server = start_memlane("--lease-seconds", 1, udp=True)
    client, udp = server.connect(), server.connect_udp()
    placeholder, stale, undisturbed = Key(client), Key(client, "set", "md I"), Key(client)
    for key in undisturbed, placeholder, stale:
        assert "W" in key.meta_get("N0")
    assert placeholder.lease_get()[0] == WAIT
    assert int(udp.request(f"lease-get {stale.name}\r\n").split()[2]) == WAIT
    for key in placeholder, stale:
        wait_until(lambda: key.apply("lease-get") == "token", "the meta lease's end")
        assert key.apply("lease-set") == "ok"
    # Among meta clients alone it lasts as in memcached.
    assert undisturbed.apply("mg N") == "Z"


@pytest.mark.parametrize("past, fill, then", [([], "ok", "hit"), (["delete 60"], "NS", "token")])
def test_a_meta_lease_that_lease_get_waits_for_still_ends_with_its_fill(client, past, fill, then):
    key = Key(client, *past, "mg N", "lease-get", "mg N", "ms C", "lease-get")
    assert key.replies[len(past):] == ["W", "wait", "Z", fill, then]


def test_a_deleted_value_is_offered_only_for_its_time(start_memlane):
    key = Key(start_memlane("--stale-seconds", 3).connect(), "set", "delete")
    assert key.lease_get()[1] == b"x"
    wait_until(lambda: key.lease_get()[1] == b"", "the stale value's end")


def test_a_hold_off_lasts_its_whole_time_whatever_deletes_follow(client):
    began = time.monotonic()
    key = Key(client, "delete 2", "delete 1", "delete")
    wait_until(lambda: key.apply("add") == "ok", "the hold-off's end")
    assert time.monotonic() - began >= 1.99


def test_a_tombstone_ends_with_its_ttl(client):
    key = Key(client)
    key.send("md", "V20 T2")
    assert key.apply("ms V10") == "NS"
    wait_until(lambda: key.apply("ms V10") == "ok", "the tombstone's end")


@pytest.mark.parametrize("past", [["ms V10"], ["ms V10", "delete"]])
def test_a_tombstone_does_not_inherit_the_life_of_a_value(client, past):
    key = Key(client, *past)
    key.send("md", "V20 T2")
    assert key.apply("add") == "NS"
    wait_until(lambda: key.apply("add") == "ok", "the tombstone's end")


def test_an_equal_version_renews_the_ttl(client):
    key = Key(client)
    key.send("ms", "1 V20 T10", "x")
    key.send("ms", "1 V20 T1000", "x")
    assert int(key.meta_get("t")["t"]) > 900


@pytest.mark.parametrize("guard", ["delete 60", "md V20"])
def test_a_refused_meta_fill_gives_up_its_lease(client, guard):
    key = Key(client, guard, "mg N", "mg N", "ms C", "get", "mg N")
    assert key.replies[1:] == ["W", "Z", "NS", "miss", "W"]


def test_a_fill_that_is_too_large_gives_up_its_lease(client):
    key = Key(client, "lease-get")
    reply = client.command(f"lease-set {key.name} {key.token} 0 0 2000000", b"x" * 2000000)
    assert reply.startswith(b"SERVER_ERROR object too large")
    assert key.apply("lease-get") == "token"


@pytest.mark.parametrize("guard", ["delete 60", "md V20"])
def test_nothing_but_a_set_makes_a_guarded_key(client, guard):
    key = Key(client, guard)
    assert key.send("ma", "N0") == "NS"
    assert key.send("ms", "1 MA N0", "x") == "NS"
    assert key.apply("get") == "miss"


def test_the_first_letter_of_a_longer_mode_counts(client):
    key = Key(client, "set")
    assert key.send("ms", "1 MAPPEND", "y") == "ok"
    assert client.get(key.name) == b"xy"
