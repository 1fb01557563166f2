// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/upkeep.h"

#include "cache/eviction.h"
#include "cache/expiry.h"
#include "cache/flush.h"
#include "cache/room.h"
#include "store/index_write.h"
#include "store/writer.h"

// Of seven slots. Buckets that await their split hold up to twice this.
#define ENTRIES_PER_BUCKET 4
#define SPLITS_PER_STEP 32
// Each is about a millisecond's work.
#define TICK_REAP_EFFORT 32768
#define TICK_PROMOTION_STEPS 8

int64_t upkeep_settle_entries(struct cache_worker *worker) {
	int change = worker->entry_change;
	worker->entry_change = 0;
	return atomic_fetch_add_explicit(&worker->cache->entry_count, change,
					 memory_order_relaxed) +
	       change;
}

static bool index_is_crowded(const struct cache *cache, int64_t entry_count) {
	return entry_count > (int64_t)index_bucket_count(&cache->store) * ENTRIES_PER_BUCKET;
}

void upkeep_after_changes(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	int64_t entry_count = upkeep_settle_entries(worker);
	if (reserve_is_short(cache)) {
		cache_worker_end(worker);
		room_add_to_reserve(worker);
		cache_worker_begin(worker);
	}
	// Once memory is full, eviction itself keeps up with the writes.
	if (worker->hoard.shelf != NULL && heap_has_spare_page(&cache->heap))
		eviction_promote_early(worker, worker->hoard.shelf->slab->label.pool);
	if (!index_is_crowded(cache, entry_count) ||
	    pthread_mutex_trylock(&cache->heap.split_lock) != 0)
		return;
	// Longer chains are a smaller harm than a reserve with nothing left for deletes.
	for (int i = 0; i < SPLITS_PER_STEP && index_is_crowded(cache, entry_count) &&
			!reserve_is_short(cache);
	     i++)
		if (!index_split(&cache->heap))
			break;
	pthread_mutex_unlock(&cache->heap.split_lock);
}

static void log_stall(struct cache *cache, bool stalled) {
	if (stalled && !cache->stall_logged)
		log_warning("the data plane has stalled; no memory is reused, and sets may fail, "
			    "until it moves or ends");
	else if (!stalled && cache->stall_logged)
		log_info("the data plane's stall is over");
	cache->stall_logged = stalled;
}

static void promote_early(struct cache_worker *worker) {
	unsigned steps = 0;
	for (unsigned pool = 0; pool < worker->cache->heap.pool_count; pool++)
		while (steps < TICK_PROMOTION_STEPS && eviction_promote_early(worker, pool))
			steps++;
}

void upkeep_start(struct cache *cache) {
	struct counters unreported = {0};
	heap_reclaim(&cache->heap, &unreported);
}

bool cache_tick(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	store_beat(&cache->store);
	reader_refresh(&worker->reader);
	ages_record(&cache->ages, worker->reader.now_s, cache->next_serial);
	flush_if_due(worker);
	// What is retired during a stall is freed all at once when it ends, while writers wait.
	bool unfinished = !cache->heap.stalled && expiry_reap(worker, TICK_REAP_EFFORT).unfinished;
	log_stall(cache, !heap_reclaim(&cache->heap, worker->reader.counters));
	unfinished |= room_add_to_reserve(worker);
	promote_early(worker);
	upkeep_settle_entries(worker);
	return unfinished;
}
