// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/ghosts.h"

// An entry is a fingerprint, the pool, a bit for the queue, and the low bits of the pool's clock.
#define WAYS 4
#define STAMP_BITS 12
#define STAMP_MASK ((1U << STAMP_BITS) - 1)
#define FROM_MAIN (1U << STAMP_BITS)
#define NAME_SHIFT (STAMP_BITS + 1)
#define POOL_BITS 5
#define STAMPS_PER_STORE 256
// A ghost hit moves this many times the item's size, and more if its queue's ghosts are rare. The
// main queues are favoured, since their items are likelier to be read more than once again.
#define SMALL_STEP 2
#define MAIN_STEP 4
#define RARITY_LIMIT 16
// Evicting this part of a pool without a ghost hit looks like a scan.
#define QUIET_DIVISOR 64

static _Atomic uint32_t *ghost_set(const struct cache *cache, uint64_t hash) {
	uint64_t set_count = cache->store.geometry.ghost_count / WAYS;
	return &cache->store.ghosts[((hash & UINT32_MAX) * set_count >> 32) * WAYS];
}

// Never 0, which is an empty entry.
static uint32_t ghost_name(unsigned pool, uint64_t hash) {
	return (uint32_t)(hash >> 50) << POOL_BITS | (pool + 1);
}

static uint64_t stamp_bytes(const struct cache *cache) {
	return cache->store.geometry.size_bytes / STAMPS_PER_STORE;
}

static uint32_t current_stamp(const struct cache *cache, unsigned pool) {
	return (uint32_t)(gauge_get(&cache->pools[pool].ghost_clock_bytes) / stamp_bytes(cache));
}

static uint32_t entry_age(const struct cache *cache, uint32_t entry) {
	unsigned pool = (entry >> NAME_SHIFT & ((1U << POOL_BITS) - 1)) - 1;
	return pool < POOL_LIMIT ? (current_stamp(cache, pool) - entry) & STAMP_MASK : UINT32_MAX;
}

static void count_ghost(struct cache *cache, unsigned pool, bool from_main, uint64_t item_bytes) {
	gauge_t *recent = cache->pools[pool].recent_ghost_bytes;
	gauge_add(&recent[from_main], (int64_t)item_bytes);
	if (gauge_get(&recent[0]) + gauge_get(&recent[1]) > cache_pool_bytes(cache, pool))
		for (unsigned i = 0; i < 2; i++)
			gauge_set(&recent[i], gauge_get(&recent[i]) / 2);
}

// The queue with more hits for each byte of its ghosts would gain more from memory. So, as in ARC,
// a hit weighs more the fewer of the ghosts are its queue's.
static void shift_balance(struct cache *cache, unsigned number, bool from_main,
			  uint64_t item_bytes) {
	struct pool *pool = &cache->pools[number];
	uint64_t own_bytes = gauge_get(&pool->recent_ghost_bytes[from_main]) + 1;
	uint64_t all_bytes = own_bytes + gauge_get(&pool->recent_ghost_bytes[!from_main]);
	double rarity = MIN((double)all_bytes / (double)own_bytes, RARITY_LIMIT);
	uint64_t step_bytes =
		(uint64_t)(rarity * (double)item_bytes) * (from_main ? MAIN_STEP : SMALL_STEP);
	uint64_t bytes = gauge_get(&pool->small_extra_bytes);
	bytes = from_main ? bytes - MIN(bytes, step_bytes) : bytes + step_bytes;
	gauge_set(&pool->small_extra_bytes, MIN(bytes, cache_pool_bytes(cache, number)));
	if (!from_main)
		gauge_set(&pool->small_hit_at_bytes, gauge_get(&pool->ghost_clock_bytes));
}

void ghost_note_popular(struct cache *cache, unsigned number, uint64_t item_bytes) {
	struct pool *pool = &cache->pools[number];
	uint64_t bytes = gauge_get(&pool->small_extra_bytes);
	uint64_t quiet_bytes =
		gauge_get(&pool->ghost_clock_bytes) - gauge_get(&pool->small_hit_at_bytes);
	if (quiet_bytes > cache_pool_bytes(cache, number) / QUIET_DIVISOR)
		gauge_set(&pool->small_extra_bytes, bytes - MIN(bytes, MAIN_STEP * item_bytes));
}

void ghost_remember(struct cache *cache, unsigned pool, uint64_t hash, const struct item *item) {
	bool from_main = chunk_place(item) == PLACE_MAIN;
	uint64_t item_bytes = item_total_bytes(item);
	count_ghost(cache, pool, from_main, item_bytes);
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
	uint32_t entry = ghost_name(pool, hash) << NAME_SHIFT | (from_main ? FROM_MAIN : 0) |
			 (current_stamp(cache, pool) & STAMP_MASK);
	atomic_store_explicit(&set[oldest], entry, memory_order_relaxed);
}

bool ghost_recall(struct cache *cache, unsigned pool, uint64_t hash, uint64_t item_bytes) {
	_Atomic uint32_t *set = ghost_set(cache, hash);
	for (unsigned way = 0; way < WAYS; way++) {
		uint32_t entry = atomic_load_explicit(&set[way], memory_order_relaxed);
		if (entry >> NAME_SHIFT != ghost_name(pool, hash))
			continue;
		atomic_store_explicit(&set[way], 0, memory_order_relaxed);
		if (entry_age(cache, entry) * stamp_bytes(cache) > cache_pool_bytes(cache, pool))
			return false;
		shift_balance(cache, pool, entry & FROM_MAIN, item_bytes);
		return true;
	}
	return false;
}

void ghost_prefetch(const struct cache *cache, uint64_t hash) {
	prefetch((const void *)ghost_set(cache, hash));
}
