// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Changing the index. The caller holds the stripe of the hash, except for index_split(). Each
// change is one release store, or an order of them in which every prefix is a valid index.

#pragma once

#include "store/heap.h"

// An empty slot in the hash's chain, lengthening it if need be. NULL if memory is short.
union slot *index_vacant_slot(struct heap *heap, uint64_t hash);

// Fills a slot, or replaces what it holds. Pairs with slot_load().
static inline void index_publish(const struct store *store, union slot *slot, uint16_t tag,
				 const struct item *item, uint8_t mark) {
	uint64_t word = tag * (1ULL << SLOT_TAG_SHIFT) |
			store_offset_of(store, item) >> 2 << SLOT_OFFSET_SHIFT | mark;
	atomic_store_explicit(&slot->word, word, memory_order_release);
}

void index_remove(struct heap *heap, uint64_t hash, union slot *slot);

// Adds one bucket. The caller holds split_lock and no stripe. False if memory is short.
bool index_split(struct heap *heap);
