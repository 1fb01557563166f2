// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Each stage is a loop of its own. Where speculative store bypass is off, as on most cloud hosts, a
// load waits for the address of every earlier store, so the stages that chase pointers store only
// into arrays, and the marks and counts come last.

#include "udp/lookup.h"

struct stages {
	uint64_t hashes[LOOKUP_BATCH];
	struct bucket *buckets[LOOKUP_BATCH];
	struct index_match matches[LOOKUP_BATCH];
};

static inline void fetch_buckets(const struct store *store, const struct span *keys, size_t count,
				 struct stages *stages) {
	uint32_t bucket_count = index_bucket_count(store);
	for (size_t i = 0; i < count; i++) {
		uint64_t hash = store_hash(store, keys[i]);
		struct bucket *bucket = index_bucket(store, index_position(hash, bucket_count));
		prefetch(bucket);
		stages->hashes[i] = hash;
		stages->buckets[i] = bucket;
	}
}

// False if the bucket has no likely entry.
static inline bool fetch_item(const struct store *store, struct stages *stages, size_t i) {
	struct index_match guess = index_guess(store, stages->buckets[i], stages->hashes[i]);
	stages->matches[i] = guess;
	if (guess.item == NULL)
		return false;
	prefetch(guess.item);
	prefetch((const char *)guess.item + CACHE_LINE_BYTES);
	return true;
}

// A few keys are in their bucket's first overflow. Any further on wait for their own misses.
static inline void fetch_items(const struct store *store, size_t count, struct stages *stages) {
	uint32_t in_overflow = 0;
	for (size_t i = 0; i < count; i++)
		if (UNLIKELY(!fetch_item(store, stages, i))) {
			stages->buckets[i] = bucket_overflow(store, stages->buckets[i]);
			prefetch(stages->buckets[i]);
			in_overflow |= (uint32_t)(stages->buckets[i] != NULL) << i;
		}
	for (; in_overflow != 0; in_overflow &= in_overflow - 1)
		fetch_item(store, stages, (size_t)__builtin_ctz(in_overflow));
}

static __attribute__((noinline)) struct index_match search_in_full(const struct store *store,
								   struct span key, uint64_t hash) {
	return index_find(store, key, hash, KIND_VALUE);
}

// A right guess is as good as a search, since it was loaded after the request came (invariant 2).
static inline void confirm(const struct reader *reader, const struct span *keys, size_t count,
			   struct stages *stages, const struct item **items) {
	uint64_t first_serial = reader_first_live_serial(reader);
	uint32_t now_s = reader->now_s;
	for (size_t i = 0; i < count; i++) {
		if (UNLIKELY(!item_answers_to(stages->matches[i].item, keys[i], KIND_VALUE)))
			stages->matches[i] =
				search_in_full(reader->store, keys[i], stages->hashes[i]);
		const struct item *item = stages->matches[i].item;
		items[i] = LIKELY(item != NULL && item_is_live(item, now_s, first_serial)) ? item
											   : NULL;
	}
}

__attribute__((flatten)) void lookups_get(struct reader *reader, const struct span *keys,
					  size_t count, const struct item **items) {
	// A copy that nothing else can write, so that its fields may stay in registers.
	const struct store store = *reader->store;
	struct stages stages;
	fetch_buckets(&store, keys, count, &stages);
	fetch_items(&store, count, &stages);
	confirm(reader, keys, count, &stages, items);
	for (size_t i = 0; i < count; i++) {
		if (LIKELY(items[i] != NULL)) {
			reader_mark(stages.matches[i].slot);
			reader_count_hit(reader, items[i]);
		} else {
			reader_count_miss(reader, keys[i], stages.matches[i].item);
		}
	}
}
