// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The writer's private view of the store's memory: pages, the slabs that cut them into chunks, and
// the locks. None of it is in the file; every start rebuilds it (invariant 4).
//
// Locks are taken in this order: a key's stripe, an item slab, the overflow slab, the page lock.
// A holder of a slab's lock may only try a stripe. No holder of any of them waits for readers.

#pragma once

#include "common/store/index.h"
#include "store/fair_lock.h"

// Buckets that a split relates share a stripe.
#define STRIPE_COUNT INDEX_FIRST_BUCKETS

// Written under a lock, and read without it where an estimate will do.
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

// Chunks linked through their second word. A chunk is named by its page and its position there,
// and 0 names none.
struct chunk_stack {
	uint32_t top;
	uint32_t count;
};

// One size class of one pool. Writer: the holder of `lock`.
struct slab {
	alignas(CACHE_LINE_BYTES) struct fair_lock lock;
	struct heap *heap;
	struct page_entry label; // what the page table says of its pages
	uint32_t chunk_bytes;
	uint32_t chunks_per_page;
	uint32_t first_open_page; // of those with a free chunk
	struct chunk_stack retired; // unlinked, and perhaps still being read
	struct chunk_stack waiting; // retired before the grace period now open
	gauge_t page_count;
	gauge_t free_chunks; // on open pages
	gauge_t retired_chunks; // on both stacks
};

// Writer: the holder of its slab's lock, or of the page lock while it is free.
struct page {
	_Atomic(struct slab *) slab;
	struct list_links links; // among its slab's open pages, or the free pages
	struct chunk_stack free;
	uint32_t carved; // chunks from here on have never been handed out
	uint32_t used; // chunks that are not free
	bool draining; // it hands out no chunk, so that it can empty
};

struct pool_pages {
	gauge_t count; // writer: the holder of the page lock
	uint64_t share; // see heap_share_pages()
	bool capped; // it may not go past its share
};

struct stripe {
	alignas(CACHE_LINE_BYTES) struct fair_lock lock;
};

struct heap {
	const struct store *store;
	struct page *pages;
	struct slab *slabs; // see heap_slab()
	unsigned pool_count;
	unsigned class_count; // the last class is the chained one
	uint8_t *class_of_size; // by size over four
	uint32_t reserve_pages; // kept for the index and for deletes
	struct slab overflow;

	alignas(CACHE_LINE_BYTES) pthread_mutex_t page_lock;
	uint32_t first_free_page; // writer of these: the holder of page_lock
	gauge_t free_pages;
	gauge_t index_pages;
	struct pool_pages pools[POOL_LIMIT];

	pthread_mutex_t split_lock; // taken before a stripe
	uint32_t segment_count; // writer: the holder of split_lock

	struct fair_lock reclaim_lock; // taken first, and only by a thread that is offline
	atomic_bool
		stalled; // a grace period is open and overdue; writer: the holder of reclaim_lock

	struct stripe stripes[STRIPE_COUNT];
};

// The heap starts with no pages; heap_rebuild() gives it them. The store has passed
// verify_header().
int heap_init(struct heap *heap, const struct store *store, unsigned pool_count);
void heap_destroy(struct heap *heap);

static inline unsigned heap_slab_count(const struct heap *heap) {
	return heap->pool_count * heap->class_count;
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

static inline struct fair_lock *heap_stripe(struct heap *heap, uint64_t hash) {
	return &heap->stripes[hash % STRIPE_COUNT].lock;
}

// The pages that a pool can count on. The wildcard has what the index and the others leave.
uint64_t heap_share_pages(const struct heap *heap, unsigned pool);

static inline bool heap_pool_may_grow(const struct heap *heap, unsigned pool) {
	return !heap->pools[pool].capped ||
	       gauge_get(&heap->pools[pool].count) < heap_share_pages(heap, pool);
}

// Whether a page is free beyond the reserve.
static inline bool heap_has_spare_page(const struct heap *heap) {
	return gauge_get(&heap->free_pages) > heap->reserve_pages;
}

// How far a request for memory may reach.
enum reach {
	REACH_SLAB, // the slab's own free chunks
	REACH_FREE_PAGES,
	REACH_RESERVE,
};

// Returns a free page, now labelled, or 0.
uint32_t heap_take_page(struct heap *heap, struct page_entry label, enum reach reach);
// No reader may be able to reach the page.
void heap_give_page(struct heap *heap, uint32_t page);
// Counts a page that is in use when the heap is rebuilt.
void heap_count_page(struct heap *heap, uint32_t page);

// Frees every retired chunk, after a grace period in both processes. The caller is offline and
// holds no lock that an online thread takes. False if the data plane is stalled: the first call
// then takes a second, and later ones fail at once until it moves.
bool heap_reclaim(struct heap *heap, struct counters *counters);
