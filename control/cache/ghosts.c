// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/ghosts.h"

#include "common/store/ghost.h"

// A stamp is the low bits of the pool's clock.
#define STAMP_MASK ((1U << GHOST_STAMP_BITS) - 1)
#define STAMPS_PER_STORE 256

static uint64_t stamp_bytes(const struct cache *cache) {
	return cache->store.geometry.size_bytes / STAMPS_PER_STORE;
}

static uint32_t current_stamp(const struct cache *cache, unsigned pool) {
	return (uint32_t)(gauge_get(&cache->pools[pool].ghost_clock_bytes) / stamp_bytes(cache));
}

// POOL_LIMIT or more for an empty entry.
static unsigned entry_pool(uint32_t entry) {
	return (entry >> GHOST_NAME_SHIFT & ((1U << GHOST_POOL_BITS) - 1)) - 1;
}

static uint32_t entry_age(const struct cache *cache, uint32_t entry) {
	unsigned pool = entry_pool(entry);
	return pool < POOL_LIMIT ? (current_stamp(cache, pool) - entry) & STAMP_MASK : UINT32_MAX;
}

static bool entry_is_recent(const struct cache *cache, unsigned pool, uint32_t entry) {
	return entry_age(cache, entry) * stamp_bytes(cache) <= cache_pool_bytes(cache, pool);
}

static enum side entry_side(uint32_t entry) {
	return entry & GHOST_FROM_MAIN ? SIDE_MAIN : SIDE_SMALL;
}

// A main queue can lose a new item while older ones go round again. If it was written less than a
// cache's worth of writes ago, larger small queues are what would have kept it.
static enum side side_of(const struct cache *cache, const struct item *item) {
	int64_t age = (int64_t)(gauge_get(&cache->next_serial) - item_serial(item));
	bool is_old = age > atomic_load_explicit(&cache->entry_count, memory_order_relaxed);
	return chunk_place(item) == PLACE_MAIN && is_old ? SIDE_MAIN : SIDE_SMALL;
}

void ghost_remember(struct cache *cache, unsigned pool, uint64_t hash, const struct item *item) {
	enum side side = side_of(cache, item);
	uint64_t item_bytes = item_total_bytes(item);
	balance_note_eviction(&cache->pools[pool].balance, cache_pool_bytes(cache, pool), side,
			      item_bytes);
	atomic_fetch_add_explicit(&cache->pools[pool].ghost_clock_bytes, item_bytes,
				  memory_order_relaxed);
	_Atomic uint32_t *set = ghost_set(&cache->store, hash);
	unsigned oldest = 0;
	uint32_t oldest_age = 0;
	for (unsigned way = 0; way < GHOST_WAYS; way++) {
		uint32_t age = entry_age(cache, ghost_load(&set[way]));
		if (age > oldest_age) {
			oldest = way;
			oldest_age = age;
		}
	}
	ghost_store(&set[oldest], ghost_name(pool, hash) << GHOST_NAME_SHIFT |
					  (side == SIDE_MAIN ? GHOST_FROM_MAIN : 0) |
					  (current_stamp(cache, pool) & STAMP_MASK));
}

bool ghost_recall(struct cache *cache, unsigned pool, uint64_t hash, uint64_t item_bytes) {
	_Atomic uint32_t *ghost = ghost_find(&cache->store, pool, hash);
	if (ghost == NULL)
		return false;
	uint32_t entry = ghost_load(ghost);
	ghost_store(ghost, 0);
	if (!entry_is_recent(cache, pool, entry))
		return false;
	if (!(entry & GHOST_COUNTED))
		balance_note_hits(&cache->pools[pool].balance, cache_pool_bytes(cache, pool),
				  entry_side(entry), 1, item_bytes);
	return true;
}

// Adds the pool's newly missed ghosts to the count of their side.
static void count_marks(struct cache *cache, unsigned pool, uint32_t set_count,
			uint64_t misses[SIDE_COUNT]) {
	_Atomic uint32_t *end = cache->store.ghosts + (size_t)set_count * GHOST_WAYS;
	for (_Atomic uint32_t *ghost = cache->store.ghosts; ghost < end; ghost++) {
		uint32_t entry = ghost_load(ghost);
		if ((entry & (GHOST_MISSED | GHOST_COUNTED)) != GHOST_MISSED ||
		    entry_pool(entry) != pool)
			continue;
		ghost_store(ghost, entry | GHOST_COUNTED);
		misses[entry_side(entry)] += entry_is_recent(cache, pool, entry);
	}
}

void ghost_collect_misses(struct cache *cache, unsigned number) {
	struct pool *pool = &cache->pools[number];
	uint64_t clock_bytes = gauge_get(&pool->ghost_clock_bytes);
	if (clock_bytes - gauge_get(&pool->misses_read_at_bytes) <=
	    cache_pool_bytes(cache, number) / BALANCE_PERIOD_DIVISOR)
		return;
	gauge_set(&pool->misses_read_at_bytes, clock_bytes);
	uint32_t all_sets = ghost_set_count(&cache->store);
	uint32_t sampled_sets = MIN(all_sets, GHOST_SAMPLED_SETS);
	uint64_t misses[SIDE_COUNT] = {0};
	count_marks(cache, number, sampled_sets, misses);
	struct balance *balance = &pool->balance;
	balance_start_period(balance);
	for (enum side side = 0; side < SIDE_COUNT; side++)
		if (misses[side] > 0)
			balance_note_hits(balance, cache_pool_bytes(cache, number), side,
					  misses[side] * all_sets / sampled_sets,
					  gauge_get(&balance->sides[side].usual_item_bytes));
}

void ghost_prefetch(const struct cache *cache, uint64_t hash) {
	prefetch((const void *)ghost_set(&cache->store, hash));
}
