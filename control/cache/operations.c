// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What each command does to a key. Every run_*() function is a key_operation: it runs with the
// key's stripe held, and runs again if it had to wait for memory.

#include "cache/operations.h"

#include "cache/expiry.h"
#include "cache/guard.h"
#include "cache/inspect.h"
#include "cache/pools.h"
#include "common/base/buffer.h"
#include "common/store/access.h"
#include "common/store/lookup.h"
#include "store/crash_point.h"

#include <ctype.h>

#define DEADLINE_PAST 1
// Twenty digits, and the spaces that memcached allows around them.
#define NUMBER_LIMIT_BYTES 256
// A millisecond or two of flush_prefix, in the units of expiry.h. Looking at an item counts as 1.
#define PREFIX_STEP_EFFORT 16384
#define BUCKET_EFFORT 2

uint32_t cache_deadline_s(const struct cache_worker *worker, int64_t exptime) {
	if (exptime == 0)
		return DEADLINE_NEVER;
	int64_t ttl_s = exptime > EXPTIME_RELATIVE_LIMIT_S
				? exptime - (int64_t)(clock_wall_ms() / 1000)
				: exptime;
	if (ttl_s <= 0)
		return DEADLINE_PAST;
	return worker->reader.now_s +
	       (uint32_t)MIN(ttl_s, DEADLINE_NEVER - 1 - worker->reader.now_s);
}

// A CAS of 0 matches nothing, as in memcached.
static bool has_cas(const struct locked_key *locked, uint64_t cas) {
	return cas != 0 && item_cas(&locked->worker->cache->store, locked->live) == cas;
}

static struct cache_result result_rejected(const char *rule) {
	return (struct cache_result){.status = CACHE_REJECTED, .rule = rule};
}

// Whether an operation must return this result as it is, in order to be run again.
static bool will_retry(const struct locked_key *locked, struct cache_result result) {
	return result.status == CACHE_NO_MEMORY && !locked->last_try;
}

static struct cache_result refuse_for_memory(struct locked_key *locked) {
	struct size_class *size_class = locked->worker->reservation.size_class;
	if (locked->last_try) {
		COUNT(locked->worker->reader.counters, store_no_memory);
		lock_take(&size_class->slab->lock);
		size_class->out_of_memory++;
		lock_release(&size_class->slab->lock);
	}
	return result_of(CACHE_NO_MEMORY);
}

// The text of a pool's rule that rejects the value, or NULL.
static const char *broken_rule(struct locked_key *locked, const struct item_spec *spec,
			       bool keeps_deadline) {
	size_t value_bytes = item_spec_value_bytes(spec);
	// An operation that waits for memory runs again, and must not be warned about twice.
	if (locked->checked_bytes.given && locked->checked_bytes.value == value_bytes)
		return NULL;
	locked->checked_bytes = (struct optional){true, value_bytes};
	const char *rule = pool_check_value(locked->worker, locked->pool, value_bytes);
	if (rule == NULL && !keeps_deadline)
		rule = pool_check_deadline(locked->worker, locked->pool, spec->deadline_s);
	return rule;
}

// The last step of every operation that stores a value: the limits, the pool's rules, the write.
// With `keeps_deadline`, the deadline is the old value's, which has passed the rules already. A
// value that does not await a fill ends the key's lease, hold-off and tombstone.
static struct cache_result commit(struct locked_key *locked, const struct item_spec *spec,
				  bool keeps_deadline) {
	struct cache_worker *worker = locked->worker;
	if (item_spec_value_bytes(spec) > worker->cache->settings.value_limit_bytes) {
		COUNT(worker->reader.counters, store_too_large);
		return result_of(CACHE_TOO_LARGE);
	}
	const char *rule = broken_rule(locked, spec, keeps_deadline);
	if (rule != NULL)
		return result_rejected(rule);
	if (!key_put(locked, spec))
		return refuse_for_memory(locked);
	COUNT(worker->reader.counters, total_items);
	if (locked->guard.item != NULL && !item_awaits_fill(locked->live)) {
		CRASH_POINT(guard_outlives_set);
		key_remove_guard(locked);
	}
	return (struct cache_result){.item = locked->live,
				     .cas = item_cas(worker->reader.store, locked->live)};
}

