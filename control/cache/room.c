// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/room.h"

#include "cache/eviction.h"
#include "cache/expiry.h"
#include "cache/flush.h"
#include "cache/rebalance.h"

#include <unistd.h>

// Eviction frees this part of a page at once, so that many writes share one grace period.
#define BATCH_PAGE_DIVISOR 4
// How many grace periods in a row may yield less than a batch before live items make one up.
#define THIN_ROUND_LIMIT 8
// Chunks looked at in search of dead items, before one live item may be evicted.
#define REAP_EFFORT 4096
// With nothing to evict, memory can still come back from a write that is under way elsewhere.
#define IDLE_ROUND_LIMIT 2
#define REPLACEMENT_IDLE_ROUND_LIMIT 500
#define IDLE_PAUSE_US 100

bool hoard_fill(struct cache_worker *worker, enum reach reach) {
	struct hoard *hoard = &worker->hoard;
	struct slab *slab = hoard->shelf->slab;
	if (hoard->chunks.count >= hoard->wanted)
		return true;
	slab_lock(slab);
	for (void *chunk;
	     hoard->chunks.count < hoard->wanted && (chunk = slab_take(slab, reach)) != NULL;)
		chunk_stack_push(slab, &hoard->chunks, chunk);
	slab_unlock(slab);
	return hoard->chunks.count >= hoard->wanted;
}

void hoard_release(struct cache_worker *worker) {
	struct hoard *hoard = &worker->hoard;
	if (hoard->chunks.count == 0)
		return;
	struct slab *slab = hoard->shelf->slab;
	slab_lock(slab);
	while (hoard->chunks.count > 0)
		slab_free(slab, chunk_stack_pop(slab, &hoard->chunks));
	slab_unlock(slab);
}

static int64_t pages_past_share(const struct cache *cache, unsigned pool) {
	return (int64_t)gauge_get(&cache->heap.pools[pool].count) -
	       (int64_t)heap_share_pages(&cache->heap, pool);
}

bool reserve_is_open_to(const struct cache *cache, unsigned pool) {
	return cache->pools[pool].evicts ||
	       pages_past_share(cache, pool) < (int64_t)cache->heap.reserve_pages;
}

// A pool can have its share or what it holds, and what the others leave unused of theirs.
static bool hoard_can_fit(const struct cache *cache, const struct hoard *hoard) {
	const struct slab *slab = hoard->shelf->slab;
	int64_t spare_pages = 0;
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
		if (pool != slab->label.pool)
			spare_pages += MAX(-pages_past_share(cache, pool), 0);
	uint64_t own_pages = MAX(heap_share_pages(&cache->heap, slab->label.pool),
				 gauge_get(&cache->heap.pools[slab->label.pool].count));
	return howmany(hoard->wanted, slab->chunks_per_page) <= own_pages + (uint64_t)spare_pages;
}

// Evicts from the pool that is furthest past its share, if any is.
static bool evict_from_borrower(struct cache_worker *worker, struct shelf *needy) {
	struct cache *cache = worker->cache;
	unsigned borrower = 0;
	int64_t most_pages = 0;
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
		if (cache->pools[pool].evicts && pages_past_share(cache, pool) > most_pages) {
			borrower = pool;
			most_pages = pages_past_share(cache, pool);
		}
	return most_pages > 0 && eviction_step(worker, borrower, needy);
}

static bool evict_live(struct cache_worker *worker, struct shelf *needy) {
	struct cache *cache = worker->cache;
	if (needy == NULL)
		return evict_from_borrower(worker, NULL);
	unsigned pool = needy->slab->label.pool;
	bool evicts = cache->pools[pool].evicts;
	if (pages_past_share(cache, pool) < 0)
		return evict_from_borrower(worker, needy) ||
		       (evicts && eviction_step(worker, pool, needy));
	return evicts && (eviction_step(worker, pool, needy) || evict_from_borrower(worker, needy));
}

