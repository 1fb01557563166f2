// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The threads that use the cache, as RCU readers.

#include "cache/inspect.h"
#include "cache/upkeep.h"
#include "common/base/sanitizer.h"

#include <urcu/urcu-qsbr.h>

// A worker that has left is used again, which keeps its counters.
static struct cache_worker *find_or_add_worker(struct cache *cache) {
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
	pthread_mutex_lock(&cache->workers_lock);
	struct cache_worker *worker = find_or_add_worker(cache);
	if (worker != NULL)
		worker->joined = true;
	pthread_mutex_unlock(&cache->workers_lock);
	if (worker != NULL) {
		urcu_qsbr_register_thread();
		urcu_qsbr_thread_offline();
	}
	return worker;
}

void cache_worker_leave(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	upkeep_settle_entries(worker);
	urcu_qsbr_unregister_thread();
	pthread_mutex_lock(&cache->workers_lock);
	worker->joined = false;
	pthread_mutex_unlock(&cache->workers_lock);
}

void cache_worker_begin(struct cache_worker *worker) {
	urcu_qsbr_thread_online();
	reader_refresh(&worker->reader);
}

void cache_worker_end(struct cache_worker *worker) {
	sanitizer_release(&worker->cache->heap);
	urcu_qsbr_thread_offline();
}

struct reader *cache_worker_reader(struct cache_worker *worker) {
	return &worker->reader;
}

struct cache *cache_worker_cache(struct cache_worker *worker) {
	return worker->cache;
}

void cache_visit_lanes(struct cache *cache,
		       void (*visit)(void *context, struct lane *lane, bool is_data_plane),
		       void *context) {
	pthread_mutex_lock(&cache->workers_lock);
	for (struct cache_worker *worker = cache->workers; worker != NULL; worker = worker->next)
		visit(context, &worker->lane, false);
	pthread_mutex_unlock(&cache->workers_lock);
	for (uint32_t i = 0; i < cache->store.geometry.lane_count; i++)
		visit(context, &cache->store.lanes[i], true);
}