// set, add, replace, append, prepend, cas, lease-set and ms.

static bool concatenates(const struct write_request *request) {
	return request->mode == WRITE_APPEND || request->mode == WRITE_PREPEND;
}

// As in memcached, add ignores a CAS, and to append and prepend a CAS of 0 means none.
static bool compares_cas(const struct write_request *request) {
	return request->compare_cas.given && request->mode != WRITE_ADD &&
	       (request->compare_cas.value != 0 || !concatenates(request));
}

static bool is_plain_set(const struct write_request *request) {
	return request->mode == WRITE_SET && !compares_cas(request);
}

// Meta's I lets a write with an outdated CAS in, as a stale value.
static bool stores_stale(const struct locked_key *locked, const struct write_request *request) {
	return request->stale_if_older && compares_cas(request) && !concatenates(request) &&
	       locked->live != NULL && request->compare_cas.value != 0 &&
	       request->compare_cas.value < item_cas(locked->worker->reader.store, locked->live);
}

static bool is_from_lease_holder(const struct locked_key *locked,
				 const struct write_request *request) {
	if (request->mode == WRITE_LEASE_FILL)
		return key_lease_is_held_by(locked, request->lease_token);
	return locked->live != NULL && item_awaits_fill(locked->live) && compares_cas(request) &&
	       has_cas(locked, request->compare_cas.value);
}

// What memcached itself would say to the write.
static enum cache_status check_mode(const struct locked_key *locked,
				    const struct write_request *request) {
	if (request->mode == WRITE_LEASE_FILL)
		return is_from_lease_holder(locked, request) ? CACHE_OK : CACHE_NOT_STORED;
	if (locked->live != NULL) {
		if (compares_cas(request) && !has_cas(locked, request->compare_cas.value) &&
		    !stores_stale(locked, request))
			return CACHE_EXISTS;
		return request->mode == WRITE_ADD ? CACHE_NOT_STORED : CACHE_OK;
	}
	if (concatenates(request))
		return request->create_if_absent ? CACHE_OK : CACHE_NOT_STORED;
	if (compares_cas(request))
		return CACHE_NOT_FOUND;
	return request->mode == WRITE_REPLACE ? CACHE_NOT_STORED : CACHE_OK;
}

static enum cache_status check_guard(const struct locked_key *locked,
				     const struct write_request *request) {
	if (!is_plain_set(request) && key_refuses_fill(locked, request->version.given))
		return CACHE_NOT_STORED;
	if (!request->version.given)
		return CACHE_OK;
	// A tombstone refuses its own version too, since that is the one which was deleted.
	struct guard guard = key_guard(locked);
	if (key_has_higher_version(locked, request->version.value) ||
	    (guard.is_tombstone && guard.version == request->version.value)) {
		COUNT(locked->worker->reader.counters, version_refusals);
		return CACHE_NOT_STORED;
	}
	return CACHE_OK;
}

static struct cache_result concatenate(struct locked_key *locked,
				       const struct write_request *request) {
	struct item_spec spec = item_spec_like(locked->live);
	spec.shape = spec.state = 0;
	spec.chosen_cas = request->chosen_cas;
	if (request->version.given)
		spec.version = request->version;
	*(request->mode == WRITE_APPEND ? &spec.after : &spec.before) = request->value;
	struct cache_result result = commit(locked, &spec, true);
	return result.status == CACHE_TOO_LARGE ? result_of(CACHE_NOT_STORED) : result;
}

static struct cache_result store_value(struct locked_key *locked,
				       const struct write_request *request) {
	if (concatenates(request) && locked->live != NULL)
		return concatenate(locked, request);
	struct item_spec spec = {
		.deadline_s = request->deadline_s,
		.flags = request->flags,
		.version = request->version,
		.chosen_cas = request->chosen_cas,
		.before = request->value,
	};
	bool stale = stores_stale(locked, request);
	if (stale) {
		spec.state = STATE_STALE | (item_state(locked->live) & STATE_WON);
		spec.deadline_s = item_deadline_s(locked->live);
	}
	return commit(locked, &spec, stale);
}

