// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// lease-get's side of leases. The fill is in write.c.

#include "cache/guard.h"
#include "cache/pools.h"
#include "common/proto/answer.h"

// A lease that mg has won lasts as long as its item, which may be for ever. So the first lease-get
// to meet one moves it into a guard, where it ends with --lease-seconds. Its holder can still fill
// the key, by the item's CAS. False if memory is short.
static bool limit_meta_lease(struct entry *entry, struct guard guard) {
	guard.lease_until_ms = MIN(guard.lease_until_ms, item_deadline_s(entry->live) * 1000ULL);
	if (!entry_put_guard(entry, &guard))
		return false;
	chunk_change_state(entry->live, STATE_WON, 0);
	return true;
}

static struct cache_result grant_lease(struct entry *entry, UNUSED const void *request) {
	struct cache_worker *worker = entry->worker;
	struct guard guard = entry_guard(entry);
	guard.lease_until_ms = worker->reader.now_ms + worker->cache->settings.lease_s * 1000;
	if (item_has_meta_lease(entry->live) && !limit_meta_lease(entry, guard) && !entry->last_try)
		return result_of(CACHE_NO_MEMORY);
	struct lease_answer answer;
	// Another worker may have filled the key or won its lease since the caller looked.
	if (reader_lease_get(&worker->reader, entry->key, entry->hash, &answer))
		return (struct cache_result){.item = answer.item, .number = answer.token};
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
