# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The memlane authors

"""The store behind the cache."""

import hashlib


class Database(dict):
    """Called with a load, it is a loader that keeps count."""

    reads = 0

    def __call__(self, load):
        self.reads += 1
        return self.get(load.key.decode())


def rows(count, prefix="key:", value_bytes=(20,)):
    """Values that differ all along their length, so that no mix of two can pass for either."""
    keys = (f"{prefix}{number}" for number in range(count))
    return Database({key: hashlib.shake_128(key.encode()).digest(
        value_bytes[number % len(value_bytes)]) for number, key in enumerate(keys)})


def values_of(results):
    return {result.key: result.value for result in results}


def statuses_of(results):
    return {result.status for result in results}


def sources_of(results):
    return {result.source for result in results}
