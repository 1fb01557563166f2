// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/ghosts.h"

// An entry is a fingerprint, the pool, and the low bits of the pool's ghost clock.
#define WAYS 4
#define STAMP_BITS 12
#define STAMP_MASK ((1U << STAMP_BITS) - 1)
#define POOL_BITS 5
#define STAMPS_PER_STORE 256

static _Atomic uint32_t *ghost_set(const struct cache *cache, uint64_t hash) {
	uint64_t set_count = cache->store.geometry.ghost_count / WAYS;
	return &cache->store.ghosts[((hash & UINT32_MAX) * set_count >> 32) * WAYS];
}

// Never 0, which is an empty entry.
static uint32_t ghost_name(unsigned pool, uint64_t hash) {
	return (uint32_t)(hash >> 49) << POOL_BITS | (pool + 1);
}

static uint64_t stamp_bytes(const struct cache *cache) {
	return cache->store.geometry.size_bytes / STAMPS_PER_STORE;
}

static uint32_t current_stamp(const struct cache *cache, unsigned pool) {
	return (uint32_t)(gauge_get(&cache->pools[pool].ghost_clock_bytes) / stamp_bytes(cache));
}

static uint32_t entry_age(const struct cache *cache, uint32_t entry) {
	unsigned pool = (entry >> STAMP_BITS & ((1U << POOL_BITS) - 1)) - 1;
	return pool < POOL_LIMIT ? (current_stamp(cache, pool) - entry) & STAMP_MASK : UINT32_MAX;
}

void ghost_remember(struct cache *cache, unsigned pool, uint64_t hash, uint64_t item_bytes) {
	atomic_fetch_add_explicit(&cache->pools[pool].ghost_clock_bytes, item_bytes,
				  memory_order_relaxed);
	_Atomic uint32_t *set = ghost_set(cache, hash);
	unsigned oldest = 0;
	uint32_t oldest_age = 0;
	for (unsigned way = 0; way < WAYS; way++) {
		uint32_t age =
			entry_age(cache, atomic_load_explicit(&set[way], memory_order_relaxed));
		if (age > oldest_age) {
			oldest = way;
			oldest_age = age;
		}
	}
	uint32_t entry =
		ghost_name(pool, hash) << STAMP_BITS | (current_stamp(cache, pool) & STAMP_MASK);
	atomic_store_explicit(&set[oldest], entry, memory_order_relaxed);
}

bool ghost_recall(struct cache *cache, unsigned pool, uint64_t hash) {
	_Atomic uint32_t *set = ghost_set(cache, hash);
	for (unsigned way = 0; way < WAYS; way++) {
		uint32_t entry = atomic_load_explicit(&set[way], memory_order_relaxed);
		if (entry >> STAMP_BITS != ghost_name(pool, hash))
			continue;
		atomic_store_explicit(&set[way], 0, memory_order_relaxed);
		uint64_t pool_bytes =
			gauge_get(&cache->heap.pools[pool].count) * store_page_bytes(&cache->store);
		return entry_age(cache, entry) * stamp_bytes(cache) <= pool_bytes;
	}
	return false;
}

void ghost_prefetch(const struct cache *cache, uint64_t hash) {
	prefetch((const void *)ghost_set(cache, hash));
}
