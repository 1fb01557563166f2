// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What reads and writes record for the estimates of docs/sizing.md. For a key that is not sampled,
// a hit costs one test of the hash that its lookup already has.

#pragma once

#include "common/store/reader.h"

// `item` is NULL for a miss or a delete. The access is dropped if the lane's log is full.
void access_append(struct reader *reader, uint64_t hash, enum access_kind kind,
		   const struct item *item);

static inline void access_note(struct reader *reader, uint64_t hash, enum access_kind kind,
			       const struct item *item) {
	uint64_t mask =
		atomic_load_explicit(&reader->lane->accesses.sample_mask, memory_order_relaxed);
	if (UNLIKELY((hash & mask) == 0))
		access_append(reader, hash, kind, item);
}

static inline void access_note_hit(struct reader *reader, uint64_t hash, const struct item *item) {
	access_note(reader, hash, ACCESS_KIND_HIT, item);
}

// `found` is the key's dead or deleted value, if it has one.
void access_note_miss(struct reader *reader, uint64_t hash, const struct item *found);

// The callers of the rest hold the key's stripe.

// These two do nothing for a guard. The first is not for an item that only moves.
void access_note_store(struct reader *reader, uint64_t hash, const struct item *item);
void access_note_dead(struct reader *reader, uint64_t hash, const struct item *item);

// `live` is the value that the delete removes, or NULL.
void access_note_delete(struct reader *reader, uint64_t hash, const struct item *live);