// When a holder's fill fails, the next miss should not wait for a fill that will not come.
static void end_holders_lease(struct locked_key *locked, const struct write_request *request) {
	key_void_lease(locked);
	if (request->mode == WRITE_LEASE_FILL)
		return;
	if (locked->live->shape & SHAPE_PLACEHOLDER)
		key_remove_value(locked);
	else
		chunk_change_state(locked->live, STATE_WON, 0);
}

// A failed set still removes the old value: the client meant it to go, and may not read the error.
static struct cache_result run_failed_set(struct locked_key *locked, UNUSED const void *request) {
	// The set will not run again, so a guard for the old version gets only memory that is free.
	locked->last_try = true;
	key_invalidate(locked, key_guard(locked), false);
	return result_of(CACHE_OK);
}

static struct cache_result run_write(struct locked_key *locked, const void *argument) {
	const struct write_request *request = argument;
	bool from_holder = is_from_lease_holder(locked, request);
	struct cache_result result = result_of(check_mode(locked, request));
	if (result.status == CACHE_OK)
		result.status = check_guard(locked, request);
	bool allowed = result.status == CACHE_OK;
	if (allowed)
		result = store_value(locked, request);
	if (will_retry(locked, result))
		return result;
	bool stored = result.status == CACHE_OK;
	if (from_holder || request->mode == WRITE_LEASE_FILL) {
		COUNT_MANY(locked->worker->reader.counters, lease_fills, stored);
		COUNT_MANY(locked->worker->reader.counters, lease_fills_refused, !stored);
	}
	if (!stored && from_holder)
		end_holders_lease(locked, request);
	else if (!stored && allowed && (is_plain_set(request) || request->always_replaces))
		run_failed_set(locked, NULL);
	return result;
}

struct cache_result cache_write(struct cache_worker *worker, const struct write_request *request) {
	return key_run(worker, request->key, run_write, request);
}

void cache_abandon_write(struct cache_worker *worker, struct span key, bool was_set,
			 enum cache_status status) {
	if (status == CACHE_TOO_LARGE)
		COUNT(worker->reader.counters, store_too_large);
	else
		COUNT(worker->reader.counters, store_no_memory);
	if (was_set)
		key_run(worker, key, run_failed_set, NULL);
}

// delete and md.

// Meta's I and x leave a live value behind, with a new CAS.
static struct cache_result rewrite_value(struct locked_key *locked,
					 const struct delete_request *request) {
	struct item_spec spec = item_spec_like(locked->live);
	spec.chosen_cas = request->chosen_cas;
	spec.state = request->mark_stale ? STATE_STALE : 0;
	if (request->empty_value) {
		spec.copied = NULL;
		spec.flags = request->flags;
		spec.deadline_s = DEADLINE_NEVER;
	}
	if (request->deadline_s.given)
		spec.deadline_s = (uint32_t)request->deadline_s.value;
	key_void_lease(locked);
	struct cache_result result =
		commit(locked, &spec, spec.deadline_s == item_deadline_s(locked->live));
	if (result.status == CACHE_OK || will_retry(locked, result))
		return result;
	// An invalidation must not fail. If the copy cannot be stored, it becomes a plain delete.
	locked->last_try = true;
	return result_of(key_invalidate(locked, key_guard(locked), true) ? CACHE_OK
									 : CACHE_NO_MEMORY);
}

// The key's guard, with the delete's hold-off and tombstone added.
static struct guard guard_after(const struct locked_key *locked,
				const struct delete_request *request) {
	struct guard guard = key_guard(locked);
	if (request->holdoff_s != 0)
		guard.holdoff_until_ms =
			MAX(guard.holdoff_until_ms,
			    locked->worker->reader.now_ms + request->holdoff_s * 1000ULL);
	if (request->version.given)
		guard_raise_version(&guard, request->version.value, true,
				    request->deadline_s.given ? (uint32_t)request->deadline_s.value
							      : DEADLINE_NEVER);
	return guard;
}

static struct cache_result run_delete(struct locked_key *locked, const void *argument) {
	const struct delete_request *request = argument;
	bool found = locked->live != NULL;
	if (request->compare_cas.given && (!found || !has_cas(locked, request->compare_cas.value)))
		return result_of(found ? CACHE_EXISTS : CACHE_NOT_FOUND);
	// A tombstone of the same version is no obstacle: the delete then only lengthens its life.
	if (request->version.given && key_has_higher_version(locked, request->version.value)) {
		COUNT(locked->worker->reader.counters, version_refusals);
		return result_of(CACHE_NOT_STORED);
	}
	if (found && !request->version.given && (request->mark_stale || request->empty_value))
		return rewrite_value(locked, request);
	if (!key_invalidate(locked, guard_after(locked, request), true))
		return result_of(CACHE_NO_MEMORY);
	return result_of(found || request->version.given ? CACHE_OK : CACHE_NOT_FOUND);
}

