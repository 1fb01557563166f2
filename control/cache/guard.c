// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/guard.h"

#include "cache/draft.h"
#include "cache/pools.h"
#include "store/crash_point.h"

// The part of a pool that hold-offs may take for absent keys, and in the place of deleted values.
#define HOLDOFF_ABSENT_DIVISOR 8
#define HOLDOFF_LIMIT_DIVISOR 2

struct guard entry_guard(const struct entry *entry) {
	if (entry->guard.item == NULL)
		return (struct guard){0};
	const struct reader *reader = &entry->worker->reader;
	struct guard guard = item_guard(entry->guard.item);
	if (!reader_sees_open_lease(reader, entry->guard.item))
		guard.lease_until_ms = 0;
	if (guard.holdoff_until_ms <= reader->now_ms)
		guard.holdoff_until_ms = 0;
	if (guard.version_until_ms <= reader->now_ms)
		guard.version = guard.version_until_ms = guard.is_tombstone = 0;
	return guard;
}

static uint64_t guard_end_ms(const struct guard *guard) {
	return MAX(guard->lease_until_ms, MAX(guard->holdoff_until_ms, guard->version_until_ms));
}

// Losing a hold-off or a tombstone can let old data back in. Losing a lease only voids its token,
// and a deleted value's version could have been evicted with the value.
static enum item_place guard_place(const struct guard *guard) {
	if (guard->holdoff_until_ms != 0 || guard->is_tombstone)
		return PLACE_LAST;
	return guard->version_until_ms != 0 ? PLACE_MAIN : PLACE_SMALL;
}

bool entry_put_guard(struct entry *entry, const struct guard *guard) {
	struct draft draft = {
		.shape = SHAPE_GUARD,
		.state = guard->lease_until_ms != 0 ? STATE_WON : 0,
		.place = guard_place(guard),
		.may_use_reserve = guard->lease_until_ms == 0,
		.deadline_s = (uint32_t)MIN(howmany(guard_end_ms(guard), 1000), DEADLINE_NEVER),
		.before = {(const char *)guard, sizeof(*guard)},
	};
	return entry_put(entry, &draft);
}

void guard_raise_version(struct guard *guard, uint64_t version, bool is_tombstone,
			 uint32_t deadline_s) {
	// A tombstone bars fills, so it must not take on the life of the value that it buries.
	if (guard->is_tombstone && !is_tombstone && version <= guard->version)
		return;
	if (is_tombstone && !guard->is_tombstone)
		guard->version_until_ms = 0;
	if (guard->version_until_ms == 0 || version > guard->version) {
		guard->version = version;
		guard->is_tombstone = is_tombstone;
	} else if (version == guard->version) {
		guard->is_tombstone |= is_tombstone;
	}
	guard->version_until_ms = MAX(guard->version_until_ms, deadline_s * 1000ULL);
}

bool entry_lease_is_open(const struct entry *entry) {
	return (entry->live != NULL && (item_state(entry->live) & STATE_WON)) ||
	       reader_sees_open_lease(&entry->worker->reader, entry->guard.item);
}

bool entry_lease_is_held_by(const struct entry *entry, uint64_t token) {
	return reader_sees_open_lease(&entry->worker->reader, entry->guard.item) &&
	       item_serial(entry->guard.item) == token;
}

void entry_void_lease(struct entry *entry) {
	if (entry->guard.item == NULL)
		return;
	chunk_change_state(entry->guard.item, STATE_WON, 0);
	struct guard rest = entry_guard(entry);
	if (guard_end_ms(&rest) == 0)
		entry_remove_guard(entry);
}

bool entry_outranks(const struct entry *entry, uint64_t version) {
	struct guard guard = entry_guard(entry);
	return (entry->live != NULL && item_number(entry->live, SHAPE_VERSION) > version) ||
	       guard.version > version || (guard.is_tombstone && guard.version == version);
}

bool entry_bars_fill(const struct entry *entry, bool has_version) {
	struct guard guard = entry_guard(entry);
	if (guard.holdoff_until_ms != 0)
		COUNT(entry->worker->reader.counters, holdoff_refusals);
	else if (guard.is_tombstone && !has_version)
		COUNT(entry->worker->reader.counters, version_refusals);
	else
		return false;
	return true;
}

// Hold-offs are evicted last, so without a limit a flood of them would empty the pool. At the limit
// a new one is refused, which its client is told. Evicting an old one would let a stale value in
// with nobody knowing.
static bool holdoffs_are_at_limit(const struct entry *entry) {
	const struct cache *cache = entry->worker->cache;
	if (!cache->pools[entry->pool].evicts)
		return false;
	uint64_t bytes = 0;
	FOR_EACH_SHELF (shelf, cache, entry->pool)
		bytes += gauge_get(&shelf->holdoff_bytes);
	uint64_t pages = MAX(heap_share_pages(&cache->heap, entry->pool),
			     gauge_get(&cache->heap.pools[entry->pool].count));
	// Free pages are no reason to allow more: expiry frees some all the time in a full cache.
	return bytes >=
	       pages * store_page_bytes(&cache->store) /
		       (entry->live == NULL ? HOLDOFF_ABSENT_DIVISOR : HOLDOFF_LIMIT_DIVISOR);
}

static bool record_guard(struct entry *entry, struct guard *guard) {
	struct guard present = entry_guard(entry);
	guard->lease_until_ms = present.lease_until_ms = 0;
	if (entry->live != NULL && (entry->live->shape & SHAPE_VERSION))
		guard_raise_version(guard, item_number(entry->live, SHAPE_VERSION), false,
				    item_deadline_s(entry->live));
	if (guard->holdoff_until_ms > guard->version_until_ms && present.holdoff_until_ms == 0 &&
	    holdoffs_are_at_limit(entry)) {
		COUNT(entry->worker->reader.counters, holdoff_overflows);
		entry->last_try = true;
		return false;
	}
	return memcmp(guard, &present, sizeof(present)) == 0 ||
	       pool_is_closed(entry->worker->cache, entry->pool) || entry_put_guard(entry, guard);
}

bool entry_invalidate(struct entry *entry, struct guard guard, bool keep_stale) {
	const struct cache_worker *worker = entry->worker;
	bool recorded = record_guard(entry, &guard);
	if (!recorded && !entry->last_try)
		return false;
	entry_void_lease(entry);
	if (entry->guard.item != NULL)
		CRASH_POINT(guard_precedes_delete);
	uint64_t stale_s = worker->cache->settings.stale_s;
	if (entry->live != NULL && keep_stale && stale_s > 0 &&
	    !(entry->live->shape & SHAPE_PLACEHOLDER))
		entry_hide_value(entry, worker->reader.now_s + (uint32_t)stale_s);
	else if (entry->live != NULL)
		entry_remove_value(entry);
	return recorded;
}
