// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Pages first, then slabs. page_lock guards the free pages, and each slab's lock guards the pages
// that it owns, so that writes to different size classes seldom meet.

#include "store/heap.h"

#include "store/crash_point.h"

#include <errno.h>
#include <stdlib.h>

#define FEWEST_RESERVE_PAGES 2
#define MOST_RESERVE_PAGES 16
#define PAGES_PER_RESERVE_PAGE 256
// Partial pages that are compared in choosing one to drain. A slab may have thousands.
#define DRAIN_CANDIDATES 64

static bool label_is_index(struct page_entry label) {
	return label.use >= CLASS_LIMIT;
}

static void slab_init(struct slab *slab, struct heap *heap, struct page_entry label,
		      uint32_t chunk_bytes) {
	*slab = (struct slab){
		.heap = heap,
		.label = label,
		.chunk_bytes = chunk_bytes,
		.chunks_per_page = (uint32_t)(store_page_bytes(heap->store) / chunk_bytes),
		.lock = LOCK_INITIALIZER(label_is_index(label) ? LOCK_OVERFLOW_SLAB : LOCK_SLAB),
	};
}

struct slab *heap_make_slabs(struct heap *heap, unsigned pool_count) {
	const struct store *store = heap->store;
	unsigned count = pool_count * heap->class_count;
	struct slab *slabs = aligned_alloc(CACHE_LINE_BYTES, count * sizeof(*slabs));
	for (unsigned i = 0; slabs != NULL && i < count; i++) {
		struct page_entry label = {(uint8_t)(i % heap->class_count + 1),
					   (uint8_t)(i / heap->class_count)};
		slab_init(&slabs[i], heap, label,
			  label.use < heap->class_count
				  ? store->header->class_chunk_bytes[label.use]
				  : store->geometry.link_bytes);
	}
	return slabs;
}

uint32_t heap_reserve_for(uint32_t page_count) {
	return MIN(MAX(page_count / PAGES_PER_RESERVE_PAGE, FEWEST_RESERVE_PAGES),
		   MOST_RESERVE_PAGES);
}

int heap_init(struct heap *heap, const struct store *store, unsigned pool_count) {
	const struct store_geometry *geometry = &store->geometry;
	const uint32_t *sizes = store->header->class_chunk_bytes;
	*heap = (struct heap){store,
			      *geometry,
			      geometry->heap_page_count,
			      .pool_count = pool_count,
			      .class_count = 1,
			      .reserve_pages = heap_reserve_for(geometry->page_count)};
	while (sizes[heap->class_count] != 0)
		heap->class_count++;
	heap->pages = calloc(geometry->page_count, sizeof(*heap->pages));
	heap->slabs = heap_make_slabs(heap, pool_count);
	heap->class_of_size = malloc(geometry->chunk_limit_bytes / 4 + 1);
	if (heap->pages == NULL || heap->slabs == NULL || heap->class_of_size == NULL)
		return -ENOMEM;
	slab_init(&heap->overflow, heap, (struct page_entry){PAGE_OVERFLOW_BUCKETS, 0},
		  sizeof(struct bucket));
	uint8_t number = 1;
	for (uint32_t size = 0; size <= geometry->chunk_limit_bytes; size += 4) {
		number += size > sizes[number];
		heap->class_of_size[size / 4] = number;
	}
	heap->page_lock = LOCK_INITIALIZER(LOCK_PAGES);
	heap->split_lock = LOCK_INITIALIZER(LOCK_INDEX_SPLIT);
	heap->reclaim_lock = LOCK_INITIALIZER(LOCK_RECLAIM);
	for (size_t i = 0; i < STRIPE_COUNT; i++)
		heap->stripes[i].lock = LOCK_INITIALIZER(LOCK_STRIPE);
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
	uint64_t taken = heap->reserve_pages + gauge_get(&heap->index_pages);
	for (const struct pool_pages *named = heap->pools + 1;
	     named < heap->pools + heap->pool_count; named++)
		// What a capped pool has past its share, it does not give back.
		taken += MAX(named->share, named->capped ? gauge_get(&named->count) : 0);
	return heap->usable_pages - MIN(taken, heap->usable_pages);
}

// The count of pages that a page with this label belongs to.
static gauge_t *label_gauge(struct heap *heap, struct page_entry label) {
	return label_is_index(label) ? &heap->index_pages : &heap->pools[label.pool].count;
}