struct cache_result cache_delete(struct cache_worker *worker,
				 const struct delete_request *request) {
	return key_run(worker, request->key, run_delete, request);
}

// incr, decr and ma.

// As memcached reads it: white space, an optional plus, digits, then white space or the end.
static bool read_number(const struct store *store, const struct item *item, uint64_t *number) {
	char text[NUMBER_LIMIT_BYTES + 1] = {0};
	if (item_value_bytes(item) > NUMBER_LIMIT_BYTES)
		return false;
	item_copy_value(store, item, text);
	const char *digits = text + strspn(text, " \t\n\v\f\r");
	digits += *digits == '+';
	size_t count = strspn(digits, "0123456789");
	return span_to_unsigned((struct span){digits, count}, number) &&
	       (digits[count] == '\0' || isspace((unsigned char)digits[count]));
}

// A result shorter than `width` is padded with spaces, as memcached stores it.
static struct cache_result store_number(struct locked_key *locked, struct item_spec spec,
					uint64_t number, size_t width, bool keeps_deadline) {
	char storage[NUMBER_LIMIT_BYTES];
	memset(storage, ' ', width);
	struct buffer text = buffer_fixed(storage, sizeof(storage));
	buffer_append_unsigned(&text, number);
	spec.before = (struct span){storage, MAX(text.length, width)};
	struct cache_result result = commit(locked, &spec, keeps_deadline);
	result.number = number;
	return result;
}

static struct cache_result create_counter(struct locked_key *locked,
					  const struct incr_decr_request *request) {
	if (!request->create_deadline_s.given)
		return result_of(CACHE_NOT_FOUND);
	if (key_refuses_fill(locked, false))
		return result_of(CACHE_NOT_STORED);
	struct item_spec spec = {.deadline_s = (uint32_t)request->create_deadline_s.value,
				 .chosen_cas = request->chosen_cas};
	struct cache_result result = store_number(locked, spec, request->initial, 0, false);
	result.previous_deadline_s = DEADLINE_NEVER;
	result.created = true;
	return result;
}

static struct cache_result run_incr_decr(struct locked_key *locked, const void *argument) {
	const struct incr_decr_request *request = argument;
	uint64_t number;
	if (locked->live == NULL)
		return create_counter(locked, request);
	// memcached objects to an empty value before it compares the CAS, and to others after.
	if (item_value_bytes(locked->live) == 0)
		return result_of(CACHE_NOT_NUMERIC);
	if (request->compare_cas.given && request->compare_cas.value != 0 &&
	    !has_cas(locked, request->compare_cas.value))
		return result_of(CACHE_EXISTS);
	if (!read_number(locked->worker->reader.store, locked->live, &number))
		return result_of(CACHE_NOT_NUMERIC);
	number =
		request->decrement ? number - MIN(number, request->delta) : number + request->delta;
	struct item_spec spec = item_spec_like(locked->live);
	spec.copied = NULL;
	spec.chosen_cas = request->chosen_cas;
	if (request->deadline_s.given)
		spec.deadline_s = (uint32_t)request->deadline_s.value;
	// For eviction this counts as a read, or a counter that no get asks for would go early.
	reader_mark(locked->value.slot);
	uint32_t previous_deadline_s = item_deadline_s(locked->live);
	struct cache_result result = store_number(
		locked, spec, number, item_value_bytes(locked->live), !request->deadline_s.given);
	result.previous_deadline_s = previous_deadline_s;
	return result;
}

struct cache_result cache_incr_decr(struct cache_worker *worker,
				    const struct incr_decr_request *request) {
	return key_run(worker, request->key, run_incr_decr, request);
}

// touch, gat and mg.

