// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/slab.h"

// Open pages compared in choosing one to drain.
#define DRAIN_CANDIDATES 64

static struct page *page_at(const struct slab *slab, uint32_t number) {
	return &slab->heap->pages[number];
}

static bool page_is_open(const struct slab *slab, const struct page *page) {
	return !page->draining && page->used < slab->chunks_per_page;
}

static void open_page(struct slab *slab, uint32_t number) {
	struct page *page = page_at(slab, number);
	page->links = (struct list_links){0, slab->first_open_page};
	if (slab->first_open_page != 0)
		page_at(slab, slab->first_open_page)->links.previous = number;
	slab->first_open_page = number;
	gauge_add(&slab->free_chunks, slab->chunks_per_page - page->used);
}

static void close_page(struct slab *slab, uint32_t number) {
	const struct page *page = page_at(slab, number);
	if (page->links.previous != 0)
		page_at(slab, page->links.previous)->links.next = page->links.next;
	else
		slab->first_open_page = page->links.next;
	if (page->links.next != 0)
		page_at(slab, page->links.next)->links.previous = page->links.previous;
	gauge_add(&slab->free_chunks, (int64_t)page->used - slab->chunks_per_page);
}

static void own_page(struct slab *slab, uint32_t number, uint32_t used) {
	struct page *page = page_at(slab, number);
	page->free = (struct chunk_stack){0};
	page->carved = page->used = used;
	page->draining = false;
	atomic_store_explicit(&page->slab, slab, memory_order_relaxed);
	gauge_add(&slab->page_count, 1);
}

static void disown_page(struct slab *slab, uint32_t number) {
	struct page *page = page_at(slab, number);
	if (page_is_open(slab, page))
		close_page(slab, number);
	atomic_store_explicit(&page->slab, NULL, memory_order_relaxed);
	gauge_add(&slab->page_count, -1);
	heap_give_page(slab->heap, number);
}

void slab_adopt_page(struct slab *slab, uint32_t page) {
	own_page(slab, page, slab->chunks_per_page);
	heap_count_page(slab->heap, page);
}

void *slab_take(struct slab *slab, enum reach reach) {
	if (slab->first_open_page == 0) {
		uint32_t fresh = heap_take_page(slab->heap, slab->label, reach);
		if (fresh == 0)
			return NULL;
		own_page(slab, fresh, 0);
		open_page(slab, fresh);
	}
	uint32_t number = slab->first_open_page;
	struct page *page = page_at(slab, number);
	struct item *chunk = page->free.count > 0 ? chunk_stack_pop(slab, &page->free)
						  : slab_page_chunk(slab, number, page->carved++);
	atomic_store_explicit(&chunk->state, PLACE_NONE, memory_order_relaxed);
	gauge_add(&slab->free_chunks, -1);
	if (++page->used == slab->chunks_per_page)
		close_page(slab, number);
	return chunk;
}

void slab_free(struct slab *slab, void *chunk) {
	uint32_t number = store_page_of(slab->heap->store, chunk);
	struct page *page = page_at(slab, number);
	bool was_open = page_is_open(slab, page);
	chunk_stack_push(slab, &page->free, chunk);
	page->used--;
	if (was_open)
		gauge_add(&slab->free_chunks, 1);
	else if (!page->draining)
		open_page(slab, number);
	if (page->used == 0)
		disown_page(slab, number);
}

void slab_retire(struct slab *slab, void *chunk) {
	chunk_change_state(chunk, STATE_PLACE, PLACE_NONE);
	chunk_stack_push(slab, &slab->retired, chunk);
	gauge_add(&slab->retired_chunks, 1);
}

uint32_t slab_start_draining(struct slab *slab) {
	if (gauge_get(&slab->free_chunks) < slab->chunks_per_page)
		return 0;
	uint32_t emptiest = slab->first_open_page;
	uint32_t number = emptiest;
	for (int i = 0; i < DRAIN_CANDIDATES && number != 0; i++) {
		if (page_at(slab, number)->used < page_at(slab, emptiest)->used)
			emptiest = number;
		number = page_at(slab, number)->links.next;
	}
	close_page(slab, emptiest);
	page_at(slab, emptiest)->draining = true;
	return emptiest;
}

bool slab_is_draining(const struct slab *slab, uint32_t page) {
	return atomic_load_explicit(&page_at(slab, page)->slab, memory_order_relaxed) == slab &&
	       page_at(slab, page)->draining;
}

void slab_stop_draining(struct slab *slab, uint32_t page) {
	if (!slab_is_draining(slab, page))
		return;
	page_at(slab, page)->draining = false;
	if (page_is_open(slab, page_at(slab, page)))
		open_page(slab, page);
}
