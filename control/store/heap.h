// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The allocator of the store's memory. The heap hands out pages. A slab takes pages from it and
// cuts them into chunks of one size, and gives a page back as soon as all its chunks are free.
// There is one slab for each size class of each pool, and one for the index's overflow buckets.
//
// A chunk goes from free, to in use, to retired, and back to free. It is retired from when it
// leaves the index until no reader can still hold it; see reclaim.h.
//
// These structures are private to the control plane, and every start rebuilds them from the index
// (invariant 4). lock.h gives the order of the locks. A field that names no writer changes only
// while all other threads are paused.

#pragma once

#include "common/store/index.h"
#include "store/lock.h"

// A stripe is the lock of every bucket whose number has the same low bits. With as many stripes as
// the index first has buckets, the two buckets of a split always share one.
#define STRIPE_COUNT INDEX_FIRST_BUCKETS

// A number that is read without a lock, where an estimate will do. Most are written under one.
// Where the writers share no lock, an update may be lost.
typedef _Atomic uint64_t gauge_t;

static inline uint64_t gauge_get(const gauge_t *gauge) {
	return atomic_load_explicit(gauge, memory_order_relaxed);
}

static inline void gauge_set(gauge_t *gauge, uint64_t value) {
	atomic_store_explicit(gauge, value, memory_order_relaxed);
}

static inline void gauge_add(gauge_t *gauge, int64_t change) {
	gauge_set(gauge, gauge_get(gauge) + (uint64_t)change);
}

// Chunks of one slab, linked through their second word. A chunk's id is its page and its position
// there. Page 0 holds the store's header, so an id or a page of 0 means none.
struct chunk_stack {
	uint32_t top;
	uint32_t count;
};

// Writer: the holder of `lock`.
struct slab {
	alignas(CACHE_LINE_BYTES) struct lock lock;
	struct heap *heap;
	struct page_entry label; // what the page table says of its pages: their class and pool
	uint32_t chunk_bytes;
	uint32_t chunks_per_page;
	uint32_t first_partial_page; // a partial page has a free chunk and is not draining
	struct chunk_stack retired; // since the latest grace period began
	struct chunk_stack waiting; // retired before that; the writer holds reclaim_lock as well
	gauge_t page_count;
	gauge_t free_chunks; // on partial pages
	gauge_t retired_chunks; // on both stacks
};

// Writer: the holder of its slab's lock, or of page_lock while it is free.
struct page {
	_Atomic(struct slab *) slab;
	struct list_links links; // among its slab's partial pages, or the free pages
	struct chunk_stack free;
	uint32_t first_unused; // chunks from here on have never been handed out
	uint32_t used; // chunks that are not free
	bool draining; // it hands out no chunk, so that it can empty
	bool evacuating; // a resize is emptying it; see evacuation.h
	// Since the start, nobody has yet looked at which of its chunks are in use.
	atomic_bool unswept;
};

struct pool_pages {
	gauge_t count; // writer: the holder of page_lock
	uint64_t share; // see heap_share_pages()
	bool capped; // the pool may not go past its share
};

struct heap {
	const struct store *store;
	// The store's geometry, or the one that a resize is to give it.
	struct store_geometry target;
	uint32_t usable_pages; // those that both the store and the target have
	struct page *pages;
	struct slab *slabs; // see heap_slab()
	unsigned pool_count;
	unsigned class_count; // the last class holds the items that are chains of chunks
	uint8_t *class_of_size; // indexed by the size divided by four
	uint32_t reserve_pages; // kept free, for the index and for deletes in a full store
	struct slab overflow;

	alignas(CACHE_LINE_BYTES) struct lock page_lock;
	// Writer of this group: the holder of page_lock.
	uint32_t first_free_page;
	uint32_t first_retired_page;
	gauge_t free_pages;
	gauge_t index_pages; // with the retired pages
	gauge_t leaving_pages; // evacuation.h explains these three
	gauge_t withheld_pages;
	bool is_closing;
	struct pool_pages pools[POOL_LIMIT];