// Meta's N: an empty value, whose maker wins the lease to fill it.
static struct cache_result create_placeholder(struct locked_key *locked,
					      const struct fetch_request *request) {
	struct item_spec spec = {
		.shape = SHAPE_PLACEHOLDER,
		.state = STATE_WON,
		.deadline_s = (uint32_t)request->create_deadline_s.value,
		.chosen_cas = request->chosen_cas,
	};
	// If lease-get's holder has the lease, the placeholder ends with it and nobody wins here.
	uint64_t lease_until_ms = key_guard(locked).lease_until_ms;
	if (lease_until_ms != 0) {
		spec.state = 0;
		spec.deadline_s = MIN(spec.deadline_s, (uint32_t)howmany(lease_until_ms, 1000));
	}
	struct cache_result result = commit(locked, &spec, false);
	result.previous_deadline_s = DEADLINE_NEVER;
	result.created = true;
	result.won = result.status == CACHE_OK && lease_until_ms == 0;
	result.already_won = lease_until_ms != 0;
	return result;
}

// Whether an mg should win the lease, if nobody has it. A placeholder can be without a holder, if
// lease-get's holder had the lease when it was made.
static bool needs_refresh(const struct item *item, const struct fetch_request *request,
			  uint32_t previous_deadline_s) {
	uint32_t deadline_s =
		request->refresh_follows_touch ? item_deadline_s(item) : previous_deadline_s;
	return item_awaits_fill(item) ||
	       (request->refresh_before_s.given && deadline_s < request->refresh_before_s.value);
}

static struct cache_result fetch_value(struct locked_key *locked,
				       const struct fetch_request *request) {
	struct item *item = locked->live;
	struct cache_result result = {
		.item = item,
		.cas = item_cas(locked->worker->reader.store, item),
		.previous_deadline_s = item_deadline_s(item),
		.fetched_before = slot_mark(locked->value.slot) & MARK_FETCHED,
		.stale = item_state(item) & STATE_STALE,
		.already_won = key_lease_is_open(locked),
	};
	if (request->deadline_s.given) {
		const char *rule = pool_check_deadline(locked->worker, locked->pool,
						       (uint32_t)request->deadline_s.value);
		if (rule != NULL)
			return result_rejected(rule);
		key_set_deadline(locked, (uint32_t)request->deadline_s.value);
	}
	result.won = request->may_win && !result.already_won &&
		     needs_refresh(item, request, result.previous_deadline_s);
	if (result.won)
		chunk_change_state(item, STATE_WON, STATE_WON);
	return result;
}

static struct cache_result run_fetch(struct locked_key *locked, const void *argument) {
	const struct fetch_request *request = argument;
	struct reader *reader = &locked->worker->reader;
	bool found = locked->live != NULL;
	struct cache_result result = result_of(CACHE_NOT_FOUND);
	if (found)
		result = fetch_value(locked, request);
	else if (request->create_deadline_s.given)
		result = create_placeholder(locked, request);
	if (will_retry(locked, result))
		return result;
	if (result.status == CACHE_OK && !request->leave_unmarked)
		reader_mark(locked->value.slot);
	COUNT_MANY(reader->counters, lease_grants, result.won);
	COUNT_MANY(reader->counters, lease_waits, result.already_won);
	if (request->is_get && found) {
		access_note_hit(reader, locked->hash, locked->live);
		reader_count_hit(reader, locked->live);
	} else if (request->is_get) {
		access_note_miss(reader, locked->hash, NULL);
		reader_count_miss(reader, locked->key, locked->hash, NULL);
	}
	return result;
}

struct cache_result cache_fetch(struct cache_worker *worker, const struct fetch_request *request) {
	return key_run(worker, request->key, run_fetch, request);
}

// lease-get. Its fill is a write.

// A lease that mg has won lasts as long as its item, which may be for ever. So the first lease-get
// to meet one moves it into a guard, where it ends with --lease-seconds. Its holder can still fill
// the key, by the item's CAS. False if memory is short.
static bool limit_meta_lease(struct locked_key *locked, struct guard guard) {
	guard.lease_until_ms = MIN(guard.lease_until_ms, item_deadline_s(locked->live) * 1000ULL);
	if (!key_put_guard(locked, &guard))
		return false;
	chunk_change_state(locked->live, STATE_WON, 0);
	return true;
}

