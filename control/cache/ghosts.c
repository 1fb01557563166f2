// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A ghost is a 32-bit record of an evicted key; common/store/ghost.h has the table. It is recent
// while less than the pool's size has been evicted after it. A ghost is hit when its key is stored
// again or is missed by a get, whichever is noticed first: either shows that the key was evicted
// too soon.
//
// S3-FIFO fixes the small queue at a tenth of the cache. That loses badly to LRU where keys are
// first read some time after they are written, as sessions are. So the division adapts, as in ARC
// (Megiddo and Modha, FAST 2003). A hit on a ghost that larger small queues would have kept raises
// small_extra_bytes, and a hit on one that larger main queues would have kept lowers it. With all
// of a pool given to the small queues, it evicts much as LRU does.
//
// Time is counted here in bytes evicted from the pool. A turnover is the pool's size, and a period
// is a 64th of that. No lock guards any of this: a lost update costs only a little accuracy.
// tests/unit/cache/policy_test.c tests what each constant is for.

#include "cache/ghosts.h"

#include "cache/eviction_constants.h"

#define PERIODS_PER_TURNOVER 64
// A ghost's stamp is the low bits of the time of its eviction, in units of this part of the store.
// It wraps only after eight stores' worth, by when the ghost has almost surely been overwritten.
#define STAMPS_PER_STORE 256
#define STAMP_MASK ((1U << GHOST_STAMP_BITS) - 1)
// Two keys can share a fingerprint, so some hits are chance. A kind counts as idle unless its hits
// pass this part of a period's evictions.
#define CHANCE_HIT_DIVISOR 64
// About how many of the latest evictions make up mean_item_bytes.
#define MEAN_SIZE_SAMPLES 16

// Scales a hit's step. As in ARC, the kind with more hits for each byte of its ghosts would gain
// more from memory, so a hit counts for more the fewer of the ghosts are of its kind.
static double hit_factor(const struct ghost_stats *stats, uint64_t pool_bytes,
			 enum ghost_kind kind) {
	uint64_t own_bytes = gauge_get(&stats->kinds[kind].recent_bytes) + 1;
	uint64_t all_bytes = own_bytes + gauge_get(&stats->kinds[!kind].recent_bytes);
	double rarity = MIN((double)all_bytes / (double)own_bytes, RARITY_LIMIT);
	bool unopposed = gauge_get(&stats->kinds[!kind].idle_bytes) > pool_bytes;
	return rarity * (unopposed ? UNOPPOSED_FACTOR : 1) *
	       (kind == GHOST_OF_MAIN ? MAIN_STEP : SMALL_STEP);
}

// A scan makes no ghost hits, so it would find the small queues as large as the last workload left
// them, and flush the working set through them. A period without hits on small ghosts is therefore
// taken for a scan, during which each popular item cuts the small queues' share.
void ghosts_note_popular_item(const struct size_class *size_class, uint64_t item_bytes) {
	struct ghost_stats *stats = &size_class->pool->ghosts;
	uint64_t pool_bytes = cache_pool_bytes(size_class->cache, size_class->pool->number);
	if (stats->scan_cut_failed || gauge_get(&stats->kinds[GHOST_OF_SMALL].idle_bytes) <=
					      pool_bytes / PERIODS_PER_TURNOVER)
		return;
	uint64_t bytes = gauge_get(&stats->small_extra_bytes);
	uint64_t step_bytes = MIN(bytes, MAIN_STEP * item_bytes);
	gauge_set(&stats->small_extra_bytes, bytes - step_bytes);
	gauge_add(&stats->scan_cut_bytes, (int64_t)step_bytes);
}

