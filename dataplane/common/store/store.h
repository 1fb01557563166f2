// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One process's mapping of the store: where its parts are, its clock, and how offsets in it become
// addresses. The mapping never moves, but a resize moves the parts within it. The control plane's
// threads share one struct store, which changes only while they are paused. Each lcore has a copy.

#pragma once

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/store/geometry.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

struct store {
	char *base;
	struct store_geometry geometry;
	uint32_t layout_number; // the header's, when the geometry was taken
	uint64_t hash_seed;
	struct store_header *header;
	struct lane *lanes; // no layout moves them
	struct page_entry *page_table;
	_Atomic uint32_t *directory; // the page of each segment of the index
	_Atomic uint32_t *ghosts;
	int descriptor;
	uint64_t reserved_bytes; // of address space, into which the store can grow
	uint64_t mapped_bytes; // in the data plane; writer: its grace thread
};

// Points the store at the parts of a sound layout.
void store_use_layout(struct store *store, const struct store_layout *layout);
// Uses the layout that is in force. False, with the old one still in use, if that is unsound.
bool store_take_layout(struct store *store);

// An lcore calls this after each quiescent state, before it reads the store. The old layout stays
// valid until a grace period has passed, so it may go on with that for the rest of a burst.
static inline void store_follow_layout(struct store *store) {
	if (UNLIKELY(atomic_load_explicit(&store->header->layout_number, memory_order_relaxed) !=
		     store->layout_number))
		store_take_layout(store);
}

// A data plane uses only lanes that it has claimed, and no resize takes those away. False if the
// store has too few.
bool store_claim_lanes(const struct store *store, uint32_t count);

static inline bool store_is_discarded(const struct store *store) {
	return atomic_load_explicit(&store->header->identity.retired, memory_order_relaxed) != 0;
}

static inline uint64_t store_now_ms(const struct store *store) {
	return clock_steady_ms() +
	       atomic_load_explicit(&store->header->clock_offset_ms, memory_order_relaxed);
}

// Whether the last control plane kept the run record up to date. store_heartbeat() writes the
// header's heartbeat last. It is read first here, or a write in between would make the record
// look old.
static inline bool store_run_is_recorded(const struct store *store) {
	uint64_t heartbeat_ms = store->header->heartbeat_ms;
	return store->header->run.heartbeat_ms >= heartbeat_ms;
}

// Whether the cache is to be emptied after any outage in which a client could not deliver a delete.
static inline bool store_needs_every_delete(const struct store *store) {
	const struct run_record *run = &store->header->run;
	return run->cold_after_lost_delete && run->stock_writes != STOCK_WRITES_NONE;
}

// How long the control plane has been silent.
static inline uint64_t store_silence_ms(const struct store *store, uint64_t now_ms) {
	uint64_t beat_ms = atomic_load_explicit(&store->header->heartbeat_ms, memory_order_relaxed);
	return now_ms > beat_ms ? now_ms - beat_ms : 0;
}

static inline uint64_t store_hash(const struct store *store, struct span key) {
	return XXH3_64bits_withSeed(key.data, key.length, store->hash_seed);
}

static inline uint64_t store_page_bytes(const struct store *store) {
	return 1ULL << store->geometry.page_shift;
}

static inline uint64_t store_offset_of(const struct store *store, const void *address) {
	return (uint64_t)((const char *)address - store->base);
}

static inline uint32_t store_page_of(const struct store *store, const void *address) {
	return (uint32_t)(store_offset_of(store, address) >> store->geometry.page_shift);
}

static inline struct page_entry store_page_entry(const struct store *store, const void *address) {
	return store->page_table[store_page_of(store, address)];
}

// The address of an offset that was read from the store. NULL for 0 and for one out of range.
// Spare memory is mapped after the store, so a wrong length in a damaged item cannot cause a fault.
static inline void *store_at(const struct store *store, uint64_t offset) {
	return offset - 1 < store->geometry.size_bytes - 1 ? store->base + offset : NULL;
}

// Chained items and chained buckets name their next part by its cache line.
static inline void *store_at_line(const struct store *store, uint32_t line) {
	return store_at(store, (uint64_t)line * CACHE_LINE_BYTES);
}

static inline uint32_t store_line_of(const struct store *store, const void *address) {
	return (uint32_t)(store_offset_of(store, address) / CACHE_LINE_BYTES);
}

// The pool whose prefix is the longest match for the key.
uint8_t prefixes_match(const struct pool_prefix *prefixes, size_t count, struct span key);
uint8_t store_pool_of(const struct store *store, struct span key);

// An lcore calls this after a burst in which it pushed hand-offs.
void store_wake_handoff_consumer(const struct store *store);

// The consumer of hand-offs sleeps here until some lane has one, or the timeout passes.
void store_await_handoffs(const struct store *store, uint32_t timeout_ms);
