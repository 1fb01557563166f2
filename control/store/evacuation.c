// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/evacuation.h"

static void stop_evacuating(struct heap *heap, uint32_t page) {
	struct slab *slab = heap->pages[page].slab;
	heap->pages[page].evacuating = false;
	if (slab == NULL)
		return;
	lock_take(&slab->lock);
	slab_stop_draining(slab, page);
	lock_release(&slab->lock);
}

void heap_set_target(struct heap *heap, const struct store_geometry *target) {
	uint32_t page_count = heap->store->geometry.page_count;
	uint32_t leaving_pages = 0;
	heap->target = *target;
	heap->reserve_pages = heap_reserve_for(MIN(page_count, target->page_count));
	heap->is_closing = false;
	for (uint32_t page = 0; page < page_count; page++) {
		leaving_pages += heap_page_is_leaving(heap, page);
		if (heap->pages[page].evacuating)
			stop_evacuating(heap, page);
	}
	heap->usable_pages = heap->store->geometry.heap_page_count - leaving_pages;
	gauge_set(&heap->leaving_pages, leaving_pages);
	gauge_set(&heap->withheld_pages, 0);
	heap_list_free_pages(heap);
}

bool heap_withhold_pages(struct heap *heap) {
	lock_take(&heap->page_lock);
	int64_t missing =
		(int64_t)(gauge_get(&heap->leaving_pages) - gauge_get(&heap->withheld_pages));
	int64_t taken = MIN(missing, MAX(heap_spare_pages(heap), 0));
	gauge_add(&heap->withheld_pages, taken);
	lock_release(&heap->page_lock);
	return taken == missing;
}

void heap_close_leaving_pages(struct heap *heap) {
	lock_take(&heap->page_lock);
	ASSERT(gauge_get(&heap->withheld_pages) == gauge_get(&heap->leaving_pages));
	int64_t closed = 0;
	for (uint32_t *link = &heap->first_free_page; *link != 0;) {
		uint32_t *next = &heap->pages[*link].links.next;
		if (heap_page_is_leaving(heap, *link)) {
			*link = *next;
			closed++;
		} else {
			link = next;
		}
	}
	// In this order, those who read the gauges without the lock never find the reserve short.
	gauge_add(&heap->withheld_pages, -closed);
	gauge_add(&heap->free_pages, -closed);
	gauge_add(&heap->leaving_pages, -closed);
	heap->is_closing = true;
	lock_release(&heap->page_lock);
}

void heap_begin_evacuating(struct heap *heap, uint32_t page) {
	ASSERT(heap->is_closing && heap_page_is_leaving(heap, page));
	if (heap->pages[page].evacuating)
		return;
	if (heap->pages[page].slab != NULL)
		slab_drain_page(heap->pages[page].slab, page);
	lock_take(&heap->page_lock);
	heap->pages[page].evacuating = true;
	gauge_add(&heap->withheld_pages, -1);
	lock_release(&heap->page_lock);
}
