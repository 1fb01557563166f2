// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "store/layout_change.h"

#include "store/crash_point.h"
#include "store/evacuation.h"

#include <stdlib.h>

struct store_layout layout_for_resize(const struct store *store, uint64_t size_bytes) {
	// A claim of more lanes than there are is about to be withdrawn.
	uint32_t claimed = store->header->lanes_claimed;
	return layout_of_size(size_bytes, (uint16_t)store->geometry.page_shift,
			      MIN(claimed, store->geometry.lane_count));
}

// The last pages of the store, or else those just before the tables that are in use.
static uint64_t choose_tables_offset(const struct store_layout *now,
				     const struct store_layout *next) {
	uint64_t page_bytes = 1ULL << now->page_shift;
	uint64_t bytes = roundup(layout_tables_bytes(next), page_bytes);
	uint64_t used_start = now->tables_offset - now->tables_offset % page_bytes;
	bool overlaps = used_start < next->size_bytes &&
			now->tables_offset + layout_tables_bytes(now) > next->size_bytes - bytes;
	return (overlaps ? used_start : next->size_bytes) - bytes;
}

// The ghosts and the lanes shrink before the store does, and grow after it, so that no item is
// evicted for room that will be there later. The lanes grow last of all, into what were ghosts,
// which by then no lcore marks.
static struct store_layout step_towards(const struct store_layout *now,
					const struct store_layout *last) {
	struct store_layout next = *now;
	bool ghosts_differ =
		now->ghosts_offset != last->ghosts_offset || now->ghost_count != last->ghost_count;
	bool tables_move =
		now->size_bytes != last->size_bytes || layout_ghosts_end(last) > now->tables_offset;
	if (ghosts_differ && (layout_ghosts_end(last) <= layout_ghosts_end(now) || !tables_move)) {
		next.ghosts_offset = last->ghosts_offset;
		next.ghost_count = last->ghost_count;
		next.lane_count = MIN(now->lane_count, last->lane_count);
	} else if (tables_move) {
		next.size_bytes = last->size_bytes;
		next.tables_offset = choose_tables_offset(now, &next);
	} else {
		next.lane_count = last->lane_count;
	}
	return next;
}

bool layout_plan(const struct store *store, uint64_t size_bytes, struct store_layout *next) {
	struct store_header *header = store->header;
	const struct store_layout now = header->layouts[store->layout_number % 2];
	// The claim is read again after the limit has been lowered; see store_claim_lanes().
	header->lane_limit = MIN(now.lane_count, layout_for_resize(store, size_bytes).lane_count);
	struct store_layout last = layout_for_resize(store, size_bytes);
	header->lane_limit = MIN(now.lane_count, last.lane_count);
	*next = step_towards(&now, &last);
	return memcmp(next, &now, sizeof(now)) != 0;
}

static bool grow_page_list(struct heap *heap) {
	size_t old_count = heap->store->geometry.page_count;
	size_t count = heap->target.page_count;
	if (count <= old_count)
		return true;
	struct page *pages = reallocarray(heap->pages, count, sizeof(*pages));
	if (pages == NULL)
		return false;
	memset(pages + old_count, 0, (count - old_count) * sizeof(*pages));
	heap->pages = pages;
	return true;
}

static bool page_is_new(const struct store *old, const struct store *next, uint32_t page) {
	return geometry_has_page(&next->geometry, page) && !geometry_has_page(&old->geometry, page);
}

static void write_parts(const struct store *old, const struct store *next, uint32_t segment_count) {
	uint32_t page_count = next->geometry.page_count;
	if (next->directory != old->directory) {
		for (uint32_t i = 0; i < segment_count; i++)
			next->directory[i] = old->directory[i];
		memset(next->page_table, 0, page_count * sizeof(*next->page_table));
		memcpy(next->page_table, old->page_table,
		       MIN(page_count, old->geometry.page_count) * sizeof(*next->page_table));
	}
	for (uint32_t page = 0; page < page_count; page++)
		if (page_is_new(old, next, page))
			next->page_table[page] = (struct page_entry){PAGE_RETIRED, 0};
	for (uint32_t lane = old->geometry.lane_count; lane < next->geometry.lane_count; lane++)
		memset(&next->lanes[lane], 0, sizeof(*next->lanes));
}

bool layout_publish(struct heap *heap, struct store *store, const struct store_layout *layout) {
	struct store_header *header = store->header;
	ASSERT(gauge_get(&heap->leaving_pages) == 0);
	ASSERT(layout_is_sound(layout, header->identity.size_bytes));
	if (!grow_page_list(heap))
		return false;
	const struct store old = *store;
	struct store next = old;
	store_use_layout(&next, layout);
	write_parts(&old, &next, heap->segment_count);
	header->layouts[++next.layout_number % 2] = *layout;
	CRASH_POINT(layout_written);
	// Pairs with the acquire in store_take_layout().
	atomic_store_explicit(&header->layout_number, next.layout_number, memory_order_release);
	CRASH_POINT(layout_published);
	store_use_layout(store, layout);
	store->layout_number = next.layout_number;
	header->lane_limit = layout->lane_count;
	// An lcore with the old directory would not find a new segment.
	heap->index_is_fixed = true;
	heap_set_target(heap, &store->geometry);
	for (uint32_t page = store->geometry.page_count; page-- > 0;)
		if (page_is_new(&old, store, page)) {
			heap_count_page(heap, page);
			heap_retire_page(heap, page);
		}
	return true;
}
