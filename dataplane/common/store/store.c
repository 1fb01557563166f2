// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/store.h"

#include "common/base/futex.h"

void store_use_layout(struct store *store, const struct store_layout *layout) {
	store->geometry = geometry_of_layout(layout);
	store->ghosts = store_at(store, store->geometry.ghosts_offset);
	store->directory = store_at(store, store->geometry.directory_offset);
	store->page_table = store_at(store, store->geometry.page_table_offset);
}

bool store_take_layout(struct store *store) {
	// Pairs with the release in layout_publish().
	uint32_t number = atomic_load_explicit(&store->header->layout_number, memory_order_acquire);
	struct store_layout layout = store->header->layouts[number % 2];
	if (!layout_is_sound(&layout,
			     MIN(store->header->identity.size_bytes, store->reserved_bytes)))
		return false;
	store_use_layout(store, &layout);
	store->layout_number = number;
	return true;
}

// This raises the claim and then reads the limit. A resize lowers the limit and then reads the
// claim. So at least one of the two sees what the other wrote.
bool store_claim_lanes(const struct store *store, uint32_t count) {
	struct store_header *header = store->header;
	uint32_t claimed = header->lanes_claimed;
	if (count <= claimed)
		return true;
	header->lanes_claimed = count;
	if (count <= header->lane_limit)
		return true;
	header->lanes_claimed = claimed;
	return false;
}

uint8_t prefixes_match(const struct pool_prefix *prefixes, size_t count, struct span key) {
	for (const struct pool_prefix *prefix = prefixes; prefix < prefixes + count; prefix++)
		if (span_starts_with(key, (struct span){prefix->text, prefix->length}))
			return prefix->pool;
	return POOL_WILDCARD;
}

// The control plane may be rewriting the prefixes. An lcore uses the answer only to choose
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
	// The geometry may change while this thread sleeps, so it goes by the header.
	for (uint32_t i = 0; i < store->header->lane_limit; i++)
		idle = idle && !lane_has_handoff(&store->lanes[i]);
	if (idle)
		futex_wait(sleeping, 1, timeout_ms);
	atomic_store(sleeping, 0);
}
