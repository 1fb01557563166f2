// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Leases, hold-offs and remembered versions: what a key's guard says, and changing it.
// docs/leases.md has the table that these rules add up to.

#pragma once

#include "cache/entry.h"

// The entry's guard, with the parts that have run out zeroed.
struct guard entry_guard(const struct entry *entry);

// Replaces the guard. A lease in it is a new one, whose token is the new guard's serial.
bool entry_put_guard(struct entry *entry, const struct guard *guard);

// Keeps the higher of two versions, for the longer of their times. Only another tombstone, which
// the caller has checked against the present version, lengthens a tombstone.
void guard_raise_version(struct guard *guard, uint64_t version, bool is_tombstone,
			 uint32_t deadline_s);

// Whether anybody holds the key's lease, through lease-get or through meta's W.
bool entry_lease_is_open(const struct entry *entry);
bool entry_lease_is_held_by(const struct entry *entry, uint64_t token);
// Voids lease-get's token. It needs no memory.
void entry_void_lease(struct entry *entry);

// Whether the key's value or guard holds a version that bars this one.
bool entry_outranks(const struct entry *entry, uint64_t version);

// Whether a hold-off or a tombstone bars a write that is not a plain set. It counts the refusal.
bool entry_bars_fill(const struct entry *entry, bool has_version);

// Ends the live value, if any, and its lease, and records `guard` with the value's version. The
// value stays for lease-get if `keep_stale`. False if the guard found no memory: then nothing has
// changed, unless this is the last try, on which the value goes regardless.
bool entry_invalidate(struct entry *entry, struct guard guard, bool keep_stale);
