// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/rebuild.h"

#include "store/crash_point.h"

static void adopt_slab_page(struct heap *heap, uint32_t page, struct page_entry label) {
	struct slab *slab = label.use == PAGE_OVERFLOW_BUCKETS
				    ? &heap->overflow
				    : heap_slab(heap, label.pool, label.use);
	lock_take(&slab->lock);
	slab_adopt_page(slab, page);
	lock_release(&slab->lock);
}

// A page without a label needs no grace period: it is labelled before its first use, and unlabelled
// after its last grace period. A reader may still be in a segment that the directory has dropped.
void heap_adopt_pages(struct heap *heap, const uint8_t heirs[POOL_LIMIT]) {
	const struct store *store = heap->store;
	heap->segment_count = index_segment_count(store);
	for (uint32_t i = 0; i < heap->segment_count; i++)
		heap->pages[store->directory[i]].used = 1;
	for (uint32_t page = store->geometry.first_page; page < store->geometry.page_count;
	     page++) {
		struct page_entry *label = &store->page_table[page];
		label->pool = heirs[label->pool];
		if (!geometry_has_page(&store->geometry, page) || label->use == PAGE_FREE)
			continue;
		if (label->use != PAGE_INDEX_SEGMENT && label->use != PAGE_RETIRED) {
			adopt_slab_page(heap, page, *label);
			continue;
		}
		heap_count_page(heap, page);
		if (heap->pages[page].used == 0)
			heap_retire_page(heap, page);
		heap->pages[page].used = 0;
	}
	heap_list_free_pages(heap);
}

static struct slab *heir_of(const struct heap *heap, const struct slab *old,
			    const uint8_t heirs[POOL_LIMIT]) {
	return heap_slab(heap, heirs[old->label.pool], old->label.use);
}

void heap_replace_slabs(struct heap *heap, struct slab *slabs, unsigned pool_count,
			const uint8_t heirs[POOL_LIMIT]) {
	struct slab *old_slabs = heap->slabs;
	unsigned old_count = heap_slab_count(heap);
	heap->slabs = slabs;
	heap->pool_count = pool_count;
	memset(heap->pools, 0, sizeof(heap->pools));
	for (struct slab *old = old_slabs; old < old_slabs + old_count; old++) {
		struct slab *slab = heir_of(heap, old, heirs);
		lock_take(&slab->lock);
		slab_inherit_retired(slab, old);
		lock_release(&slab->lock);
	}
	for (uint32_t page = 0; page < heap->store->geometry.page_count; page++) {
		const struct slab *old = heap->pages[page].slab;
		if (old == NULL || old == &heap->overflow)
			continue;
		struct slab *slab = heir_of(heap, old, heirs);
		lock_take(&slab->lock);
		slab_inherit_page(slab, page);
		lock_release(&slab->lock);
		CRASH_POINT(pools_half_renumbered);
	}
}
