// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The key's stripe guards all of this. A guard is written before the value that it replaces is
// removed, so that a kill between the two cannot lose a hold-off or a version.

#include "cache/guard.h"

#include "cache/pools.h"
#include "common/store/access.h"
#include "store/crash_point.h"

// The part of a pool that hold-offs may take: for absent keys, and in the place of deleted values.
// The second is larger, since such a hold-off replaces an item that had the memory already.
#define HOLDOFF_ABSENT_DIVISOR 8
#define HOLDOFF_LIMIT_DIVISOR 2

struct guard key_guard(const struct locked_key *locked) {
	if (locked->guard.item == NULL)
		return (struct guard){0};
	const struct reader *reader = &locked->worker->reader;
	struct guard guard = item_guard(locked->guard.item);
	if (!reader_sees_open_lease(reader, locked->guard.item))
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

// Losing a hold-off or a tombstone can let old data back in, so those are evicted last. Losing a
// lease only voids its token, and a deleted value's version could have been evicted with the value.
static enum item_place guard_place(const struct guard *guard) {
	if (guard->holdoff_until_ms != 0 || guard->is_tombstone)
		return PLACE_PROTECTED;
	return guard->version_until_ms != 0 ? PLACE_MAIN : PLACE_SMALL;
}

// A guard with no lease is a delete's, which must work in a full store: it may use the reserve.
bool key_put_guard(struct locked_key *locked, const struct guard *guard) {
	struct item_spec spec = {
		.shape = SHAPE_GUARD,
		.state = guard->lease_until_ms != 0 ? STATE_WON : 0,
		.place = guard_place(guard),
		.may_use_reserve = guard->lease_until_ms == 0,
		.deadline_s = (uint32_t)MIN(howmany(guard_end_ms(guard), 1000), DEADLINE_NEVER),
		.before = {(const char *)guard, sizeof(*guard)},
	};
	return key_put(locked, &spec);
}

void guard_raise_version(struct guard *guard, uint64_t version, bool is_tombstone,
			 uint32_t deadline_s) {
	// A tombstone refuses fills, so it must not take on the lifetime of the value that it ends.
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

bool key_lease_is_open(const struct locked_key *locked) {
	return (locked->live != NULL && (item_state(locked->live) & STATE_WON)) ||
	       reader_sees_open_lease(&locked->worker->reader, locked->guard.item);
}

bool key_lease_is_held_by(const struct locked_key *locked, uint64_t token) {
	return reader_sees_open_lease(&locked->worker->reader, locked->guard.item) &&
	       item_serial(locked->guard.item) == token;
}

void key_void_lease(struct locked_key *locked) {
	if (locked->guard.item == NULL)
		return;
	chunk_change_state(locked->guard.item, STATE_WON, 0);
	struct guard rest = key_guard(locked);
	if (guard_end_ms(&rest) == 0)
		key_remove_guard(locked);
}

bool key_has_higher_version(const struct locked_key *locked, uint64_t version) {
	return key_guard(locked).version > version ||
	       (locked->live != NULL && item_number(locked->live, SHAPE_VERSION) > version);
}

bool key_refuses_fill(const struct locked_key *locked, bool has_version) {
	struct guard guard = key_guard(locked);
	if (guard.holdoff_until_ms != 0)
		COUNT(locked->worker->reader.counters, holdoff_refusals);
	else if (guard.is_tombstone && !has_version)
		COUNT(locked->worker->reader.counters, version_refusals);
	else
		return false;
	return true;
}

// Hold-offs are evicted last, so without a limit a flood of them would empty the pool. At the limit
// a new one is refused, and its client is told. Evicting an old one instead would let a stale value
// in with nobody knowing.
static bool holdoffs_are_at_limit(const struct locked_key *locked) {
	const struct cache *cache = locked->worker->cache;
	if (!cache->pools[locked->pool].evicts)
		return false;
	uint64_t bytes = 0;
	FOR_EACH_CLASS (size_class, cache, locked->pool)
		bytes += gauge_get(&size_class->holdoff_bytes);
	// Free pages are no reason to allow more: expiry frees some all the time in a full cache.
	uint64_t pool_bytes =
		pool_usable_pages(cache, locked->pool) * store_page_bytes(&cache->store);
	return bytes >=
	       pool_bytes / (locked->live == NULL ? HOLDOFF_ABSENT_DIVISOR : HOLDOFF_LIMIT_DIVISOR);
}

// Stores the guard that an invalidation leaves, unless the present one says the same.
static bool record_guard(struct locked_key *locked, struct guard *guard) {
	struct guard present = key_guard(locked);
	guard->lease_until_ms = present.lease_until_ms = 0;
	if (locked->live != NULL && (locked->live->shape & SHAPE_VERSION))
		guard_raise_version(guard, item_number(locked->live, SHAPE_VERSION), false,
				    item_deadline_s(locked->live));
	if (guard->holdoff_until_ms > guard->version_until_ms && present.holdoff_until_ms == 0 &&
	    holdoffs_are_at_limit(locked)) {
		COUNT(locked->worker->reader.counters, holdoff_overflows);
		locked->last_try = true;
		return false;
	}
	return memcmp(guard, &present, sizeof(present)) == 0 ||
	       pool_is_closed(locked->worker->cache, locked->pool) || key_put_guard(locked, guard);
}

bool key_invalidate(struct locked_key *locked, struct guard guard, bool keep_stale) {
	const struct cache_worker *worker = locked->worker;
	bool recorded = record_guard(locked, &guard);
	if (!recorded && !locked->last_try)
		return false;
	key_void_lease(locked);
	if (locked->guard.item != NULL)
		CRASH_POINT(guard_precedes_delete);
	access_note_delete(&locked->worker->reader, locked->hash, locked->live);
	uint64_t stale_s = worker->cache->settings.stale_s;
	if (locked->live != NULL && keep_stale && stale_s > 0 &&
	    !(locked->live->shape & SHAPE_PLACEHOLDER))
		key_hide_value(locked, worker->reader.now_s + (uint32_t)stale_s);
	else if (locked->live != NULL)
		key_remove_value(locked);
	return recorded;
}
