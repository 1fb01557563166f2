# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""Whether some order of a key's operations, true to their times, explains every reply."""

import collections
import math
from typing import NamedTuple, Optional


class Item(NamedTuple):
    value: str
    cas: int


class Operation(NamedTuple):
    called: int
    returned: int
    key: str
    verb: str  # get, set, add, cas, append, incr or delete
    argument: str
    compared_cas: Optional[int]
    status: str  # a meta status. HD stands for any success, and EN for a get's miss.
    value: Optional[str]
    cas: Optional[int]


def _flag(words, letter):
    return next((int(word[1:]) for word in words if word[0] == letter), None)


def parse(line):
    """One line of record_history's output."""
    called, returned, request, reply = line.split("\t")
    (command, key, *words), (status, *fields) = request.split(), reply.split()
    times = int(called), int(returned)
    if command == "gets" and status == "VALUE":
        named_key, _, length, cas, value, end = fields
        assert (named_key, int(length), end) == (key, len(value), "END"), line
        return Operation(*times, key, "get", "", None, "HD", value, int(cas))
    if command == "gets":
        assert status == "END", line
        return Operation(*times, key, "get", "", None, "EN", None, None)
    compared_cas = _flag(words, "C")
    verb = {"md": "delete", "ma": "incr"}.get(command) or (
        "add" if "ME" in words else "append" if "MA" in words
        else "set" if compared_cas is None else "cas")
    return Operation(*times, key, verb, words[-1] if command == "ms" else "", compared_cas,
                     "HD" if status == "VA" else status, fields[-1] if status == "VA" else None,
                     _flag(fields, "c"))


IMPOSSIBLE = object()
STATUS_WHEN_ABSENT = {"get": "EN", "set": "HD", "add": "HD", "cas": "NF", "append": "NS",
                      "incr": "NF", "delete": "NF"}


def _status_due(item, operation):
    if item is None:
        return STATUS_WHEN_ABSENT[operation.verb]
    if operation.verb == "cas" and operation.compared_cas != item.cas:
        return "EX"
    return "NS" if operation.verb == "add" else "HD"


def apply(item, operation):
    """What the key holds after the operation, or IMPOSSIBLE if its reply does not fit `item`."""
    if operation.status == "SERVER_ERROR":
        return None if operation.verb == "set" else item
    if operation.status != _status_due(item, operation):
        return IMPOSSIBLE
    if operation.status != "HD":
        return item
    if operation.verb == "get":
        return item if item == (operation.value, operation.cas) else IMPOSSIBLE
    if operation.verb == "delete":
        return None
    if operation.verb == "incr":
        fits = int(operation.value) == int(item.value) + 1
        return Item(operation.value, operation.cas) if fits else IMPOSSIBLE
    return Item((item.value if operation.verb == "append" else "") + operation.argument,
                operation.cas)


def outcomes(item, operation, evicts):
    """An eviction is put off until an operation shows it, which loses no explanation."""
    results = {apply(before, operation) for before in ({item, None} if evicts else {item})}
    return results - {IMPOSSIBLE}


def _settle(worlds, pending, number, evicts):
    """Each way in which operation `number` can have taken effect by now, after any others."""
    settled = set()
    seen = set(worlds)
    unexplored = list(worlds)
    while unexplored:
        item, done = unexplored.pop()
        if number in done:
            settled.add((item, done - {number}))
            continue
        following = {(after, done | {other}) for other in pending.keys() - done
                     for after in outcomes(item, pending[other], evicts)} - seen
        seen |= following
        unexplored += following
    return settled


def first_violation(operations, evicts):
    """The first of one key's operations to return with no explanation left, or None.

    A world is what the key holds, with the pending operations that have already taken effect. All
    possible worlds are carried forward together, so the time is linear in the history's length.
    """
    events = sorted((time, is_return, number) for number, operation in enumerate(operations)
                    for is_return, time in enumerate((operation.called, operation.returned)))
    worlds = {(None, frozenset())}
    pending = {}
    for _, is_return, number in events:
        if not is_return:
            pending[number] = operations[number]
            continue
        worlds = _settle(worlds, pending, number, evicts)
        if not worlds:
            return operations[number]
        del pending[number]
    return None


def by_key(operations):
    histories = collections.defaultdict(list)
    for operation in operations:
        histories[operation.key].append(operation)
    return histories


def violations(operations, evicts):
    """The first violation of each key that has one."""
    return [violation for history in by_key(operations).values()
            if (violation := first_violation(history, evicts))]


def overlap_count(operations):
    """How many operations began while another on their key was under way."""
    count = 0
    busy_until = collections.defaultdict(lambda: -math.inf)
    for operation in sorted(operations, key=lambda operation: operation.called):
        count += operation.called < busy_until[operation.key]
        busy_until[operation.key] = max(busy_until[operation.key], operation.returned)
    return count
