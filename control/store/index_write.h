// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Changing the index while lcores read it. Each change is one release store, or a series of them
// after each of which the index is valid, so neither a reader nor a restart meets half a change.
// The caller holds the stripe of the hash, where there is one.

#pragma once

#include "store/heap.h"

// The index grows when its buckets hold more than this on average. They have seven slots, but one
// that is still to be split holds up to twice the average.
#define ITEMS_PER_BUCKET 4

// An empty slot in the hash's chain, which it lengthens if need be. NULL if memory is short.
union slot *index_vacant_slot(struct heap *heap, uint64_t hash);

// Fills a slot, or replaces what it holds. The release pairs with slot_load(), so that a reader
// which finds the item finds all of it (invariant 1).
static inline void index_publish(struct heap *heap, uint64_t hash, union slot *slot,
				 const struct item *item, uint8_t mark) {
	ASSERT(lock_is_held(heap_stripe(heap, hash)));
	uint64_t word = hash_tag(hash) * (1ULL << SLOT_TAG_SHIFT) |
			store_offset_of(heap->store, item) >> 2 << SLOT_OFFSET_SHIFT | mark;
	atomic_store_explicit(&slot->word, word, memory_order_release);
}

void index_remove(struct heap *heap, uint64_t hash, union slot *slot);

// Adds one bucket. The caller holds split_lock and no stripe. False if memory is short.
bool index_split(struct heap *heap);
// Takes one bucket away, in the same way. The index must be fixed; see struct heap.
bool index_merge(struct heap *heap);

// Has the emptiest pages of overflow buckets drain, as many as the others have room for. False,
// with nothing done, unless that would free a good part of them.
bool index_drain_overflow(struct heap *heap);
void index_stop_draining_overflow(struct heap *heap);

// Moves the overflow buckets of one chain off the pages that are draining, as far as memory allows.
// The caller holds no stripe, and is the only thread that has overflow pages drain.
void index_move_overflow(struct heap *heap, uint32_t position);
// Moves a segment to a free page. Other threads are paused. False if no page is free.
bool index_move_segment(struct heap *heap, uint32_t segment);