static bool may_take_page(const struct heap *heap, struct page_entry label,
			  enum alloc_source source) {
	if (source == FROM_RESERVE)
		return gauge_get(&heap->free_pages) > gauge_get(&heap->withheld_pages);
	return source == FROM_FREE_PAGES && heap_has_spare_page(heap) &&
	       (label_is_index(label) || heap_pool_may_grow(heap, label.pool));
}

uint32_t heap_alloc_page(struct heap *heap, struct page_entry label, enum alloc_source source) {
	uint32_t page = 0;
	lock_take(&heap->page_lock);
	if (may_take_page(heap, label, source)) {
		page = heap->first_free_page;
		heap->first_free_page = heap->pages[page].links.next;
		heap->store->page_table[page] = label;
		gauge_add(&heap->free_pages, -1);
		gauge_add(label_gauge(heap, label), 1);
		CRASH_POINT(page_assigned);
	}
	lock_release(&heap->page_lock);
	return page;
}

static void list_as_free(struct heap *heap, uint32_t page) {
	heap->pages[page].links.next = heap->first_free_page;
	heap->first_free_page = page;
	gauge_add(&heap->free_pages, 1);
}

void heap_list_free_pages(struct heap *heap) {
	const struct store *store = heap->store;
	heap->first_free_page = 0;
	gauge_set(&heap->free_pages, 0);
	for (uint32_t page = store->geometry.page_count; page-- > store->geometry.first_page;)
		if (geometry_has_page(&store->geometry, page) &&
		    store->page_table[page].use == PAGE_FREE)
			list_as_free(heap, page);
}

void heap_retire_page(struct heap *heap, uint32_t page) {
	lock_take(&heap->page_lock);
	ASSERT(label_is_index(heap->store->page_table[page]));
	heap->store->page_table[page].use = PAGE_RETIRED;
	heap->pages[page].links.next = heap->first_retired_page;
	heap->first_retired_page = page;
	lock_release(&heap->page_lock);
}

void heap_free_page(struct heap *heap, uint32_t page) {
	ASSERT(heap->pages[page].used == 0); // invariant 1
	struct page_entry *label = &heap->store->page_table[page];
	lock_take(&heap->page_lock);
	gauge_add(label_gauge(heap, *label), -1);
	*label = (struct page_entry){PAGE_FREE, 0};
	if (heap->is_closing && heap_page_is_leaving(heap, page)) {
		gauge_add(&heap->leaving_pages, -1);
		gauge_add(&heap->withheld_pages, heap->pages[page].evacuating ? 0 : -1);
	} else {
		list_as_free(heap, page);
	}
	lock_release(&heap->page_lock);
}

void heap_count_page(struct heap *heap, uint32_t page) {
	lock_take(&heap->page_lock);
	gauge_add(label_gauge(heap, heap->store->page_table[page]), 1);
	lock_release(&heap->page_lock);
}

static struct page *page_at(const struct slab *slab, uint32_t number) {
	return &slab->heap->pages[number];
}

static bool page_is_partial(const struct slab *slab, const struct page *page) {
	return !page->draining && page->used < slab->chunks_per_page;
}

static void add_partial_page(struct slab *slab, uint32_t number) {
	struct page *page = page_at(slab, number);
	page->links = (struct list_links){0, slab->first_partial_page};
	if (slab->first_partial_page != 0)
		page_at(slab, slab->first_partial_page)->links.previous = number;
	slab->first_partial_page = number;
	gauge_add(&slab->free_chunks, slab->chunks_per_page - page->used);
}

static void remove_partial_page(struct slab *slab, uint32_t number) {
	const struct page *page = page_at(slab, number);
	if (page->links.previous != 0)
		page_at(slab, page->links.previous)->links.next = page->links.next;
	else
		slab->first_partial_page = page->links.next;
	if (page->links.next != 0)
		page_at(slab, page->links.next)->links.previous = page->links.previous;
	gauge_add(&slab->free_chunks, (int64_t)page->used - slab->chunks_per_page);
}

static void own_page(struct slab *slab, uint32_t number, uint32_t used) {
	struct page *page = page_at(slab, number);
	page->free = (struct chunk_stack){0};
	page->first_unused = page->used = used;
	page->draining = false;
	atomic_store_explicit(&page->slab, slab, memory_order_relaxed);
	gauge_add(&slab->page_count, 1);
}

static void disown_page(struct slab *slab, uint32_t number) {
	struct page *page = page_at(slab, number);
	if (page_is_partial(slab, page))
		remove_partial_page(slab, number);
	atomic_store_explicit(&page->slab, NULL, memory_order_relaxed);
	atomic_store_explicit(&page->unswept, false, memory_order_relaxed);
	gauge_add(&slab->page_count, -1);
	heap_free_page(slab->heap, number);
}

