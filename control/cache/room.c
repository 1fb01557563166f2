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
// Once a request has reached REQUEUE_LIMIT, it makes do with a batch of this many chunks.
#define LEAST_BATCH 16
// With nothing to evict, memory can still come back from a write that is under way elsewhere.
#define IDLE_ROUND_LIMIT 2
#define REPLACEMENT_IDLE_ROUND_LIMIT 500
#define IDLE_PAUSE_US 100

// What one request has spent on finding memory, and what it may still spend on dead items.
struct search {
	struct eviction eviction;
	int64_t reap_effort;
};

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
static bool evict_from_borrower(struct eviction *eviction) {
	struct cache *cache = eviction->worker->cache;
	unsigned borrower = 0;
	int64_t most_pages = 0;
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
		if (cache->pools[pool].evicts && pages_past_share(cache, pool) > most_pages) {
			borrower = pool;
			most_pages = pages_past_share(cache, pool);
		}
	return most_pages > 0 && eviction_step(eviction, borrower);
}

static bool evict_live(struct eviction *eviction) {
	struct cache *cache = eviction->worker->cache;
	if (eviction->needy == NULL)
		return evict_from_borrower(eviction);
	unsigned pool = eviction->needy->slab->label.pool;
	bool evicts = cache->pools[pool].evicts;
	if (pages_past_share(cache, pool) < 0)
		return evict_from_borrower(eviction) || (evicts && eviction_step(eviction, pool));
	return evicts && (eviction_step(eviction, pool) || evict_from_borrower(eviction));
}

static struct shelf *find_donor(struct cache *cache, const struct shelf *needy) {
	struct shelf *donor = NULL;
	for (unsigned pool = 0; donor == NULL && pool < cache->heap.pool_count; pool++)
		if (shelf_may_take_from(cache, needy, pool))
			donor = rebalance_find_donor(cache, pool, needy);
	return donor;
}

// Another thread may have freed a page since this one found none.
static bool page_is_at_hand(const struct cache *cache, const struct shelf *needy) {
	if (needy == NULL)
		return !reserve_is_short(cache);
	return heap_has_spare_page(&cache->heap) &&
	       heap_pool_may_grow(&cache->heap, needy->slab->label.pool);
}

// Its effort is enough to remove a page's worth of the smallest items, or the request's if that is
// more, with some to spare.
static struct search start_search(struct cache_worker *worker, struct shelf *needy,
				  uint64_t wanted_bytes) {
	uint64_t items =
		MAX(store_page_bytes(&worker->cache->store), wanted_bytes) / CACHE_LINE_BYTES;
	return (struct search){{.worker = worker, .needy = needy},
			       (int64_t)(items + SPREAD_LIMIT) * REMOVAL_EFFORT};
}

// False if it found none, or may look no further.
static bool retire_dead(struct search *search) {
	struct eviction *eviction = &search->eviction;
	if (search->reap_effort <= 0)
		return false;
	struct expiry_step step = expiry_reap(eviction->worker, REAP_EFFORT);
	search->reap_effort -= step.effort;
	eviction->removed += step.retired;
	if (step.retired > 0)
		return true;
	uint64_t removed_before = eviction->removed;
	bool found = eviction_drop_dead(eviction, PLACE_DELETED);
	search->reap_effort -= (int64_t)(eviction->removed - removed_before) * REMOVAL_EFFORT;
	return found;
}

// Retires until the needy shelf has `goal` spare chunks, or frees a page. Live items go only while
// it has fewer than `live_goal`. False if there was nothing to do.
static bool retire_for(struct search *search, uint64_t goal, uint64_t live_goal) {
	struct eviction *eviction = &search->eviction;
	struct cache *cache = eviction->worker->cache;
	struct shelf *needy = eviction->needy;
	eviction->last_shelf = NULL;
	for (;;) {
		uint64_t spare = needy ? slab_spare_chunks(needy->slab) : 0;
		if (spare >= goal || eviction_should_stop(eviction) ||
		    page_is_at_hand(cache, needy))
			return true;
		struct shelf *donor = find_donor(cache, needy);
		if (donor != NULL) {
			rebalance_free_page(eviction->worker, donor);
			return true;
		}
		if (retire_dead(search))
			continue;
		// Where nothing may be evicted, the limit on effort must not fail a write that dead
		// items at the fronts of the queues have room for.
		if (spare >= live_goal ||
		    !(evict_live(eviction) || eviction_drop_dead(eviction, PLACE_LAST)))
			return spare > 0;
	}
}

static bool retire_for_hoard(struct search *search) {
	const struct hoard *hoard = &search->eviction.worker->hoard;
	struct shelf *shelf = hoard->shelf;
	uint64_t missing = hoard->wanted - hoard->chunks.count;
	uint64_t goal = MAX(missing, shelf->slab->chunks_per_page / BATCH_PAGE_DIVISOR);
	bool thin =
		slab_spare_chunks(shelf->slab) >= missing && shelf->thin_rounds < THIN_ROUND_LIMIT;
	search->eviction.least_spare = MAX(missing, LEAST_BATCH);
	bool progress = retire_for(search, goal, thin ? missing : goal);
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
	struct search search = start_search(
		worker, shelf, (uint64_t)worker->hoard.wanted * shelf->slab->chunk_bytes);
	fair_lock_after_waiter(&shelf->room_lock);
	bool filled;
	while (!(filled = hoard_fill(worker, REACH_FREE_PAGES)) && idle_rounds > 0 &&
	       begin_round(worker)) {
		if (!retire_for_hoard(&search) && --idle_rounds > 0 && worker->hoard.replaces_own)
			usleep(IDLE_PAUSE_US);
		heap_reclaim(&worker->cache->heap, worker->reader.counters);
	}
	fair_unlock(&shelf->room_lock);
	return filled;
}

bool room_add_to_reserve(struct cache_worker *worker) {
	struct search search = start_search(worker, NULL, 0);
	return reserve_is_short(worker->cache) && begin_round(worker) && retire_for(&search, 1, 1);
}
