// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "protocol/counted.h"

bool counted_receive(struct session *session, struct incoming_value value,
		     struct write_request *write, enum cache_status *status) {
	if (value.length > cache_settings(session->service->cache)->value_limit_bytes) {
		*status = CACHE_TOO_LARGE;
	} else if (session->input.length >= value.request_bytes) {
		write->value = (struct span){session->input.data + value.offset, value.length};
		COUNT(session->reader->counters, cmd_set);
		*status = CACHE_OK;
		return true;
	} else if (session->refusing) {
		*status = CACHE_NO_MEMORY;
	} else {
		session->wanted_bytes = value.request_bytes;
		session->starved = true;
		return false;
	}
	cache_abandon_write(session->worker, write->key, value.replaces, *status);
	if (write->mode == WRITE_LEASE_FILL)
		cache_release_lease(session->worker, write->key, write->lease_token);
	return true;
}

struct cache_result counted_write(struct session *session, const struct write_request *request) {
	struct counters *counters = session->reader->counters;
	struct cache_result result = cache_write(session->worker, request);
	if (request->compare_cas.given && request->mode == WRITE_SET) {
		COUNT_MANY(counters, cas_hits, result.status == CACHE_OK);
		COUNT_MANY(counters, cas_misses, result.status == CACHE_NOT_FOUND);
		COUNT_MANY(counters, cas_badval, result.status == CACHE_EXISTS);
	}
	return result;
}

struct cache_result counted_delete(struct session *session, const struct delete_request *request) {
	struct cache_result result = cache_delete(session->worker, request);
	if (result.status != CACHE_OK)
		COUNT(session->reader->counters, delete_misses);
	else if (!request->mark_stale)
		COUNT(session->reader->counters, delete_hits);
	return result;
}

struct cache_result counted_count(struct session *session,
				  const struct incr_decr_request *request) {
	struct counters *counters = session->reader->counters;
	struct cache_result result = cache_incr_decr(session->worker, request);
	bool hit = result.status == CACHE_OK && !result.created;
	bool miss = result.status == CACHE_NOT_FOUND;
	if (request->decrement) {
		COUNT_MANY(counters, decr_hits, hit);
		COUNT_MANY(counters, decr_misses, miss);
	} else {
		COUNT_MANY(counters, incr_hits, hit);
		COUNT_MANY(counters, incr_misses, miss);
	}
	return result;
}

struct cache_result counted_fetch(struct session *session, const struct fetch_request *request) {
	struct counters *counters = session->reader->counters;
	struct cache_result result = cache_fetch(session->worker, request);
	if (request->deadline_s.given) {
		COUNT(counters, cmd_touch);
		COUNT_MANY(counters, touch_hits, result.status == CACHE_OK);
		COUNT_MANY(counters, touch_misses, result.status == CACHE_NOT_FOUND);
	}
	return result;
}

struct cache_result counted_touch(struct session *session, struct span key, uint32_t deadline_s) {
	struct fetch_request request = {.key = key, .deadline_s = {true, deadline_s}};
	return counted_fetch(session, &request);
}

bool counted_flush(struct session *session, int64_t exptime) {
	COUNT(session->reader->counters, cmd_flush);
	if (session->service->flush_disabled)
		return false;
	cache_flush(session->worker, cache_deadline_s(session->worker, exptime > 0 ? exptime : -1));
	return true;
}

enum write_mode write_mode_of(enum command command) {
	switch (command) {
	case COMMAND_ADD:
		return WRITE_ADD;
	case COMMAND_REPLACE:
		return WRITE_REPLACE;
	case COMMAND_APPEND:
		return WRITE_APPEND;
	case COMMAND_PREPEND:
		return WRITE_PREPEND;
	case COMMAND_LEASE_SET:
		return WRITE_LEASE_FILL;
	default:
		return WRITE_SET;
	}
}
