// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/store.h"

#include "common/base/futex.h"

// Pages are the unit that moves between size classes, so even a small store needs many of them.
#define TARGET_PAGE_COUNT 1024
#define SMALLEST_PAGE_SHIFT 15
#define LARGEST_PAGE_SHIFT 20
#define LARGEST_CHUNK_BYTES 32768
#define STORE_BYTES_PER_LANE (8 * MEBIBYTE)
#define FEWEST_LANES 4
#define MOST_LANES 256
#define STORE_BYTES_PER_GHOST 256

struct store_geometry store_geometry_of(uint64_t size_bytes) {
	struct store_geometry geometry = {.size_bytes = size_bytes,
					  .page_shift = SMALLEST_PAGE_SHIFT};
	while (geometry.page_shift < LARGEST_PAGE_SHIFT &&
	       size_bytes >> (geometry.page_shift + 1) >= TARGET_PAGE_COUNT)
		geometry.page_shift++;
	uint32_t page_bytes = 1U << geometry.page_shift;
	geometry.page_count = (uint32_t)(size_bytes >> geometry.page_shift);
	// A chunk is at most an eighth of a page, and a link an eighth of the largest chunk. That
	// bounds what is wasted at the end of a page, and in the last link of a chain.
	geometry.chunk_limit_bytes = MIN(page_bytes / 8, LARGEST_CHUNK_BYTES);
	geometry.link_bytes = geometry.chunk_limit_bytes / 8;
	geometry.lane_count =
		(uint32_t)MIN(MAX(size_bytes / STORE_BYTES_PER_LANE, FEWEST_LANES), MOST_LANES);
	geometry.ghost_count = (uint32_t)(size_bytes / STORE_BYTES_PER_GHOST);

	geometry.lanes_offset = sizeof(struct store_header);
	geometry.ghosts_offset = geometry.lanes_offset + geometry.lane_count * sizeof(struct lane);
	geometry.directory_offset =
		geometry.ghosts_offset + geometry.ghost_count * sizeof(uint32_t);
	geometry.page_table_offset =
		geometry.directory_offset + geometry.page_count * sizeof(uint32_t);
	uint64_t end = geometry.page_table_offset + geometry.page_count * sizeof(struct page_entry);
	geometry.first_page = (uint32_t)howmany(end, page_bytes);
	return geometry;
}

uint8_t prefixes_match(const struct pool_prefix *prefixes, size_t count, struct span key) {
	for (const struct pool_prefix *prefix = prefixes; prefix < prefixes + count; prefix++)
		if (span_starts_with(key, (struct span){prefix->text, prefix->length}))
			return prefix->pool;
	return POOL_WILDCARD;
}

// A starting control plane may be rewriting the prefixes. An lcore uses the answer only to choose
// a counter, so it need only be in range.
uint8_t store_pool_of(const struct store *store, struct span key) {
	uint32_t count = atomic_load_explicit(&store->header->prefix_count, memory_order_relaxed);
	uint8_t pool = prefixes_match(store->header->prefixes, MIN(count, PREFIX_LIMIT), key);
	return pool < POOL_LIMIT ? pool : POOL_WILDCARD;
}

// An lcore pushes a hand-off, fences, and reads `sleeping`. The consumer sets `sleeping`, fences,
// and reads the rings. So at least one sees the other's write, and no wake-up is lost.
void store_wake_handoff_consumer(const struct store *store) {
	_Atomic uint32_t *sleeping = &store->header->handoff_sleeping;
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load_explicit(sleeping, memory_order_relaxed) != 0 &&
	    atomic_exchange(sleeping, 0) != 0)
		futex_wake(sleeping);
}

void store_await_handoffs(const struct store *store, uint32_t timeout_ms) {
	_Atomic uint32_t *sleeping = &store->header->handoff_sleeping;
	atomic_store(sleeping, 1);
	atomic_thread_fence(memory_order_seq_cst);
	bool idle = true;
	for (uint32_t i = 0; i < store->geometry.lane_count; i++)
		idle = idle && !lane_has_handoff(&store->lanes[i]);
	if (idle)
		futex_wait(sleeping, 1, timeout_ms);
	atomic_store(sleeping, 0);
}
