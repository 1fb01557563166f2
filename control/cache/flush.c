// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/flush.h"

#include "cache/operations.h"
#include "store/crash_point.h"

// With every stripe held no write is half done, so none can carry an old value past the flush.
static void lock_all_stripes(struct heap *heap) {
	for (unsigned i = 0; i < STRIPE_COUNT; i++)
		fair_lock(heap_stripe(heap, i));
}

static void unlock_all_stripes(struct heap *heap) {
	for (unsigned i = 0; i < STRIPE_COUNT; i++)
		fair_unlock(heap_stripe(heap, i));
}

static void flush_now(struct cache *cache) {
	struct store_header *header = cache->store.header;
	header->flushed_below_serial = cache->next_serial;
	CRASH_POINT(flush_half_done);
	// Pairs with reader_flush_is_due().
	atomic_store_explicit(&header->flush_deadline_s, 0, memory_order_release);
	cache->expiry.flushed = true;
}

void flush_if_due(struct cache_worker *worker) {
	if (LIKELY(!reader_flush_is_due(&worker->reader)))
		return;
	lock_all_stripes(&worker->cache->heap);
	if (reader_flush_is_due(&worker->reader))
		flush_now(worker->cache);
	unlock_all_stripes(&worker->cache->heap);
}

void cache_flush(struct cache_worker *worker, uint32_t deadline_s) {
	struct cache *cache = worker->cache;
	lock_all_stripes(&cache->heap);
	reader_refresh(&worker->reader);
	// A flush that is due has already hidden items, and a later one must not bring them back.
	if (deadline_s <= worker->reader.now_s || reader_flush_is_due(&worker->reader))
		flush_now(cache);
	if (deadline_s > worker->reader.now_s)
		cache->store.header->flush_deadline_s = deadline_s;
	unlock_all_stripes(&cache->heap);
}

void cache_empty(struct cache_worker *worker, const char *reason) {
	cache_worker_begin(worker);
	cache_flush(worker, 0);
	cache_worker_end(worker);
	log_warning("%s; the cache has been emptied", reason);
}
