// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The index is a linear hash table; common/store/index.h has the readers' half. A stripe guards a
// bucket with its chain of overflow buckets, and split_lock guards the table's size.

#include "store/index_write.h"

#include "store/crash_point.h"

// Emptying pages of overflow buckets takes a walk of the index, so it waits until this part can go.
#define FREED_OVERFLOW_DIVISOR 16

static void slot_clear(union slot *slot) {
	atomic_store_explicit(&slot->word, 0, memory_order_release);
}

static bool bucket_is_empty(const struct bucket *bucket) {
	return bucket_match(bucket, 0) == (1U << BUCKET_SLOTS) - 1;
}

static struct bucket *alloc_overflow(struct heap *heap) {
	lock_take(&heap->overflow.lock);
	struct bucket *bucket = slab_alloc(&heap->overflow, FROM_RESERVE);
	lock_release(&heap->overflow.lock);
	return bucket;
}

static void retire_overflow(struct heap *heap, struct bucket *bucket) {
	lock_take(&heap->overflow.lock);
	slab_retire(&heap->overflow, bucket);
	lock_release(&heap->overflow.lock);
}

// The release pairs with bucket_overflow(), so that a reader finds the new bucket cleared.
static struct bucket *add_overflow(struct heap *heap, struct bucket *last) {
	struct bucket *added = alloc_overflow(heap);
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
		retire_overflow(heap, next);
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
	struct bucket *source = index_bucket(store, index_parent(position));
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

// The release pairs with slot_load(), since readers are already searching the target.
static bool copy_all_slots(struct heap *heap, const struct bucket *source, struct bucket *target) {
	for (; source != NULL; source = bucket_overflow(heap->store, source))
		for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
			uint64_t word = slot_load(&source->slots[i]);
			if (word_tag(word) == 0)
				continue;
			union slot *copy = chain_vacant_slot(heap, target);
			if (copy == NULL)
				return false;
			atomic_store_explicit(&copy->word, word, memory_order_release);
		}
	return true;
}

// A merge copies the last bucket's slots back to its parent, and lowers the bucket count. The last
// bucket stays as it is for the readers that are in it. They began before any later write to its
// keys, so what they find there is not too old (invariant 2).
bool index_merge(struct heap *heap) {
	ASSERT(lock_is_held(&heap->split_lock) && heap->index_is_fixed);
	const struct store *store = heap->store;
	uint32_t position = index_bucket_count(store) - 1;
	ASSERT(position >= INDEX_FIRST_BUCKETS);
	struct bucket *last = index_bucket(store, position);
	struct bucket *parent = index_bucket(store, index_parent(position));
	lock_take(heap_stripe(heap, position));
	bool copied = copy_all_slots(heap, last, parent);
	CRASH_POINT(merge_copied);
	if (copied) {
		atomic_store_explicit(&store->header->bucket_count, position, memory_order_release);
		CRASH_POINT(merge_published);
		// Once a bucket is retired, another thread may reuse it.
		for (struct bucket *next = bucket_overflow(store, last); (last = next) != NULL;) {
			next = bucket_overflow(store, last);
			retire_overflow(heap, last);
		}
	} else {
		clear_moving_slots(heap, parent, position);
	}
	lock_release(heap_stripe(heap, position));
	while (heap->segment_count > index_segment_count(store))
		heap_retire_page(heap, store->directory[--heap->segment_count]);
	return copied;
}

bool index_drain_overflow(struct heap *heap) {
	struct slab *slab = &heap->overflow;
	uint64_t worthwhile_pages = gauge_get(&slab->page_count) / FREED_OVERFLOW_DIVISOR + 1;
	lock_take(&slab->lock);
	uint64_t pages = gauge_get(&slab->free_chunks) / slab->chunks_per_page;
	for (uint64_t i = 0; i < pages && pages >= worthwhile_pages; i++)
		slab_start_draining(slab);
	lock_release(&slab->lock);
	return pages >= worthwhile_pages;
}

void index_stop_draining_overflow(struct heap *heap) {
	lock_take(&heap->overflow.lock);
	for (uint32_t page = 0; page < heap->store->geometry.page_count; page++)
		slab_stop_draining(&heap->overflow, page);
	lock_release(&heap->overflow.lock);
}

// The release pairs with bucket_overflow().
static bool move_overflow(struct heap *heap, struct bucket *previous, struct bucket *bucket) {
	struct bucket *copy = alloc_overflow(heap);
	if (copy == NULL)
		return false;
	atomic_store_explicit(&copy->overflow_line, bucket->overflow_line, memory_order_relaxed);
	for (unsigned i = 0; i < BUCKET_SLOTS; i++)
		atomic_store_explicit(&copy->slots[i].word, slot_load(&bucket->slots[i]),
				      memory_order_relaxed);
	atomic_store_explicit(&previous->overflow_line, store_line_of(heap->store, copy),
			      memory_order_release);
	CRASH_POINT(overflow_moved);
	retire_overflow(heap, bucket);
	return true;
}

void index_move_overflow(struct heap *heap, uint32_t position) {
	const struct store *store = heap->store;
	lock_take(heap_stripe(heap, position));
	struct bucket *bucket = index_bucket(store, position);
	for (struct bucket *next; (next = bucket_overflow(store, bucket)) != NULL;)
		if (!heap->pages[store_page_of(store, next)].draining)
			bucket = next;
		else if (!move_overflow(heap, bucket, next))
			break;
	lock_release(heap_stripe(heap, position));
}

// The release pairs with index_bucket().
bool index_move_segment(struct heap *heap, uint32_t segment) {
	const struct store *store = heap->store;
	uint64_t old_page = store->directory[segment];
	uint64_t page =
		heap_alloc_page(heap, (struct page_entry){PAGE_INDEX_SEGMENT, 0}, FROM_RESERVE);
	if (page == 0)
		return false;
	uint64_t page_bytes = store_page_bytes(store);
	memcpy(store->base + page * page_bytes, store->base + old_page * page_bytes, page_bytes);
	CRASH_POINT(segment_copied);
	atomic_store_explicit(&store->directory[segment], (uint32_t)page, memory_order_release);
	CRASH_POINT(segment_moved);
	heap_retire_page(heap, (uint32_t)old_page);
	return true;
}
