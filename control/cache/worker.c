// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// workers_lock guards the list of workers. A worker is never freed while the cache is open, so that
// the totals of the counters never fall.

#include "cache/worker.h"

#include "cache/state.h"
#include "common/base/sanitizer.h"

#include <stdlib.h>

bool cache_was_adopted(const struct cache *cache) {
	return cache->adopted;
}

const struct store *cache_store(const struct cache *cache) {
	return &cache->store;
}

const struct cache_settings *cache_settings(const struct cache *cache) {
	return &cache->settings;
}

// A worker that has left is used again.
static struct cache_worker *find_or_add_worker(struct cache *cache) {
	ASSERT(lock_is_held(&cache->workers_lock));
	struct cache_worker *worker = cache->workers;
	while (worker != NULL && worker->joined)
		worker = worker->next;
	if (worker != NULL)
		return worker;
	worker = aligned_alloc(CACHE_LINE_BYTES, sizeof(*worker));
	if (worker == NULL)
		return NULL;
	*worker = (struct cache_worker){.cache = cache, .next = cache->workers};
	reader_init(&worker->reader, &cache->store, &worker->lane);
	cache->workers = worker;
	return worker;
}

struct cache_worker *cache_worker_join(struct cache *cache) {
	lock_take(&cache->workers_lock);
	struct cache_worker *worker = find_or_add_worker(cache);
	if (worker != NULL)
		worker->joined = true;
	lock_release(&cache->workers_lock);
	if (worker != NULL) {
		urcu_qsbr_register_thread();
		urcu_qsbr_thread_offline();
	}
	return worker;
}

void cache_worker_leave(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	cache_worker_sync_item_count(worker);
	urcu_qsbr_unregister_thread();
	lock_take(&cache->workers_lock);
	worker->joined = false;
	lock_release(&cache->workers_lock);
}

void cache_worker_begin(struct cache_worker *worker) {
	// Going online twice would tell a grace period that the items found so far are given up.
	ASSERT(!thread_is_online());
	urcu_qsbr_thread_online();
	reader_refresh(&worker->reader);
}

void cache_worker_end(struct cache_worker *worker) {
	ASSERT(thread_is_online() && held_locks.ranks == 0);
	ASSERT(worker->reservation.chunks.count == 0);
	sanitizer_release(&worker->cache->heap); // pairs with heap_reclaim()
	urcu_qsbr_thread_offline();
}

struct reader *cache_worker_reader(struct cache_worker *worker) {
	return &worker->reader;
}

struct cache *cache_worker_cache(struct cache_worker *worker) {
	return worker->cache;
}

int64_t cache_worker_sync_item_count(struct cache_worker *worker) {
	int change = worker->item_count_change;
	worker->item_count_change = 0;
	return atomic_fetch_add_explicit(&worker->cache->item_count, change, memory_order_relaxed) +
	       change;
}

void cache_visit_lanes(struct cache *cache,
		       void (*visit)(void *context, struct lane *lane, bool is_data_plane),
		       void *context) {
	lock_take(&cache->workers_lock);
	for (struct cache_worker *worker = cache->workers; worker != NULL; worker = worker->next)
		visit(context, &worker->lane, false);
	lock_release(&cache->workers_lock);
	for (uint32_t i = 0; i < cache->store.geometry.lane_count; i++)
		visit(context, &cache->store.lanes[i], true);
}