static struct shelf *find_donor(struct cache *cache, const struct shelf *needy) {
	if (needy != NULL && !heap_pool_may_grow(&cache->heap, needy->slab->label.pool))
		return rebalance_find_donor(cache, needy->slab->label.pool, needy);
	struct shelf *donor = NULL;
	for (unsigned pool = 0; donor == NULL && pool < cache->heap.pool_count; pool++)
		donor = rebalance_find_donor(cache, pool, needy);
	return donor;
}

// Another thread may have freed a page since this one found none.
static bool page_is_at_hand(const struct cache *cache, const struct shelf *needy) {
	if (needy == NULL)
		return !reserve_is_short(cache);
	return gauge_get(&cache->heap.free_pages) > cache->heap.reserve_pages &&
	       heap_pool_may_grow(&cache->heap, needy->slab->label.pool);
}

// Retires until the needy shelf has `goal` spare chunks, or frees a page. Live items go only while
// it has fewer than `live_goal`. False if there was nothing to do.
static bool retire_for(struct cache_worker *worker, struct shelf *needy, uint64_t goal,
		       uint64_t live_goal) {
	for (;;) {
		uint64_t spare = needy ? slab_spare_chunks(needy->slab) : 0;
		if (spare >= goal || page_is_at_hand(worker->cache, needy))
			return true;
		struct shelf *donor = find_donor(worker->cache, needy);
		if (donor != NULL) {
			rebalance_free_page(worker, donor);
			return true;
		}
		if (expiry_reap(worker, REAP_EFFORT).retired == 0 &&
		    !eviction_drop_deleted(worker, needy) &&
		    (spare >= live_goal || !evict_live(worker, needy)))
			return spare > 0;
	}
}

static bool retire_for_hoard(struct cache_worker *worker) {
	struct shelf *shelf = worker->hoard.shelf;
	uint64_t missing = worker->hoard.wanted - worker->hoard.chunks.count;
	uint64_t goal = MAX(missing, shelf->slab->chunks_per_page / BATCH_PAGE_DIVISOR);
	bool thin =
		slab_spare_chunks(shelf->slab) >= missing && shelf->thin_rounds < THIN_ROUND_LIMIT;
	bool progress = retire_for(worker, shelf, goal, thin ? missing : goal);
	shelf->thin_rounds = slab_spare_chunks(shelf->slab) < goal ? shelf->thin_rounds + 1 : 0;
	return progress;
}

static bool begin_round(struct cache_worker *worker) {
	reader_refresh(&worker->reader);
	flush_if_due(worker);
	return !worker->cache->heap.stalled ||
	       heap_reclaim(&worker->cache->heap, worker->reader.counters);
}

bool room_fill_hoard(struct cache_worker *worker) {
	struct shelf *shelf = worker->hoard.shelf;
	// Otherwise the write would empty its pool and fail all the same.
	if (!hoard_can_fit(worker->cache, &worker->hoard))
		return false;
	unsigned idle_rounds =
		worker->hoard.replaces_own ? REPLACEMENT_IDLE_ROUND_LIMIT : IDLE_ROUND_LIMIT;
	pthread_mutex_lock(&shelf->room_lock);
	bool filled;
	while (!(filled = hoard_fill(worker, REACH_FREE_PAGES)) && idle_rounds > 0 &&
	       begin_round(worker)) {
		if (!retire_for_hoard(worker) && --idle_rounds > 0 && worker->hoard.replaces_own)
			usleep(IDLE_PAUSE_US);
		heap_reclaim(&worker->cache->heap, worker->reader.counters);
	}
	pthread_mutex_unlock(&shelf->room_lock);
	return filled;
}

bool room_fill_reserve(struct cache_worker *worker) {
	while (reserve_is_short(worker->cache))
		if (!begin_round(worker) || !retire_for(worker, NULL, 1, 1))
			return false;
	return true;
}
