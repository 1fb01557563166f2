// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/geometry.h"

#include <sys/param.h>

// Pages are the unit that moves between size classes, so even a small store needs many of them.
#define TARGET_PAGE_COUNT 1024
#define SMALLEST_PAGE_SHIFT 15
#define LARGEST_PAGE_SHIFT 20
#define LARGEST_CHUNK_BYTES 32768
#define STORE_BYTES_PER_LANE (8 * MEBIBYTE)
#define FEWEST_LANES 4
#define MOST_LANES 256
#define STORE_BYTES_PER_GHOST 256
#define FEWEST_GHOSTS 1024
#define FORMAT_1_HEADER_BYTES 7360
#define FORMAT_1_LANE_BYTES 30528

static uint64_t lanes_end(uint64_t lane_count) {
	return sizeof(struct store_header) + lane_count * sizeof(struct lane);
}

struct store_layout layout_of_size(uint64_t size_bytes, uint16_t page_shift, uint32_t least_lanes) {
	uint64_t lane_count =
		MAX(size_bytes / STORE_BYTES_PER_LANE, MAX(least_lanes, FEWEST_LANES));
	struct store_layout layout = {
		.size_bytes = size_bytes,
		.ghost_count = (uint32_t)(size_bytes / STORE_BYTES_PER_GHOST),
		.lane_count = (uint16_t)MIN(lane_count, MOST_LANES),
		.page_shift = page_shift,
	};
	layout.ghosts_offset = lanes_end(layout.lane_count);
	layout.tables_offset = layout_ghosts_end(&layout);
	return layout;
}

struct store_layout layout_of_new_store(uint64_t size_bytes) {
	uint16_t shift = SMALLEST_PAGE_SHIFT;
	while (shift < LARGEST_PAGE_SHIFT && size_bytes >> (shift + 1) >= TARGET_PAGE_COUNT)
		shift++;
	return layout_of_size(size_bytes, shift, 0);
}

// The header and the lanes are larger than they were, and take the difference from the ghosts.
struct store_layout layout_of_format_1(uint64_t size_bytes) {
	struct store_layout layout = layout_of_new_store(size_bytes);
	layout.tables_offset = FORMAT_1_HEADER_BYTES +
			       (uint64_t)layout.lane_count * FORMAT_1_LANE_BYTES +
			       layout.ghost_count * sizeof(uint32_t);
	while (lanes_end(layout.lane_count) + FEWEST_GHOSTS * sizeof(uint32_t) >
	       layout.tables_offset)
		layout.lane_count--;
	layout.ghosts_offset = lanes_end(layout.lane_count);
	layout.ghost_count =
		(uint32_t)((layout.tables_offset - layout.ghosts_offset) / sizeof(uint32_t));
	return layout;
}

bool layout_is_sound(const struct store_layout *layout, uint64_t limit_bytes) {
	if (layout->size_bytes < STORE_MINIMUM_BYTES || layout->size_bytes > limit_bytes ||
	    layout->size_bytes % MEBIBYTE != 0 || layout->page_shift < SMALLEST_PAGE_SHIFT ||
	    layout->page_shift > LARGEST_PAGE_SHIFT || layout->lane_count == 0 ||
	    layout->lane_count > MOST_LANES || layout->ghost_count < FEWEST_GHOSTS ||
	    (layout->ghosts_offset | layout->tables_offset) % sizeof(uint32_t) != 0)
		return false;
	return lanes_end(layout->lane_count) <= layout->ghosts_offset &&
	       layout->ghosts_offset < layout->tables_offset &&
	       layout_ghosts_end(layout) <= layout->tables_offset &&
	       layout->tables_offset <= layout->size_bytes - layout_tables_bytes(layout);
}

struct store_geometry geometry_of_layout(const struct store_layout *layout) {
	uint32_t page_bytes = 1U << layout->page_shift;
	struct store_geometry geometry = {
		.size_bytes = layout->size_bytes,
		.page_shift = layout->page_shift,
		.page_count = (uint32_t)(layout->size_bytes >> layout->page_shift),
		.first_page = (uint32_t)howmany(layout_ghosts_end(layout), page_bytes),
		// A chunk is at most an eighth of a page, and a link an eighth of the largest
		// chunk. That bounds what is wasted at the end of a page, and in the last link of a
		// chain.
		.chunk_limit_bytes = MIN(page_bytes / 8, LARGEST_CHUNK_BYTES),
		.lane_count = layout->lane_count,
		.ghost_count = layout->ghost_count,
		.directory_offset = layout->tables_offset,
		.ghosts_offset = layout->ghosts_offset,
	};
	geometry.link_bytes = geometry.chunk_limit_bytes / 8;
	geometry.page_table_offset = layout->tables_offset + geometry.page_count * sizeof(uint32_t);
	uint32_t tables_first = (uint32_t)(layout->tables_offset >> layout->page_shift);
	uint32_t tables_end =
		(uint32_t)howmany(layout->tables_offset + layout_tables_bytes(layout), page_bytes);
	if (tables_first <= geometry.first_page) {
		geometry.first_page = tables_end;
	} else {
		geometry.first_table_page = tables_first;
		geometry.table_page_count = tables_end - tables_first;
	}
	geometry.heap_page_count =
		geometry.page_count - geometry.first_page - geometry.table_page_count;
	return geometry;
}

struct store_geometry store_geometry_of(uint64_t size_bytes) {
	struct store_layout layout = layout_of_new_store(size_bytes);
	return geometry_of_layout(&layout);
}
