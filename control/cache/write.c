// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The storage commands.

#include "cache/commit.h"
#include "cache/guard.h"

#define RELATIVE_EXPTIME_LIMIT_S (30 * 24 * 3600)
#define DEADLINE_PAST 1

uint32_t cache_deadline_s(const struct cache_worker *worker, int64_t exptime) {
	if (exptime == 0)
		return DEADLINE_NEVER;
	int64_t ttl_s = exptime > RELATIVE_EXPTIME_LIMIT_S
				? exptime - (int64_t)(clock_wall_ms() / 1000)
				: exptime;
	if (ttl_s <= 0)
		return DEADLINE_PAST;
	return worker->reader.now_s +
	       (uint32_t)MIN(ttl_s, DEADLINE_NEVER - 1 - worker->reader.now_s);
}

static bool is_joining(const struct write_request *request) {
	return request->mode == WRITE_APPEND || request->mode == WRITE_PREPEND;
}

// As in memcached, add ignores a CAS, and to append and prepend 0 means none.
static bool compares_cas(const struct write_request *request) {
	return request->compare_cas.given && request->mode != WRITE_ADD &&
	       (request->compare_cas.value != 0 || !is_joining(request));
}

static bool is_plain_set(const struct write_request *request) {
	return request->mode == WRITE_SET && !compares_cas(request);
}

// Meta's I lets a write with an outdated CAS in, as a stale value.
static bool lands_stale(const struct entry *entry, const struct write_request *request) {
	return request->stale_if_older && compares_cas(request) && !is_joining(request) &&
	       entry->live != NULL && request->compare_cas.value != 0 &&
	       request->compare_cas.value < item_cas(entry->worker->reader.store, entry->live);
}

static bool is_from_lease_holder(const struct entry *entry, const struct write_request *request) {
	if (request->mode == WRITE_LEASE_FILL)
		return entry_lease_is_held_by(entry, request->lease_token);
	return entry->live != NULL && item_awaits_fill(entry->live) && compares_cas(request) &&
	       entry_has_cas(entry, request->compare_cas.value);
}

// What memcached itself would say to the write.
static enum cache_status check_mode(const struct entry *entry,
				    const struct write_request *request) {
	if (request->mode == WRITE_LEASE_FILL)
		return is_from_lease_holder(entry, request) ? CACHE_OK : CACHE_NOT_STORED;
	if (entry->live != NULL) {
		if (compares_cas(request) && !entry_has_cas(entry, request->compare_cas.value) &&
		    !lands_stale(entry, request))
			return CACHE_EXISTS;
		return request->mode == WRITE_ADD ? CACHE_NOT_STORED : CACHE_OK;
	}
	if (is_joining(request))
		return request->create_if_absent ? CACHE_OK : CACHE_NOT_STORED;
	if (compares_cas(request))
		return CACHE_NOT_FOUND;
	return request->mode == WRITE_REPLACE ? CACHE_NOT_STORED : CACHE_OK;
}

static enum cache_status check_guards(const struct entry *entry,
				      const struct write_request *request) {
	if (!is_plain_set(request) && entry_bars_fill(entry, request->version.given))
		return CACHE_NOT_STORED;
	if (request->version.given && entry_outranks(entry, request->version.value)) {
		COUNT(entry->worker->reader.counters, version_refusals);
		return CACHE_NOT_STORED;
	}
	return CACHE_OK;
}

static struct cache_result join_values(struct entry *entry, const struct write_request *request) {
	struct draft draft = draft_like(entry->live);
	draft.shape = draft.state = 0;
	draft.chosen_cas = request->chosen_cas;
	if (request->version.given)
		draft.version = request->version;
	*(request->mode == WRITE_APPEND ? &draft.after : &draft.before) = request->value;
	struct cache_result result = entry_commit(entry, &draft, true);
	return result.status == CACHE_TOO_LARGE ? result_of(CACHE_NOT_STORED) : result;
}

static struct cache_result store_value(struct entry *entry, const struct write_request *request) {
	if (is_joining(request) && entry->live != NULL)
		return join_values(entry, request);
	struct draft draft = {
		.deadline_s = request->deadline_s,
		.flags = request->flags,
		.version = request->version,
		.chosen_cas = request->chosen_cas,
		.before = request->value,
	};
	bool stale = lands_stale(entry, request);
	if (stale) {
		draft.state = STATE_STALE | (item_state(entry->live) & STATE_WON);
		draft.deadline_s = item_deadline_s(entry->live);
	}
	return entry_commit(entry, &draft, stale);
}

// So that the next miss need not wait for a fill that will not come.
static void release_lease(struct entry *entry, const struct write_request *request) {
	entry_void_lease(entry);
	if (request->mode == WRITE_LEASE_FILL)
		return;
	if (entry->live->shape & SHAPE_PLACEHOLDER)
		entry_remove_value(entry);
	else
		chunk_change_state(entry->live, STATE_WON, 0);
}

// The client meant the old value to go, and may never read the error.
static struct cache_result fail_set(struct entry *entry, UNUSED const void *request) {
	// The failure is settled, so the old version's guard makes do with what memory is at hand.
	entry->last_try = true;
	entry_invalidate(entry, entry_guard(entry), false);
	return result_of(CACHE_OK);
}

static struct cache_result write_entry(struct entry *entry, const void *argument) {
	const struct write_request *request = argument;
	bool from_holder = is_from_lease_holder(entry, request);
	struct cache_result result = result_of(check_mode(entry, request));
	if (result.status == CACHE_OK)
		result.status = check_guards(entry, request);
	bool admitted = result.status == CACHE_OK;
	if (admitted)
		result = store_value(entry, request);
	if (entry_will_retry(entry, result))
		return result;
	bool stored = result.status == CACHE_OK;
	if (from_holder || request->mode == WRITE_LEASE_FILL) {
		COUNT_MANY(entry->worker->reader.counters, lease_fills, stored);
		COUNT_MANY(entry->worker->reader.counters, lease_fills_refused, !stored);
	}
	if (!stored && from_holder)
		release_lease(entry, request);
	else if (!stored && admitted && (is_plain_set(request) || request->always_replaces))
		fail_set(entry, NULL);
	return result;
}

struct cache_result cache_write(struct cache_worker *worker, const struct write_request *request) {
	return entry_run(worker, request->key, write_entry, request);
}

void cache_abandon_write(struct cache_worker *worker, struct span key, bool was_set,
			 enum cache_status status) {
	if (status == CACHE_TOO_LARGE)
		COUNT(worker->reader.counters, store_too_large);
	else
		COUNT(worker->reader.counters, store_no_memory);
	if (was_set)
		entry_run(worker, key, fail_set, NULL);
}
