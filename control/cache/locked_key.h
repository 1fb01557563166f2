// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The steps that every operation on a key is made of: locking the key, finding its items, and
// replacing or removing them. A key has up to two items, a value and a guard (guard.h).

#pragma once

#include "cache/result.h"
#include "cache/state.h"

// A key whose stripe is held. Its dead items were removed as it was locked.
struct locked_key {
	struct cache_worker *worker;
	struct span key;
	uint64_t hash;
	unsigned pool;
	struct index_match value; // live, or deleted and kept for lease-get
	struct item *live; // the value, unless it is deleted
	struct index_match guard;
	bool last_try; // no more memory can be found, so the operation will not run again
	struct optional checked_bytes; // the length of the value that the pool's rules have seen
};

// An operation decides and acts with the stripe held. If memory is short, it returns
// CACHE_NO_MEMORY having changed nothing. key_run() then releases the stripe, frees memory, and
// runs it again from the start, so it need not check that the key is unchanged. Only on its last
// try may it act on the failure.
typedef struct cache_result key_operation(struct locked_key *locked, const void *request);

// The worker is online and holds no lock. It may go offline meanwhile.
struct cache_result key_run(struct cache_worker *worker, struct span key, key_operation *operation,
			    const void *request);

// What a new item is to hold.
struct item_spec {
	uint8_t shape; // SHAPE_PLACEHOLDER or SHAPE_GUARD; the other bits follow from the fields
	uint8_t state; // STATE_STALE, STATE_WON
	enum item_place place; // a guard's queue; a value's follows from the key's history
	bool may_use_reserve;
	uint32_t deadline_s;
	uint64_t flags;
	uint64_t serial; // 0 for a new one
	struct optional version;
	struct optional chosen_cas;
	// The value is these three, one after another.
	struct span before;
	const struct item *copied;
	struct span after;
};

// Describes a copy of the item, except that it gets a new CAS.
struct item_spec item_spec_like(const struct item *item);
size_t item_spec_value_bytes(const struct item_spec *spec);

// Makes a new item the key's value or guard. False, with nothing changed, if memory is short.
bool key_put(struct locked_key *locked, const struct item_spec *spec);

// Gives out the next serial.
uint64_t key_take_serial(const struct locked_key *locked);

// These do nothing if there is no such item.
void key_remove_value(struct locked_key *locked);
void key_remove_guard(struct locked_key *locked);

// These need a live value.
void key_hide_value(struct locked_key *locked, uint32_t deadline_s);
void key_set_deadline(struct locked_key *locked, uint32_t deadline_s);
