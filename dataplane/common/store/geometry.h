// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The layouts that a store can have, and the figures that follow from one.

#pragma once

#include "common/store/layout.h"

struct store_geometry {
	uint64_t size_bytes;
	uint32_t page_shift;
	uint32_t page_count;
	uint32_t first_page; // those before it hold the header, the lanes and the ghosts
	// The pages that the tables take further on, if a resize has moved them there.
	uint32_t first_table_page;
	uint32_t table_page_count;
	uint32_t heap_page_count; // all the other pages
	uint32_t chunk_limit_bytes; // larger items are chained
	uint32_t link_bytes; // the size of each chunk of a chained item
	uint32_t lane_count;
	uint32_t ghost_count;
	uint64_t page_table_offset;
	uint64_t directory_offset;
	uint64_t ghosts_offset;
};

// The layout of a new store.
struct store_layout layout_of_new_store(uint64_t size_bytes);
// The same for a store that already has its page size, and needs at least `least_lanes`.
struct store_layout layout_of_size(uint64_t size_bytes, uint16_t page_shift, uint32_t least_lanes);
// Format 1 records no layout. This one has its tables, and so its pages, in the same places.
struct store_layout layout_of_format_1(uint64_t size_bytes);

static inline uint64_t layout_ghosts_end(const struct store_layout *layout) {
	return layout->ghosts_offset + (uint64_t)layout->ghost_count * sizeof(uint32_t);
}

static inline uint64_t layout_tables_bytes(const struct store_layout *layout) {
	return (layout->size_bytes >> layout->page_shift) *
	       (sizeof(uint32_t) + sizeof(struct page_entry));
}

// Whether the parts lie in order, and all within `limit_bytes`.
bool layout_is_sound(const struct store_layout *layout, uint64_t limit_bytes);

// The layout is sound.
struct store_geometry geometry_of_layout(const struct store_layout *layout);
// That of a new store.
struct store_geometry store_geometry_of(uint64_t size_bytes);

// Whether the page is one of those for items and the index.
static inline bool geometry_has_page(const struct store_geometry *geometry, uint32_t page) {
	return page >= geometry->first_page && page < geometry->page_count &&
	       page - geometry->first_table_page >= geometry->table_page_count;
}
