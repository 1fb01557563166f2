// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The index is a linear hash table; common/store/index.h has the readers' half. A stripe guards a
// bucket with its chain of overflow buckets, and split_lock guards the table's growth.

#include "store/index_write.h"

#include "store/crash_point.h"

static void slot_clear(union slot *slot) {
	atomic_store_explicit(&slot->word, 0, memory_order_release);
}

static bool bucket_is_empty(const struct bucket *bucket) {
	return bucket_match(bucket, 0) == (1U << BUCKET_SLOTS) - 1;
}

// The release pairs with bucket_overflow(), so that a reader finds the new bucket cleared.
static struct bucket *add_overflow(struct heap *heap, struct bucket *last) {
	lock_take(&heap->overflow.lock);
	struct bucket *added = slab_alloc(&heap->overflow, FROM_RESERVE);
	lock_release(&heap->overflow.lock);
	if (added == NULL)
		return NULL;
	memset(added, 0, sizeof(*added));
	atomic_store_explicit(&last->overflow_line, store_line_of(heap->store, added),
			      memory_order_release);
	CRASH_POINT(overflow_added);
	return added;
}

static union slot *chain_vacant_slot(struct heap *heap, struct bucket *bucket) {
	for (unsigned depth = 1; bucket != NULL; depth++) {
		unsigned vacant = bucket_match(bucket, 0);
		if (vacant != 0)
			return &bucket->slots[__builtin_ctz(vacant)];
		struct bucket *next = bucket_overflow(heap->store, bucket);
		bucket = next != NULL || depth == INDEX_CHAIN_LIMIT ? next
								    : add_overflow(heap, bucket);
	}
	return NULL;
}

// Unlinks the chain's empty overflow buckets. Each keeps its own link, so a reader that is inside
// one still finds the rest of the chain.
static void prune_chain(struct heap *heap, struct bucket *bucket) {
	for (struct bucket *next; (next = bucket_overflow(heap->store, bucket)) != NULL;) {
		if (!bucket_is_empty(next)) {
			bucket = next;
			continue;
		}
		atomic_store_explicit(&bucket->overflow_line, next->overflow_line,
				      memory_order_release);
		CRASH_POINT(overflow_unlinked);
		lock_take(&heap->overflow.lock);
		slab_retire(&heap->overflow, next);
		lock_release(&heap->overflow.lock);
	}
}

union slot *index_vacant_slot(struct heap *heap, uint64_t hash) {
	ASSERT(lock_is_held(heap_stripe(heap, hash)));
	return chain_vacant_slot(heap, index_bucket_of(heap->store, hash));
}

void index_remove(struct heap *heap, uint64_t hash, union slot *slot) {
	ASSERT(lock_is_held(heap_stripe(heap, hash)));
	slot_clear(slot);
	CRASH_POINT(slot_cleared);
	struct bucket *first = index_bucket_of(heap->store, hash);
	if (store_line_of(heap->store, slot) != store_line_of(heap->store, first))
		prune_chain(heap, first);
}

// Makes sure that the index has a page for the bucket at `position`.
static bool provide_segment(struct heap *heap, uint32_t position) {
	uint64_t segment =
		(uint64_t)position * sizeof(struct bucket) >> heap->store->geometry.page_shift;
	if (segment < heap->segment_count)
		return true;
	uint32_t page =
		heap_alloc_page(heap, (struct page_entry){PAGE_INDEX_SEGMENT, 0}, FROM_RESERVE);
	if (page != 0)
		heap->store->directory[heap->segment_count++] = page;
	return page != 0;
}

// Whether a slot's item belongs in the new bucket at `position`.
static bool slot_moves(const struct store *store, const union slot *slot, uint32_t position) {
	const struct item *item = word_item(store, slot_load(slot));
	return item != NULL &&
	       index_position(store_hash(store, item_key(item)), position + 1) == position;
}

static bool copy_moving_slots(struct heap *heap, struct bucket *source, uint32_t position) {
	const struct store *store = heap->store;
	for (; source != NULL; source = bucket_overflow(store, source)) {
		for (unsigned i = 0; i < BUCKET_SLOTS; i++)
			prefetch(word_item(store, slot_load(&source->slots[i])));
		for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
			if (!slot_moves(store, &source->slots[i], position))
				continue;
			union slot *copy = chain_vacant_slot(heap, index_bucket(store, position));
			if (copy == NULL)
				return false;
			atomic_store_explicit(&copy->word, slot_load(&source->slots[i]),
					      memory_order_relaxed);
		}
	}
	return true;
}

static void clear_moving_slots(struct heap *heap, struct bucket *first, uint32_t position) {
	for (struct bucket *bucket = first; bucket != NULL;
	     bucket = bucket_overflow(heap->store, bucket))
		for (unsigned i = 0; i < BUCKET_SLOTS; i++)
			if (slot_moves(heap->store, &bucket->slots[i], position)) {
				slot_clear(&bucket->slots[i]);
				CRASH_POINT(split_half_cleared);
			}
	prune_chain(heap, first);
}

// A split copies the slots that move, raises the bucket count, and clears the old slots, so a
// reader finds each key in one bucket or the other. All three steps happen under the stripe, so no
// write meets a key that has two slots, and a delete cannot leave one behind (invariant 2).
bool index_split(struct heap *heap) {
	ASSERT(lock_is_held(&heap->split_lock));
	const struct store *store = heap->store;
	uint32_t position = index_bucket_count(store);
	if (position == index_bucket_limit(store) || !provide_segment(heap, position))
		return false;
	struct bucket *source =
		index_bucket(store, position & UINT32_MAX >> (__builtin_clz(position) + 1));
	struct bucket *target = index_bucket(store, position);
	lock_take(heap_stripe(heap, position));
	memset(target, 0, sizeof(*target));
	bool copied = copy_moving_slots(heap, source, position);
	CRASH_POINT(split_copied);
	if (copied) {
		atomic_store_explicit(&store->header->bucket_count, position + 1,
				      memory_order_release);
		CRASH_POINT(split_published);
	}
	clear_moving_slots(heap, copied ? source : target, position);
	lock_release(heap_stripe(heap, position));
	return copied;
}
