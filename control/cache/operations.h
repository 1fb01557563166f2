// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The operations that all three protocols share. Plain gets use common/store/lookup.h instead.
// docs/leases.md gives the outcome of each in each state of a key.
//
// Call them between cache_worker_begin() and cache_worker_end(). One that must wait for memory goes
// offline meanwhile, so any item that the caller held before the call is invalid after it.
// Keys are 1 to KEY_LIMIT_BYTES long.

#pragma once

#include "cache/result.h"
#include "cache/worker.h"

// Turns memcached's exptime into a deadline: 0 is never, up to 30 days is relative, more is a Unix
// time, and a negative one has passed.
uint32_t cache_deadline_s(const struct cache_worker *worker, int64_t exptime);

enum write_mode {
	WRITE_SET,
	WRITE_ADD,
	WRITE_REPLACE,
	WRITE_APPEND,
	WRITE_PREPEND,
	WRITE_LEASE_FILL,
};

struct write_request {
	struct span key;
	struct span value;
	enum write_mode mode;
	uint64_t flags;
	uint32_t deadline_s;
	uint64_t lease_token; // for WRITE_LEASE_FILL
	struct optional compare_cas;
	struct optional chosen_cas; // meta E
	struct optional version; // meta V
	bool stale_if_older; // meta I
	bool create_if_absent; // meta N, when appending or prepending
	bool always_replaces; // ms: in any mode, a value that cannot be stored ends the old one
};

struct cache_result cache_write(struct cache_worker *worker, const struct write_request *request);

// For a write whose value is never passed in, as it is too large or cannot be buffered. If it was
// a set, the old value must go all the same. `status` is CACHE_TOO_LARGE or CACHE_NO_MEMORY.
void cache_abandon_write(struct cache_worker *worker, struct span key, bool was_set,
			 enum cache_status status);

// Voids the lease if the token still holds it. For an abandoned fill, so that others need not wait.
void cache_release_lease(struct cache_worker *worker, struct span key, uint64_t token);

struct delete_request {
	struct span key;
	uint32_t holdoff_s;
	struct optional compare_cas;
	struct optional chosen_cas;
	struct optional version; // leaves a tombstone; CACHE_NOT_STORED below the key's version
	struct optional deadline_s; // meta T: of the tombstone or the stale value
	bool mark_stale; // meta I
	bool empty_value; // meta x
	uint64_t flags; // of the emptied value
};

struct cache_result cache_delete(struct cache_worker *worker, const struct delete_request *request);

struct incr_decr_request {
	struct span key;
	uint64_t delta;
	bool decrement;
	struct optional create_deadline_s; // on a miss, store `initial`
	uint64_t initial;
	struct optional deadline_s;
	struct optional compare_cas;
	struct optional chosen_cas;
};

struct cache_result cache_incr_decr(struct cache_worker *worker,
				    const struct incr_decr_request *request);

// A read that may write: touch, gat and mg.
struct fetch_request {
	struct span key;
	bool is_get; // count it as a get's hit or miss
	bool leave_unmarked; // meta u
	bool may_win; // mg: take the lease on a stale value
	struct optional deadline_s;
	struct optional create_deadline_s; // meta N
	struct optional refresh_before_s; // meta R: win if the value's deadline is earlier
	bool refresh_follows_touch; // R looks at the new deadline, not the previous one
	struct optional chosen_cas;
};

struct cache_result cache_fetch(struct cache_worker *worker, const struct fetch_request *request);

// Where no lease can be recorded, for lack of memory or under a strict plan, the token is one that
// no fill will match: the client reads its database rather than wait for nobody.
struct lease_answer cache_lease_get(struct cache_worker *worker, struct span key);

// Ends everything stored before the deadline, once it comes. Replaces any flush still to come.
void cache_flush(struct cache_worker *worker, uint32_t deadline_s);

// A bounded step of a walk that removes all that the keys with the prefix hold. The walk starts
// with a `position` of 0, and is complete when a step leaves 0 there. A position is a place among
// the hashes, so any number is valid, and means the same after the index has changed size or the
// store has been adopted. False, with `position` unchanged, if the process is out of memory.
bool cache_flush_prefix(struct cache_worker *worker, struct span prefix, uint32_t *position);
