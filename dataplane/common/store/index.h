// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reading the index: a linear hash table that grows one bucket at a time. A caller is an online
// RCU reader or holds the key's lock.
//
// A lookup finds every key that is present throughout it. An entry changes place only in a split,
// which copies it, then raises the bucket count, then clears the old slot. So a lookup that missed
// reads the count again, and looks once more if the key's bucket has changed.

#pragma once

#include "common/store/bucket.h"

#define INDEX_FIRST_BUCKETS 1024
// Ends the walk of a chain that damage has made circular.
#define INDEX_CHAIN_LIMIT 4096

enum item_kind {
	KIND_VALUE = 0,
	KIND_GUARD = SHAPE_GUARD,
};

// Both are NULL if the key was not found.
struct index_match {
	struct item *item;
	union slot *slot;
};

static inline uint32_t index_bucket_limit(const struct store *store) {
	return (uint32_t)(store->geometry.size_bytes / sizeof(struct bucket) / 2);
}

// Pairs with the release in index_split().
static inline uint32_t index_bucket_count(const struct store *store) {
	uint32_t count = atomic_load_explicit(&store->header->bucket_count, memory_order_acquire);
	return MIN(MAX(count, INDEX_FIRST_BUCKETS), index_bucket_limit(store));
}

static inline uint32_t index_position(uint64_t hash, uint32_t bucket_count) {
	uint32_t mask = UINT32_MAX >> __builtin_clz(bucket_count);
	uint32_t position = (uint32_t)hash & mask;
	return position < bucket_count ? position : position & mask >> 1;
}

static inline struct bucket *index_bucket(const struct store *store, uint32_t position) {
	uint64_t offset = (uint64_t)position * sizeof(struct bucket);
	uint32_t shift = store->geometry.page_shift;
	uint64_t page = MIN(store->directory[offset >> shift], store->geometry.page_count - 1);
	return (struct bucket *)(store->base + (page << shift) + (offset & ((1U << shift) - 1)));
}

static inline struct bucket *index_bucket_of(const struct store *store, uint64_t hash) {
	return index_bucket(store, index_position(hash, index_bucket_count(store)));
}

static inline bool item_answers_to(const struct item *item, struct span key, enum item_kind kind) {
	return item != NULL && (item->shape & SHAPE_GUARD) == kind &&
	       span_equal_short(item_key(item), key);
}

static inline struct index_match index_search(const struct store *store, struct bucket *bucket,
					      struct span key, uint16_t tag, enum item_kind kind) {
	for (unsigned depth = 0; bucket != NULL && depth < INDEX_CHAIN_LIMIT; depth++) {
		for (unsigned hints = bucket_match(bucket, tag); hints != 0; hints &= hints - 1) {
			union slot *slot = &bucket->slots[__builtin_ctz(hints)];
			struct item *item = word_item(store, slot_load(slot));
			if (item_answers_to(item, key, kind))
				return (struct index_match){item, slot};
		}
		bucket = bucket_overflow(store, bucket);
	}
	return (struct index_match){0};
}

// Finds the key's item of one kind, whether or not it is still alive.
static inline struct index_match index_find(const struct store *store, struct span key,
					    uint64_t hash, enum item_kind kind) {
	uint32_t position = index_position(hash, index_bucket_count(store));
	for (;;) {
		struct index_match match = index_search(store, index_bucket(store, position), key,
							hash_tag(hash), kind);
		if (LIKELY(match.item != NULL))
			return match;
		// Orders the reads of the slots before the second read of the count.
		atomic_thread_fence(memory_order_acquire);
		uint32_t searched = position;
		position = index_position(hash, index_bucket_count(store));
		if (LIKELY(position <= searched))
			return match;
	}
}

// The entry in this one bucket that is most likely the hash's. Its key is still to be compared.
static inline struct index_match index_guess(const struct store *store, struct bucket *bucket,
					     uint64_t hash) {
	unsigned hints = bucket_match(bucket, hash_tag(hash));
	if (hints == 0)
		return (struct index_match){0};
	union slot *slot = &bucket->slots[__builtin_ctz(hints)];
	return (struct index_match){word_item(store, slot_load(slot)), slot};
}