static struct cache_result run_lease_get(struct locked_key *locked, UNUSED const void *request) {
	struct cache_worker *worker = locked->worker;
	struct guard guard = key_guard(locked);
	guard.lease_until_ms = worker->reader.now_ms + worker->cache->settings.lease_s * 1000;
	if (item_has_meta_lease(locked->live) && !limit_meta_lease(locked, guard) &&
	    !locked->last_try)
		return result_of(CACHE_NO_MEMORY);
	struct lease_answer answer;
	// Another worker may have filled the key or won its lease since the caller looked.
	struct lookup lookup = lookup_of(&worker->reader, locked->key);
	if (lookup_lease(&worker->reader, &lookup, &answer))
		return (struct cache_result){.item = answer.item, .number = answer.token};
	bool closed = pool_is_closed(worker->cache, locked->pool);
	bool recorded = !closed && key_put_guard(locked, &guard);
	if (!recorded && !closed && !locked->last_try)
		return result_of(CACHE_NO_MEMORY);
	COUNT_MANY(worker->reader.counters, lease_grants, recorded);
	reader_count_miss(&worker->reader, locked->key, locked->hash, NULL);
	access_note_miss(&worker->reader, locked->hash, NULL);
	return (struct cache_result){
		.item = reader_stale_value(&worker->reader, locked->value.item),
		.number = recorded ? item_serial(locked->guard.item) : key_take_serial(locked),
	};
}

struct lease_answer cache_lease_get(struct cache_worker *worker, struct span key) {
	struct cache_result result = key_run(worker, key, run_lease_get, NULL);
	return (struct lease_answer){result.number, result.item};
}

static struct cache_result run_release_lease(struct locked_key *locked, const void *token) {
	if (key_lease_is_held_by(locked, *(const uint64_t *)token))
		key_void_lease(locked);
	return result_of(CACHE_OK);
}

void cache_release_lease(struct cache_worker *worker, struct span key, uint64_t token) {
	key_run(worker, key, run_release_lease, &token);
}

void cache_flush(struct cache_worker *worker, uint32_t deadline_s) {
	flush_at(worker, deadline_s);
}

// flush_prefix.

struct prefix_search {
	struct span prefix;
	struct buffer keys; // of one bucket, each after a byte that gives its length
	int64_t effort_left;
};

static void note_if_prefixed(void *context, const struct cache_walk_item *visited) {
	struct prefix_search *search = context;
	struct span key = item_key(visited->item);
	search->effort_left--;
	if (!span_starts_with(key, search->prefix))
		return;
	search->effort_left -= REMOVAL_EFFORT;
	buffer_append(&search->keys, (struct span){&(char){(char)key.length}, 1});
	buffer_append(&search->keys, key);
}

// Unlike a delete, it leaves no stale value and no version, and so needs no memory.
static struct cache_result run_forget(struct locked_key *locked, UNUSED const void *request) {
	access_note_delete(&locked->worker->reader, locked->hash, locked->live);
	key_remove_value(locked);
	key_remove_guard(locked);
	return result_of(CACHE_OK);
}

static void forget_keys(struct cache_worker *worker, struct span keys) {
	while (keys.length > 0) {
		struct span key = {keys.data + 1, (unsigned char)keys.data[0]};
		key_run(worker, key, run_forget, NULL);
		keys = span_skip(keys, 1 + key.length);
	}
}

// The stripe is released between finding a key and removing it. Whatever is written to the key
// meanwhile goes too, as it must: an append or a fill would carry old data past the walk.
bool cache_flush_prefix(struct cache_worker *worker, struct span prefix, uint32_t *position) {
	struct prefix_search search = {prefix, buffer_growing(SIZE_MAX), PREFIX_STEP_EFFORT};
	struct cache_cursor cursor = {.position = *position, .visits_all = true};
	for (; !cursor.finished && search.effort_left > 0; search.effort_left -= BUCKET_EFFORT) {
		cache_walk_step(worker, &cursor, note_if_prefixed, &search);
		if (search.keys.overflowed)
			break;
		forget_keys(worker, buffer_span(&search.keys));
		buffer_truncate(&search.keys, 0);
	}
	bool has_missed_keys = search.keys.overflowed;
	buffer_free(&search.keys);
	if (!has_missed_keys)
		*position = cursor.position;
	return !has_missed_keys;
}
