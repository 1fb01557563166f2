// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A guard is a small item beside a key's value, which records what must outlast a delete: a lease,
// a hold-off, and the key's last version or its tombstone. docs/leases.md has the table that these
// rules add up to.

#pragma once

#include "cache/locked_key.h"

// The key's guard, with the parts that have run out zeroed. All zero if it has none.
struct guard key_guard(const struct locked_key *locked);

// Replaces the guard. A lease in it is a new one, whose token is the new guard's serial.
bool key_put_guard(struct locked_key *locked, const struct guard *guard);

// Keeps the higher of the guard's version and this one, for the longer of their times. Only another
// tombstone, which the caller has checked against the present version, lengthens a tombstone.
void guard_raise_version(struct guard *guard, uint64_t version, bool is_tombstone,
			 uint32_t deadline_s);

// Whether anybody holds the key's lease, through lease-get or through meta's W.
bool key_lease_is_open(const struct locked_key *locked);
bool key_lease_is_held_by(const struct locked_key *locked, uint64_t token);
// Voids lease-get's token. It needs no memory.
void key_void_lease(struct locked_key *locked);

// Whether the key's value or guard has a higher version than this.
bool key_has_higher_version(const struct locked_key *locked, uint64_t version);

// Whether a hold-off or a tombstone refuses a write that is not a plain set. It counts the refusal.
bool key_refuses_fill(const struct locked_key *locked, bool has_version);

// Ends the live value, if any, and its lease, and records `guard` with the value's version. The
// value stays for lease-get if `keep_stale`. False if the guard found no memory: then nothing has
// changed, unless this is the last try, on which the value goes regardless.
bool key_invalidate(struct locked_key *locked, struct guard guard, bool keep_stale);
