# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The checker must reject bad histories, and only those."""

import itertools
import random

import pytest

from stress.chaos.linearizability import first_violation, outcomes, parse

SET_1 = "0 1 | ms k 1 c 1 | HD c10"
SAW_1 = "gets k | VALUE k 0 1 10 1 END"
SAW_2 = "gets k | VALUE k 0 1 20 2 END"
SET_2 = "ms k 1 c 2 | HD c20"
MISS = "gets k | END"

GOOD = {
    "reads on both sides of a slow write": [SET_1, f"2 9 | {SET_2}", f"3 4 | {SAW_1}",
                                            f"5 6 | {SAW_2}"],
    "a slow read of the old value": [SET_1, f"2 9 | {SAW_1}", f"3 4 | {SET_2}", f"5 6 | {SAW_2}"],
    "writes that land against the order of their calls": [
        "0 5 | ms k 1 c 1 | HD c10", f"1 6 | {SET_2}", f"7 8 | {SAW_1}"],
    "a miss during a delete": [SET_1, "2 9 | md k | HD", f"3 4 | {MISS}"],
    "one cas of two wins": [SET_1, "2 5 | ms k 1 c C10 3 | EX", "3 6 | ms k 1 c C10 2 | HD c20"],
}
BAD = {
    "a stale read": [SET_1, f"2 3 | {SET_2}", f"4 5 | {SAW_1}"],
    "a read from the future": [SET_1, f"2 3 | {SAW_2}", f"4 5 | {SET_2}"],
    "new, then old": [SET_1, f"2 9 | {SET_2}", f"3 4 | {SAW_2}", f"5 6 | {SAW_1}"],
    "a deleted value is back": [SET_1, "2 3 | md k | HD", f"4 5 | {SAW_1}"],
    "a value is back after a miss": [SET_1, f"2 3 | {MISS}", f"4 5 | {SAW_1}"],
    "a value with another's CAS": [SET_1, "2 3 | gets k | VALUE k 0 1 20 1 END"],
    "two cas win": [SET_1, "2 5 | ms k 1 c C10 3 | HD c30", "3 6 | ms k 1 c C10 2 | HD c20"],
    "a cas fails for no reason": [SET_1, "2 3 | ms k 1 c C10 2 | EX"],
    "two deletes win": [SET_1, "2 5 | md k | HD", "3 6 | md k | HD"],
    "a lost increment": [SET_1, "2 5 | ma k c v | VA 1 c20 2", "3 6 | ma k c v | VA 1 c30 2"],
    "a lost append": [SET_1, "2 5 | ms k 1 c MA 2 | HD c20", "3 6 | ms k 1 c MA 3 | HD c30",
                      "7 8 | gets k | VALUE k 0 2 30 13 END"],
}
BAD_WITHOUT_EVICTION = {
    "a false miss": [SET_1, f"2 3 | {MISS}"],
    "a miss during an overwrite": [SET_1, f"2 9 | {SET_2}", f"3 4 | {MISS}"],
    "an add over a value": [SET_1, "2 3 | ms k 1 c ME 2 | HD c20"],
}


def accepts(lines, evicts):
    history = [parse(line.replace(" ", "\t", 1).replace(" | ", "\t")) for line in lines]
    return first_violation(history, evicts) is None


@pytest.mark.parametrize("name", [*GOOD, *BAD, *BAD_WITHOUT_EVICTION])
def test_verdict(name):
    lines = {**GOOD, **BAD, **BAD_WITHOUT_EVICTION}[name]
    assert accepts(lines, evicts=False) == (name in GOOD)
    assert accepts(lines, evicts=True) == (name not in BAD)


def some_order_explains(history, evicts):
    for order in itertools.permutations(history):
        if any(later.returned < earlier.called
               for earlier, later in itertools.combinations(order, 2)):
            continue
        items = {None}
        for operation in order:
            items = {after for item in items for after in outcomes(item, operation, evicts)}
        if items:
            return True
    return False


@pytest.mark.parametrize("evicts", [False, True])
def test_it_agrees_with_trying_every_order(evicts):
    chance = random.Random(1)
    exchanges = ["ms k 1 c 1 | HD c10", SET_2, SAW_1, SAW_2, MISS, "md k | HD", "md k | NF",
                 "ma k c v | VA 1 c20 2", "ms k 1 c C10 2 | EX", "ms k 1 c ME 1 | HD c10"]
    verdicts = []
    for _ in range(500):
        history = [parse(f"{called}\t{called + chance.randint(0, 6)}\t"
                         + chance.choice(exchanges).replace(" | ", "\t"))
                   for called in chance.choices(range(8), k=5)]
        verdicts.append(first_violation(history, evicts) is None)
        assert verdicts[-1] == some_order_explains(history, evicts), history
    assert 50 < sum(verdicts) < 450
