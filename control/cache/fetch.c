// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads that may write: touch, gat, and mg with meta's side of leases.

#include "cache/commit.h"
#include "cache/guard.h"
#include "cache/pools.h"

static struct cache_result create_placeholder(struct entry *entry,
					      const struct fetch_request *request) {
	struct draft draft = {
		.shape = SHAPE_PLACEHOLDER,
		.state = STATE_WON,
		.deadline_s = (uint32_t)request->create_deadline_s.value,
		.chosen_cas = request->chosen_cas,
	};
	// If lease-get's holder has the lease, the placeholder ends with it and nobody wins here.
	uint64_t lease_until_ms = entry_guard(entry).lease_until_ms;
	if (lease_until_ms != 0) {
		draft.state = 0;
		draft.deadline_s = MIN(draft.deadline_s, (uint32_t)howmany(lease_until_ms, 1000));
	}
	struct cache_result result = entry_commit(entry, &draft, false);
	result.previous_deadline_s = DEADLINE_NEVER;
	result.created = true;
	result.won = result.status == CACHE_OK && lease_until_ms == 0;
	result.already_won = lease_until_ms != 0;
	return result;
}

// A placeholder is won as it is made, unless lease-get's holder had the lease then.
static bool deserves_lease(const struct item *item, const struct fetch_request *request,
			   uint32_t previous_deadline_s) {
	uint32_t deadline_s =
		request->refresh_follows_touch ? item_deadline_s(item) : previous_deadline_s;
	return item_awaits_fill(item) ||
	       (request->refresh_before_s.given && deadline_s < request->refresh_before_s.value);
}

static struct cache_result fetch_value(struct entry *entry, const struct fetch_request *request) {
	struct item *item = entry->live;
	struct cache_result result = {
		.item = item,
		.cas = item_cas(entry->worker->reader.store, item),
		.previous_deadline_s = item_deadline_s(item),
		.fetched_before = slot_mark(entry->value.slot) & MARK_FETCHED,
		.stale = item_state(item) & STATE_STALE,
		.already_won = entry_lease_is_open(entry),
	};
	if (request->deadline_s.given) {
		const char *rule = pool_check_deadline(entry->worker, entry->pool,
						       (uint32_t)request->deadline_s.value);
		if (rule != NULL)
			return result_rejected(rule);
		entry_set_deadline(entry, (uint32_t)request->deadline_s.value);
	}
	result.won = request->may_win && !result.already_won &&
		     deserves_lease(item, request, result.previous_deadline_s);
	if (result.won)
		chunk_change_state(item, STATE_WON, STATE_WON);
	return result;
}

static struct cache_result fetch_entry(struct entry *entry, const void *argument) {
	const struct fetch_request *request = argument;
	struct reader *reader = &entry->worker->reader;
	bool found = entry->live != NULL;
	struct cache_result result = result_of(CACHE_NOT_FOUND);
	if (found)
		result = fetch_value(entry, request);
	else if (request->create_deadline_s.given)
		result = create_placeholder(entry, request);
	if (entry_will_retry(entry, result))
		return result;
	if (result.status == CACHE_OK && !request->leave_unmarked)
		reader_mark(entry->value.slot);
	COUNT_MANY(reader->counters, lease_grants, result.won);
	COUNT_MANY(reader->counters, lease_waits, result.already_won);
	if (request->is_get && found)
		reader_count_hit(reader, entry->live);
	else if (request->is_get)
		reader_count_miss(reader, entry->key, NULL);
	return result;
}

struct cache_result cache_fetch(struct cache_worker *worker, const struct fetch_request *request) {
	return entry_run(worker, request->key, fetch_entry, request);
}
