// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/index_write.h"

#include "store/crash_point.h"
#include "store/slab.h"

static void slot_clear(union slot *slot) {
	atomic_store_explicit(&slot->word, 0, memory_order_release);
}

static bool bucket_is_empty(const struct bucket *bucket) {
	return bucket_match(bucket, 0) == (1U << BUCKET_SLOTS) - 1;
}

static struct bucket *add_overflow(struct heap *heap, struct bucket *last) {
	slab_lock(&heap->overflow);
	struct bucket *added = slab_take(&heap->overflow, REACH_RESERVE);
	slab_unlock(&heap->overflow);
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

// A reader inside an unlinked bucket still finds the rest of the chain through it.
static void prune_chain(struct heap *heap, struct bucket *bucket) {
	for (struct bucket *next; (next = bucket_overflow(heap->store, bucket)) != NULL;) {
		if (!bucket_is_empty(next)) {
			bucket = next;
			continue;
		}
		atomic_store_explicit(&bucket->overflow_line, next->overflow_line,
				      memory_order_release);
		CRASH_POINT(overflow_unlinked);
		slab_lock(&heap->overflow);
		slab_retire(&heap->overflow, next);
		slab_unlock(&heap->overflow);
	}
}

union slot *index_vacant_slot(struct heap *heap, uint64_t hash) {
	return chain_vacant_slot(heap, index_bucket_of(heap->store, hash));
}

void index_remove(struct heap *heap, uint64_t hash, union slot *slot) {
	slot_clear(slot);
	CRASH_POINT(slot_cleared);
	struct bucket *first = index_bucket_of(heap->store, hash);
	if (store_line_of(heap->store, slot) != store_line_of(heap->store, first))
		prune_chain(heap, first);
}

static bool provide_segment(struct heap *heap, uint32_t position) {
	uint64_t segment =
		(uint64_t)position * sizeof(struct bucket) >> heap->store->geometry.page_shift;
	if (segment < heap->segment_count)
		return true;
	uint32_t page =
		heap_take_page(heap, (struct page_entry){PAGE_INDEX_SEGMENT, 0}, REACH_RESERVE);
	if (page != 0)
		heap->store->directory[heap->segment_count++] = page;
	return page != 0;
}

// Whether a slot's entry belongs in the new bucket at `position`.
static bool slot_moves(const struct store *store, const union slot *slot, uint32_t position) {
	const struct item *item = word_item(store, slot_load(slot));
	return item != NULL &&
	       index_position(store_hash(store, item_key(item)), position + 1) == position;
}

static bool copy_movers(struct heap *heap, struct bucket *source, uint32_t position) {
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

static void clear_movers(struct heap *heap, struct bucket *first, uint32_t position) {
	for (struct bucket *bucket = first; bucket != NULL;
	     bucket = bucket_overflow(heap->store, bucket))
		for (unsigned i = 0; i < BUCKET_SLOTS; i++)
			if (slot_moves(heap->store, &bucket->slots[i], position)) {
				slot_clear(&bucket->slots[i]);
				CRASH_POINT(split_half_cleared);
			}
	prune_chain(heap, first);
}

// All three steps happen under the stripe, so no write ever meets an entry that has two slots.
bool index_split(struct heap *heap) {
	const struct store *store = heap->store;
	uint32_t position = index_bucket_count(store);
	if (position == index_bucket_limit(store) || !provide_segment(heap, position))
		return false;
	struct bucket *source =
		index_bucket(store, position & UINT32_MAX >> (__builtin_clz(position) + 1));
	struct bucket *target = index_bucket(store, position);
	fair_lock(heap_stripe(heap, position));
	memset(target, 0, sizeof(*target));
	bool copied = copy_movers(heap, source, position);
	CRASH_POINT(split_copied);
	if (copied) {
		atomic_store_explicit(&store->header->bucket_count, position + 1,
				      memory_order_release);
		CRASH_POINT(split_published);
	}
	clear_movers(heap, copied ? source : target, position);
	fair_unlock(heap_stripe(heap, position));
	return copied;
}