// Hits on small ghosts after a scan cut show that it was no scan. The cut is then undone, and is
// not tried again until main ghosts are hit, or each cut would cause the same misses anew.
static void end_idleness(struct ghost_stats *stats, enum ghost_kind kind) {
	uint64_t cut_bytes = gauge_get(&stats->scan_cut_bytes);
	if (kind == GHOST_OF_MAIN) {
		stats->scan_cut_failed = false;
	} else if (cut_bytes > 0) {
		stats->scan_cut_failed = true;
		gauge_add(&stats->small_extra_bytes, (int64_t)cut_bytes);
	}
	gauge_set(&stats->scan_cut_bytes, 0);
	gauge_set(&stats->kinds[kind].idle_bytes, 0);
}

// Moves the division for hits on ghosts whose items add up to `hit_bytes`.
static void count_hits(const struct cache *cache, struct pool *pool, enum ghost_kind kind,
		       uint64_t hit_bytes) {
	struct ghost_stats *stats = &pool->ghosts;
	uint64_t pool_bytes = cache_pool_bytes(cache, pool->number);
	gauge_t *period_bytes = &stats->kinds[kind].period_hit_bytes;
	gauge_add(period_bytes, (int64_t)hit_bytes);
	if (gauge_get(period_bytes) > pool_bytes / PERIODS_PER_TURNOVER / CHANCE_HIT_DIVISOR)
		end_idleness(stats, kind);
	uint64_t step_bytes = (uint64_t)(hit_factor(stats, pool_bytes, kind) * (double)hit_bytes);
	uint64_t bytes = gauge_get(&stats->small_extra_bytes);
	bytes = kind == GHOST_OF_MAIN ? bytes - MIN(bytes, step_bytes) : bytes + step_bytes;
	gauge_set(&stats->small_extra_bytes, MIN(bytes, pool_bytes));
}

static void count_eviction(const struct cache *cache, struct pool *pool, enum ghost_kind kind,
			   uint64_t item_bytes) {
	struct ghost_stats *stats = &pool->ghosts;
	atomic_fetch_add_explicit(&stats->evicted_bytes, item_bytes, memory_order_relaxed);
	gauge_t *mean = &stats->kinds[kind].mean_item_bytes;
	gauge_set(mean,
		  (gauge_get(mean) * (MEAN_SIZE_SAMPLES - 1) + item_bytes) / MEAN_SIZE_SAMPLES);
	for (enum ghost_kind each = 0; each < GHOST_KIND_COUNT; each++)
		gauge_add(&stats->kinds[each].idle_bytes, (int64_t)item_bytes);
	// Only the ratio of these two matters. Halving both keeps it to about the last turnover.
	gauge_t *own = &stats->kinds[kind].recent_bytes;
	gauge_t *other = &stats->kinds[!kind].recent_bytes;
	gauge_add(own, (int64_t)item_bytes);
	if (gauge_get(own) + gauge_get(other) > cache_pool_bytes(cache, pool->number)) {
		gauge_set(own, gauge_get(own) / 2);
		gauge_set(other, gauge_get(other) / 2);
	}
}

static uint64_t stamp_bytes(const struct cache *cache) {
	return cache->store.geometry.size_bytes / STAMPS_PER_STORE;
}

static uint32_t current_stamp(const struct cache *cache, unsigned pool) {
	return (uint32_t)(gauge_get(&cache->pools[pool].ghosts.evicted_bytes) / stamp_bytes(cache));
}

// POOL_LIMIT or more for an empty entry.
static unsigned entry_pool(uint32_t entry) {
	return (entry >> GHOST_NAME_SHIFT & ((1U << GHOST_POOL_BITS) - 1)) - 1;
}

// In stamps. An empty entry is the oldest of all.
static uint32_t entry_age(const struct cache *cache, uint32_t entry) {
	unsigned pool = entry_pool(entry);
	return pool < POOL_LIMIT ? (current_stamp(cache, pool) - entry) & STAMP_MASK : UINT32_MAX;
}

static bool entry_is_recent(const struct cache *cache, unsigned pool, uint32_t entry) {
	return entry_age(cache, entry) * stamp_bytes(cache) <= cache_pool_bytes(cache, pool);
}

static enum ghost_kind entry_kind(uint32_t entry) {
	return entry & GHOST_FROM_MAIN ? GHOST_OF_MAIN : GHOST_OF_SMALL;
}