	struct lock split_lock;
	// The pages that hold the head bucket of each chain. Writer: the holder of split_lock.
	uint32_t segment_count;

	// No bucket is split, since a reader may still be in one that a merge or an old layout has
	// left behind. Writer: the thread that ticks.
	atomic_bool index_is_fixed;

	struct lock reclaim_lock;
	uint32_t first_waiting_page; // retired before the open grace period; writer: as below
	// The data plane is late in ending a grace period. Writer: the holder of reclaim_lock.
	atomic_bool stalled;

	struct {
		alignas(CACHE_LINE_BYTES) struct lock lock;
	} stripes[STRIPE_COUNT];
};

// How far an allocation may go. Each source includes those before it.
enum alloc_source {
	FROM_SLAB, // the slab's own free chunks
	FROM_FREE_PAGES,
	FROM_RESERVE,
};

// The heap starts with no pages; heap_adopt_pages() gives it them. The store has passed
// verify_start().
int heap_init(struct heap *heap, const struct store *store, unsigned pool_count);
void heap_destroy(struct heap *heap);
// The slabs of so many pools, without pages, for the caller to free. NULL if memory is short.
struct slab *heap_make_slabs(struct heap *heap, unsigned pool_count);
uint32_t heap_reserve_for(uint32_t page_count);

static inline unsigned heap_slab_count(const struct heap *heap) {
	return heap->pool_count * heap->class_count;
}

// The class of an item of this size. One that is too large for a chunk is chained, in the last.
static inline unsigned heap_class_for(const struct heap *heap, size_t item_bytes) {
	return item_bytes > heap->store->geometry.chunk_limit_bytes
		       ? heap->class_count
		       : heap->class_of_size[howmany(item_bytes, 4)];
}

static inline struct slab *heap_slab(const struct heap *heap, unsigned pool,
				     unsigned class_number) {
	return &heap->slabs[pool * heap->class_count + class_number - 1];
}

// The slab of a chunk that is not free.
static inline struct slab *heap_slab_of(const struct heap *heap, const void *chunk) {
	return atomic_load_explicit(&heap->pages[store_page_of(heap->store, chunk)].slab,
				    memory_order_relaxed);
}

static inline struct lock *heap_stripe(struct heap *heap, uint64_t hash) {
	return &heap->stripes[hash % STRIPE_COUNT].lock;
}

// The pages that a pool can count on. The wildcard has what the index and the other pools leave.
uint64_t heap_share_pages(const struct heap *heap, unsigned pool);

static inline bool heap_pool_may_grow(const struct heap *heap, unsigned pool) {
	return !heap->pools[pool].capped ||
	       gauge_get(&heap->pools[pool].count) < heap_share_pages(heap, pool);
}

// The free pages beyond the reserve, which are negative while that is short.
static inline int64_t heap_spare_pages(const struct heap *heap) {
	return (int64_t)(gauge_get(&heap->free_pages) - gauge_get(&heap->withheld_pages) -
			 heap->reserve_pages);
}

static inline bool heap_has_spare_page(const struct heap *heap) {
	return heap_spare_pages(heap) > 0;
}

static inline bool heap_reserve_is_short(const struct heap *heap) {
	return heap_spare_pages(heap) < 0;
}

// Whether the store has the page, and the target does not.
static inline bool heap_page_is_leaving(const struct heap *heap, uint32_t page) {
	return geometry_has_page(&heap->store->geometry, page) &&
	       !geometry_has_page(&heap->target, page);
}

// Returns a free page, with `label` now in the page table, or 0.
uint32_t heap_alloc_page(struct heap *heap, struct page_entry label, enum alloc_source source);
// No reader may be able to reach the page.
void heap_free_page(struct heap *heap, uint32_t page);
// Counts a page that already has a label.
void heap_count_page(struct heap *heap, uint32_t page);
// Frees a counted page that no slab owns, after the next grace period.
void heap_retire_page(struct heap *heap, uint32_t page);
// Lists the pages that have no label as the free ones. Other threads are paused.
void heap_list_free_pages(struct heap *heap);

