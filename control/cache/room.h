// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Finding memory for a write: what is free, then what is dead, then what eviction chooses.

#pragma once

#include "cache/state.h"

// Takes the chunks that the worker's hoard wants, if they are free now. It never waits for readers.
bool hoard_fill(struct cache_worker *worker, enum reach reach);
void hoard_release(struct cache_worker *worker);

// The caller of these is offline, and holds no lock and no chunk. Both fail if the data plane is
// stalled, and evict nothing then: it would empty the cache and free no memory.

// Frees memory until the hoard is filled.
bool room_fill_hoard(struct cache_worker *worker);
// Frees about one page, if the reserve is short. False if it did nothing.
bool room_add_to_reserve(struct cache_worker *worker);

// Other pools refill the reserve, so one that never gives pages back may draw it only once.
bool reserve_is_open_to(const struct cache *cache, unsigned pool);

static inline bool reserve_is_short(const struct cache *cache) {
	return gauge_get(&cache->heap.free_pages) < cache->heap.reserve_pages;
}
