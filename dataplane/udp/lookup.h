// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Fetches what a batch of lookups will read, so that their cache misses overlap.

#pragma once

#include "store/index.h"

// As many lookups as are worth having in flight at once.
#define LOOKUP_BATCH 32

// A prefetch that misses the TLB holds up the instructions behind it. In loops this tight, the page
// walks overlap too. The last loop is for the keys that their first bucket had no room for.
static inline void lookups_prefetch(const struct store *store, const uint64_t *hashes,
				    size_t count) {
	const struct bucket *buckets[LOOKUP_BATCH];
	for (size_t i = 0; i < count; i++)
		buckets[i] = index_bucket_of(store, hashes[i]);
	for (size_t i = 0; i < count; i++)
		prefetch(buckets[i]);
	for (size_t i = 0; i < count; i++)
		index_prefetch_item(store, buckets[i], hashes[i]);
	for (size_t i = 0; i < count; i++) {
		const struct bucket *overflow = bucket_overflow(store, buckets[i]);
		if (overflow != NULL && bucket_match(buckets[i], hash_tag(hashes[i])) == 0)
			index_prefetch_item(store, overflow, hashes[i]);
	}
}
