// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// lease-get's side of leases. The fill is in write.c.

#include "cache/guard.h"
#include "cache/pools.h"

static struct cache_result grant_lease(struct entry *entry, UNUSED const void *request) {
	struct cache_worker *worker = entry->worker;
	struct lease_answer answer;
	// Another worker may have filled the key or won its lease since the caller looked.
	if (reader_lease_get(&worker->reader, entry->key, entry->hash, &answer))
		return (struct cache_result){.item = answer.item, .number = answer.token};
	struct guard guard = entry_guard(entry);
	guard.lease_until_ms = worker->reader.now_ms + worker->cache->settings.lease_s * 1000;
	bool closed = pool_is_closed(worker->cache, entry->pool);
	bool recorded = !closed && entry_put_guard(entry, &guard);
	if (!recorded && !closed && !entry->last_try)
		return result_of(CACHE_NO_MEMORY);
	COUNT_MANY(worker->reader.counters, lease_grants, recorded);
	reader_count_miss(&worker->reader, entry->key, NULL);
	return (struct cache_result){
		.item = reader_stale_value(&worker->reader, entry->value.item),
		.number = recorded ? item_serial(entry->guard.item) : entry_take_serial(entry),
	};
}

struct lease_answer cache_lease_get(struct cache_worker *worker, struct span key) {
	struct lease_answer answer;
	if (reader_lease_get(&worker->reader, key, store_hash(worker->reader.store, key), &answer))
		return answer;
	struct cache_result result = entry_run(worker, key, grant_lease, NULL);
	return (struct lease_answer){result.number, result.item};
}

static struct cache_result release_lease(struct entry *entry, const void *token) {
	if (entry_lease_is_held_by(entry, *(const uint64_t *)token))
		entry_void_lease(entry);
	return result_of(CACHE_OK);
}

void cache_release_lease(struct cache_worker *worker, struct span key, uint64_t token) {
	entry_run(worker, key, release_lease, &token);
}