// A main queue can lose a new item while older ones go round again. If the item was written less
// than a cache's worth of writes ago, it is larger small queues that would have kept it.
static enum ghost_kind kind_of(const struct cache *cache, const struct item *item) {
	int64_t age = (int64_t)(gauge_get(&cache->next_serial) - item_serial(item));
	bool is_old = age > atomic_load_explicit(&cache->item_count, memory_order_relaxed);
	return chunk_place(item) == PLACE_MAIN && is_old ? GHOST_OF_MAIN : GHOST_OF_SMALL;
}

// The new ghost takes the place of the oldest in its set.
void ghost_add(const struct size_class *size_class, uint64_t hash, const struct item *item) {
	const struct cache *cache = size_class->cache;
	unsigned pool = size_class->pool->number;
	enum ghost_kind kind = kind_of(cache, item);
	count_eviction(cache, size_class->pool, kind, item_total_bytes(item));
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
					  (kind == GHOST_OF_MAIN ? GHOST_FROM_MAIN : 0) |
					  (current_stamp(cache, pool) & STAMP_MASK));
}

bool ghost_take(const struct size_class *size_class, uint64_t hash, uint64_t item_bytes) {
	struct cache *cache = size_class->cache;
	struct pool *pool = size_class->pool;
	_Atomic uint32_t *ghost = ghost_find(&cache->store, pool->number, hash);
	if (ghost == NULL)
		return false;
	uint32_t entry = ghost_load(ghost);
	ghost_store(ghost, 0);
	if (!entry_is_recent(cache, pool->number, entry))
		return false;
	if (!(entry & GHOST_COUNTED))
		count_hits(cache, pool, entry_kind(entry), item_bytes);
	cache->weights.ghost_hits[size_class->slab->label.use]++;
	return true;
}

// Adds up, by kind, the pool's recent ghosts that readers have missed since the last call.
static void count_misses(struct cache *cache, unsigned pool, uint32_t set_count,
			 uint64_t misses[GHOST_KIND_COUNT]) {
	_Atomic uint32_t *end = cache->store.ghosts + (size_t)set_count * GHOST_WAYS;
	for (_Atomic uint32_t *ghost = cache->store.ghosts; ghost < end; ghost++) {
		uint32_t entry = ghost_load(ghost);
		if ((entry & (GHOST_MISSED | GHOST_COUNTED)) != GHOST_MISSED ||
		    entry_pool(entry) != pool)
			continue;
		ghost_store(ghost, entry | GHOST_COUNTED);
		misses[entry_kind(entry)] += entry_is_recent(cache, pool, entry);
	}
}

// Many clients never store a key that they missed, so ghost_take() alone would not learn of them.
// Readers flag only a sample of the table, and a ghost records no size, so both are estimated.
void ghosts_collect_misses(struct cache *cache, struct pool *pool) {
	struct ghost_stats *stats = &pool->ghosts;
	uint64_t now_bytes = gauge_get(&stats->evicted_bytes);
	if (now_bytes - gauge_get(&stats->period_start_bytes) <=
	    cache_pool_bytes(cache, pool->number) / PERIODS_PER_TURNOVER)
		return;
	gauge_set(&stats->period_start_bytes, now_bytes);
	uint32_t all_sets = ghost_set_count(&cache->store);
	uint32_t sampled_sets = MIN(all_sets, GHOST_SAMPLED_SETS);
	uint64_t misses[GHOST_KIND_COUNT] = {0};
	count_misses(cache, pool->number, sampled_sets, misses);
	for (enum ghost_kind kind = 0; kind < GHOST_KIND_COUNT; kind++) {
		gauge_set(&stats->kinds[kind].period_hit_bytes, 0);
		if (misses[kind] > 0)
			count_hits(cache, pool, kind,
				   misses[kind] * all_sets / sampled_sets *
					   gauge_get(&stats->kinds[kind].mean_item_bytes));
	}
}