static inline bool slab_is_chained(const struct slab *slab) {
	return slab->label.use == slab->heap->class_count;
}

// Chunks that are free, or will be after a grace period.
static inline uint64_t slab_spare_chunks(const struct slab *slab) {
	return gauge_get(&slab->free_chunks) + gauge_get(&slab->retired_chunks);
}

// The bits of a chunk's id that give its position in its page.
static inline uint32_t slab_position_bits(const struct slab *slab) {
	return slab->heap->store->geometry.page_shift - (uint32_t)__builtin_ctz(CACHE_LINE_BYTES);
}

// Any chunk can be handled as an item here: buckets and links begin with the same two words.
static inline struct item *slab_page_chunk(const struct slab *slab, uint32_t page,
					   uint32_t position) {
	const struct store *store = slab->heap->store;
	return (struct item *)(store->base + ((uint64_t)page << store->geometry.page_shift) +
			       (uint64_t)position * slab->chunk_bytes);
}

static inline struct item *slab_chunk(const struct slab *slab, uint32_t id) {
	uint32_t bits = slab_position_bits(slab);
	return slab_page_chunk(slab, id >> bits, id & ((1U << bits) - 1));
}

static inline uint32_t slab_chunk_id(const struct slab *slab, const void *chunk) {
	const struct store *store = slab->heap->store;
	uint32_t within_page =
		(uint32_t)(store_offset_of(store, chunk) & (store_page_bytes(store) - 1));
	return store_page_of(store, chunk) << slab_position_bits(slab) |
	       within_page / slab->chunk_bytes;
}

static inline void chunk_stack_push(const struct slab *slab, struct chunk_stack *stack,
				    void *chunk) {
	((struct item *)chunk)->queue.next = stack->top;
	stack->top = slab_chunk_id(slab, chunk);
	stack->count++;
}

static inline void *chunk_stack_pop(const struct slab *slab, struct chunk_stack *stack) {
	ASSERT(stack->count > 0);
	struct item *chunk = slab_chunk(slab, stack->top);
	stack->top = chunk->queue.next;
	stack->count--;
	return chunk;
}

static inline enum item_place chunk_place(const struct item *chunk) {
	return item_state(chunk) & STATE_PLACE;
}

// Changes the bits of `mask` in a chunk's state. It has one writer at a time, so this needs no
// locked instruction.
static inline void chunk_change_state(struct item *chunk, uint8_t mask, uint8_t bits) {
	atomic_store_explicit(&chunk->state, (item_state(chunk) & ~mask) | bits,
			      memory_order_relaxed);
}

// The caller of each function below holds the slab's lock.

// NULL if the source has no chunk.
void *slab_alloc(struct slab *slab, enum alloc_source source);
// For a chunk that no reader can hold: never published, or past its grace period.
void slab_free(struct slab *slab, void *chunk);
// For a chunk that has just left the index. The bytes that readers use stay as they are.
void slab_retire(struct slab *slab, void *chunk);

// Picks a nearly empty page and stops handing out its chunks. Returns 0 unless the slab's other
// pages have enough free chunks for what is on it.
uint32_t slab_start_draining(struct slab *slab);
void slab_drain_page(struct slab *slab, uint32_t page);
bool slab_is_draining(const struct slab *slab, uint32_t page);
// Puts the page back in use, unless it has emptied and left the slab.
void slab_stop_draining(struct slab *slab, uint32_t page);

// Takes over a page at the start. It is unswept, and every chunk on it counts as in use.
void slab_adopt_page(struct slab *slab, uint32_t page);
// These two take over a page, and the retired chunks, of a slab of the same class that is given up.
void slab_inherit_page(struct slab *slab, uint32_t page);
void slab_inherit_retired(struct slab *slab, struct slab *old);
