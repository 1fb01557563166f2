// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/heap.h"

#include "store/crash_point.h"

#include <errno.h>
#include <stdlib.h>

#define FEWEST_RESERVE_PAGES 2
#define MOST_RESERVE_PAGES 16
#define PAGES_PER_RESERVE_PAGE 256

static void slab_init(struct slab *slab, struct heap *heap, struct page_entry label,
		      uint32_t chunk_bytes) {
	*slab = (struct slab){
		.heap = heap,
		.label = label,
		.chunk_bytes = chunk_bytes,
		.chunks_per_page = (uint32_t)(store_page_bytes(heap->store) / chunk_bytes),
		.lock = FAIR_LOCK_INITIALIZER,
	};
}

static void init_slabs(struct heap *heap) {
	const struct store *store = heap->store;
	const uint32_t *sizes = store->header->class_chunk_bytes;
	for (unsigned pool = 0; pool < heap->pool_count; pool++)
		for (unsigned number = 1; number <= heap->class_count; number++)
			slab_init(heap_slab(heap, pool, number), heap,
				  (struct page_entry){(uint8_t)number, (uint8_t)pool},
				  number < heap->class_count ? sizes[number]
							     : store->geometry.link_bytes);
	slab_init(&heap->overflow, heap, (struct page_entry){PAGE_OVERFLOW_BUCKETS, 0},
		  sizeof(struct bucket));
	uint8_t number = 1;
	for (uint32_t size = 0; size <= store->geometry.chunk_limit_bytes; size += 4) {
		number += size > sizes[number];
		heap->class_of_size[size / 4] = number;
	}
}

int heap_init(struct heap *heap, const struct store *store, unsigned pool_count) {
	const struct store_geometry *geometry = &store->geometry;
	*heap = (struct heap){.store = store, .pool_count = pool_count, .class_count = 1};
	while (store->header->class_chunk_bytes[heap->class_count] != 0)
		heap->class_count++;
	heap->reserve_pages =
		MIN(MAX(geometry->page_count / PAGES_PER_RESERVE_PAGE, FEWEST_RESERVE_PAGES),
		    MOST_RESERVE_PAGES);
	heap->pages = calloc(geometry->page_count, sizeof(*heap->pages));
	heap->slabs = aligned_alloc(CACHE_LINE_BYTES, heap_slab_count(heap) * sizeof(*heap->slabs));
	heap->class_of_size = malloc(geometry->chunk_limit_bytes / 4 + 1);
	if (heap->pages == NULL || heap->slabs == NULL || heap->class_of_size == NULL)
		return -ENOMEM;
	init_slabs(heap);
	heap->page_lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
	pthread_mutex_init(&heap->split_lock, NULL);
	heap->reclaim_lock = FAIR_LOCK_INITIALIZER;
	for (size_t i = 0; i < STRIPE_COUNT; i++)
		heap->stripes[i].lock = FAIR_LOCK_INITIALIZER;
	return 0;
}

void heap_destroy(struct heap *heap) {
	free(heap->pages);
	free(heap->slabs);
	free(heap->class_of_size);
}

uint64_t heap_share_pages(const struct heap *heap, unsigned pool) {
	if (pool != POOL_WILDCARD)
		return heap->pools[pool].share;
	const struct store_geometry *geometry = &heap->store->geometry;
	uint64_t taken = geometry->first_page + heap->reserve_pages + gauge_get(&heap->index_pages);
	for (unsigned named = 1; named < heap->pool_count; named++)
		taken += heap->pools[named].share;
	return geometry->page_count - MIN(taken, geometry->page_count);
}

static bool label_is_index(struct page_entry label) {
	return label.use >= CLASS_LIMIT;
}

static gauge_t *label_gauge(struct heap *heap, struct page_entry label) {
	return label_is_index(label) ? &heap->index_pages : &heap->pools[label.pool].count;
}

static bool may_take_page(const struct heap *heap, struct page_entry label, enum reach reach) {
	if (reach == REACH_RESERVE)
		return gauge_get(&heap->free_pages) > 0;
	return reach == REACH_FREE_PAGES && heap_has_spare_page(heap) &&
	       (label_is_index(label) || heap_pool_may_grow(heap, label.pool));
}

uint32_t heap_take_page(struct heap *heap, struct page_entry label, enum reach reach) {
	uint32_t page = 0;
	pthread_mutex_lock(&heap->page_lock);
	if (may_take_page(heap, label, reach)) {
		page = heap->first_free_page;
		heap->first_free_page = heap->pages[page].links.next;
		heap->store->page_table[page] = label;
		gauge_add(&heap->free_pages, -1);
		gauge_add(label_gauge(heap, label), 1);
		CRASH_POINT(page_assigned);
	}
	pthread_mutex_unlock(&heap->page_lock);
	return page;
}

void heap_give_page(struct heap *heap, uint32_t page) {
	struct page_entry *label = &heap->store->page_table[page];
	pthread_mutex_lock(&heap->page_lock);
	if (label->use != PAGE_FREE)
		gauge_add(label_gauge(heap, *label), -1);
	*label = (struct page_entry){PAGE_FREE, 0};
	heap->pages[page].links.next = heap->first_free_page;
	heap->first_free_page = page;
	gauge_add(&heap->free_pages, 1);
	pthread_mutex_unlock(&heap->page_lock);
}

void heap_count_page(struct heap *heap, uint32_t page) {
	pthread_mutex_lock(&heap->page_lock);
	gauge_add(label_gauge(heap, heap->store->page_table[page]), 1);
	pthread_mutex_unlock(&heap->page_lock);
}