void slab_adopt_page(struct slab *slab, uint32_t page) {
	ASSERT(lock_is_held(&slab->lock));
	own_page(slab, page, slab->chunks_per_page);
	page_at(slab, page)->unswept = true;
	heap_count_page(slab->heap, page);
}

void slab_inherit_page(struct slab *slab, uint32_t page) {
	ASSERT(lock_is_held(&slab->lock));
	page_at(slab, page)->slab = slab;
	slab->heap->store->page_table[page] = slab->label;
	gauge_add(&slab->page_count, 1);
	heap_count_page(slab->heap, page);
	if (page_is_partial(slab, page_at(slab, page)))
		add_partial_page(slab, page);
}

void slab_inherit_retired(struct slab *slab, struct slab *old) {
	ASSERT(lock_is_held(&slab->lock));
	while (old->retired.count > 0)
		chunk_stack_push(slab, &slab->retired, chunk_stack_pop(old, &old->retired));
	while (old->waiting.count > 0)
		chunk_stack_push(slab, &slab->waiting, chunk_stack_pop(old, &old->waiting));
	gauge_add(&slab->retired_chunks, (int64_t)gauge_get(&old->retired_chunks));
}

void *slab_alloc(struct slab *slab, enum alloc_source source) {
	ASSERT(lock_is_held(&slab->lock));
	if (slab->first_partial_page == 0) {
		uint32_t fresh = heap_alloc_page(slab->heap, slab->label, source);
		if (fresh == 0)
			return NULL;
		own_page(slab, fresh, 0);
		add_partial_page(slab, fresh);
	}
	uint32_t number = slab->first_partial_page;
	struct page *page = page_at(slab, number);
	struct item *chunk = page->free.count > 0
				     ? chunk_stack_pop(slab, &page->free)
				     : slab_page_chunk(slab, number, page->first_unused++);
	atomic_store_explicit(&chunk->state, PLACE_NONE, memory_order_relaxed);
	gauge_add(&slab->free_chunks, -1);
	if (++page->used == slab->chunks_per_page)
		remove_partial_page(slab, number);
	return chunk;
}

void slab_free(struct slab *slab, void *chunk) {
	uint32_t number = store_page_of(slab->heap->store, chunk);
	struct page *page = page_at(slab, number);
	ASSERT(lock_is_held(&slab->lock));
	ASSERT(heap_slab_of(slab->heap, chunk) == slab && page->used > 0);
	bool was_partial = page_is_partial(slab, page);
	chunk_stack_push(slab, &page->free, chunk);
	page->used--;
	if (was_partial)
		gauge_add(&slab->free_chunks, 1);
	else if (!page->draining)
		add_partial_page(slab, number);
	if (page->used == 0)
		disown_page(slab, number);
}

void slab_retire(struct slab *slab, void *chunk) {
	ASSERT(lock_is_held(&slab->lock));
	chunk_change_state(chunk, STATE_PLACE, PLACE_NONE);
	chunk_stack_push(slab, &slab->retired, chunk);
	gauge_add(&slab->retired_chunks, 1);
}

uint32_t slab_start_draining(struct slab *slab) {
	ASSERT(lock_is_held(&slab->lock));
	if (gauge_get(&slab->free_chunks) < slab->chunks_per_page)
		return 0;
	uint32_t emptiest = slab->first_partial_page;
	uint32_t number = emptiest;
	for (int i = 0; i < DRAIN_CANDIDATES && number != 0; i++) {
		if (page_at(slab, number)->used < page_at(slab, emptiest)->used)
			emptiest = number;
		number = page_at(slab, number)->links.next;
	}
	slab_drain_page(slab, emptiest);
	return emptiest;
}

void slab_drain_page(struct slab *slab, uint32_t page) {
	ASSERT(lock_is_held(&slab->lock));
	if (page_is_partial(slab, page_at(slab, page)))
		remove_partial_page(slab, page);
	page_at(slab, page)->draining = true;
}

bool slab_is_draining(const struct slab *slab, uint32_t page) {
	ASSERT(lock_is_held(&slab->lock));
	return atomic_load_explicit(&page_at(slab, page)->slab, memory_order_relaxed) == slab &&
	       page_at(slab, page)->draining;
}

void slab_stop_draining(struct slab *slab, uint32_t page) {
	if (!slab_is_draining(slab, page))
		return;
	page_at(slab, page)->draining = false;
	if (page_is_partial(slab, page_at(slab, page)))
		add_partial_page(slab, page);
}
