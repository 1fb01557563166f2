// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// delete and md, with hold-offs and tombstones.

#include "cache/commit.h"
#include "cache/guard.h"

// Meta's I and x leave a live value behind, with a new CAS.
static struct cache_result rewrite_value(struct entry *entry,
					 const struct delete_request *request) {
	struct draft draft = draft_like(entry->live);
	draft.chosen_cas = request->chosen_cas;
	draft.state = request->mark_stale ? STATE_STALE : 0;
	if (request->empty_value) {
		draft.copied = NULL;
		draft.flags = request->flags;
		draft.deadline_s = DEADLINE_NEVER;
	}
	if (request->deadline_s.given)
		draft.deadline_s = (uint32_t)request->deadline_s.value;
	entry_void_lease(entry);
	struct cache_result result =
		entry_commit(entry, &draft, draft.deadline_s == item_deadline_s(entry->live));
	if (result.status == CACHE_OK || entry_will_retry(entry, result))
		return result;
	// An invalidation must not fail. Without the copy it is a plain delete.
	entry->last_try = true;
	return result_of(entry_invalidate(entry, entry_guard(entry), true) ? CACHE_OK
									   : CACHE_NO_MEMORY);
}

// A tombstone of the same version is no obstacle: the delete then only lengthens its life.
static bool holds_higher_version(const struct entry *entry, uint64_t version) {
	return (entry_guard(entry).version > version ||
		(entry->live != NULL && item_number(entry->live, SHAPE_VERSION) > version));
}

static struct guard guard_after(const struct entry *entry, const struct delete_request *request) {
	struct guard guard = entry_guard(entry);
	if (request->holdoff_s != 0)
		guard.holdoff_until_ms =
			MAX(guard.holdoff_until_ms,
			    entry->worker->reader.now_ms + request->holdoff_s * 1000ULL);
	if (request->version.given)
		guard_raise_version(&guard, request->version.value, true,
				    request->deadline_s.given ? (uint32_t)request->deadline_s.value
							      : DEADLINE_NEVER);
	return guard;
}

static struct cache_result delete_entry(struct entry *entry, const void *argument) {
	const struct delete_request *request = argument;
	bool found = entry->live != NULL;
	if (request->compare_cas.given &&
	    (!found || !entry_has_cas(entry, request->compare_cas.value)))
		return result_of(found ? CACHE_EXISTS : CACHE_NOT_FOUND);
	if (request->version.given && holds_higher_version(entry, request->version.value)) {
		COUNT(entry->worker->reader.counters, version_refusals);
		return result_of(CACHE_NOT_STORED);
	}
	if (found && !request->version.given && (request->mark_stale || request->empty_value))
		return rewrite_value(entry, request);
	if (!entry_invalidate(entry, guard_after(entry, request), true))
		return result_of(CACHE_NO_MEMORY);
	return result_of(found || request->version.given ? CACHE_OK : CACHE_NOT_FOUND);
}

struct cache_result cache_delete(struct cache_worker *worker,
				 const struct delete_request *request) {
	return entry_run(worker, request->key, delete_entry, request);
}
