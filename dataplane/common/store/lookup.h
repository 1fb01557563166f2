// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Looking up the keys that clients read, many at a time so that their cache misses overlap.

#pragma once

#include "common/store/access.h"

// As many keys of one request as the control plane looks up together.
#define LOOKUP_BATCH 32

struct lookup {
	struct span key;
	uint64_t hash;
	struct bucket *bucket; // the next one to search; only for lookups_find()
	struct index_match match; // the key's value, even if dead or deleted
	const struct item *item; // the live value, or NULL for a miss
};

// Fills in lookups that have their keys.
void lookups_find(const struct reader *reader, struct lookup *lookups, size_t count);

// Looks up the first words of `keys`, at most LOOKUP_BATCH. Returns how many.
size_t lookups_of_words(const struct reader *reader, struct span keys, struct lookup *lookups);

struct lookup lookup_of(const struct reader *reader, struct span key);

// A lookup itself writes nothing to the store. This marks a hit, and counts it or the miss.
static inline void lookup_record(struct reader *reader, const struct lookup *lookup) {
	if (LIKELY(lookup->item != NULL)) {
		reader_mark(lookup->match.slot);
		access_note_hit(reader, lookup->hash, lookup->item);
		reader_count_hit(reader, lookup->item);
	} else {
		reader_count_miss(reader, lookup->key, lookup->hash, lookup->match.item);
		access_note_miss(reader, lookup->hash, lookup->match.item);
	}
}

// Looks one key up and records that. NULL for a miss.
const struct item *lookup_get(struct reader *reader, struct span key);

// Whether lease-get has a hit.
static inline bool lookup_is_filled(const struct lookup *lookup) {
	return lookup->item != NULL && !item_awaits_fill(lookup->item);
}

// Whether the key's guard holds a lease that is still open.
bool lookup_has_open_lease(const struct reader *reader, const struct lookup *lookup);

// Records a lease-get's hit or wait. False, with nothing counted, if a lease is to be granted.
bool lookup_lease(struct reader *reader, const struct lookup *lookup, struct lease_answer *answer);
