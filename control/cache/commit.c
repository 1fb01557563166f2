// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/commit.h"

#include "cache/pools.h"
#include "cache/room.h"
#include "store/crash_point.h"

static struct cache_result refuse_for_memory(struct entry *entry) {
	struct shelf *shelf = entry->worker->hoard.shelf;
	if (entry->last_try) {
		COUNT(entry->worker->reader.counters, store_no_memory);
		slab_lock(shelf->slab);
		shelf->out_of_memory++;
		slab_unlock(shelf->slab);
	}
	return result_of(CACHE_NO_MEMORY);
}

static const char *broken_rule(struct entry *entry, const struct draft *draft,
			       bool keeps_deadline) {
	// An operation that waits for memory runs again, and must not be warned about twice.
	if (entry->admitted_bytes == draft_value_bytes(draft) + 1)
		return NULL;
	const char *rule = pool_check_value(entry->worker, entry->pool, draft_value_bytes(draft));
	if (rule == NULL && !keeps_deadline)
		rule = pool_check_deadline(entry->worker, entry->pool, draft->deadline_s);
	entry->admitted_bytes = draft_value_bytes(draft) + 1;
	return rule;
}

struct cache_result entry_commit(struct entry *entry, const struct draft *draft,
				 bool keeps_deadline) {
	struct cache_worker *worker = entry->worker;
	if (draft_value_bytes(draft) > worker->cache->settings.value_limit_bytes) {
		COUNT(worker->reader.counters, store_too_large);
		return result_of(CACHE_TOO_LARGE);
	}
	const char *rule = broken_rule(entry, draft, keeps_deadline);
	if (rule != NULL)
		return result_rejected(rule);
	if (!entry_put(entry, draft))
		return refuse_for_memory(entry);
	COUNT(worker->reader.counters, total_items);
	if (entry->guard.item != NULL && !item_awaits_fill(entry->live)) {
		CRASH_POINT(guard_outlives_set);
		entry_remove_guard(entry);
	}
	return (struct cache_result){.item = entry->live,
				     .cas = item_cas(worker->reader.store, entry->live)};
}
