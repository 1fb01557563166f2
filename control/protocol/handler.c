// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "protocol/handler.h"

#include "store/writer.h"

const char *session_check_access(struct session *session, enum access access) {
	const char *refusal =
		session->datagrams ? udp_refusal(access, session->service->udp_writes) : NULL;
	if (refusal != NULL)
		COUNT(session->reader->counters, udp_commands_refused);
	else if (access == ACCESS_WRITE && !session->replays_deletes)
		store_note_stock_write(session->reader->store);
	return refusal;
}

bool session_hides_report(const struct session *session, struct span words) {
	static const char *const naming_keys[] = {"cachedump",       "metadump", "mgdump",
						  "audit",           "hot",      "prefixes",
						  "client_prefixes", "detail"};
	struct span word = span_take_word(&words);
	struct span action = span_take_word(&words);
	if (span_equal(word, SPAN("detail")) && words.length == 0 &&
	    (span_equal(action, SPAN("on")) || span_equal(action, SPAN("off"))))
		return false;
	for (size_t i = 0; i < ARRAY_LENGTH(naming_keys); i++)
		if (span_equal(word, span_of(naming_keys[i])))
			return session->service->dumps_disabled;
	return false;
}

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
		session->needs_input = true;
		return false;
	}
	cache_abandon_write(session->worker, write->key, value.replaces, *status);
	if (write->mode == WRITE_LEASE_FILL)
		cache_release_lease(session->worker, write->key, write->lease_token);
	struct write_request unread = *write;
	unread.value = (struct span){NULL, value.length};
	events_note_write(&session->events, &unread, &(struct cache_result){.status = *status});
	return true;
}

struct cache_result counted_write(struct session *session, const struct write_request *request) {
	struct counters *counters = session->reader->counters;
	struct cache_result result = cache_write(session->worker, request);
	events_note_write(&session->events, request, &result);
	if (request->compare_cas.given && request->mode == WRITE_SET) {
		COUNT_MANY(counters, cas_hits, result.status == CACHE_OK);
		COUNT_MANY(counters, cas_misses, result.status == CACHE_NOT_FOUND);
		COUNT_MANY(counters, cas_badval, result.status == CACHE_EXISTS);
	}
	return result;
}

static struct cache_result delete_as(struct session *session, const struct delete_request *request,
				     const char *command) {
	struct watch_event event;
	events_begin_delete(&session->events, request->key, &event);
	struct cache_result result = cache_delete(session->worker, request);
	events_end_delete(&session->events, &event, command, result.status);
	if (result.status != CACHE_OK)
		COUNT(session->reader->counters, delete_misses);
	else if (!request->mark_stale)
		COUNT(session->reader->counters, delete_hits);
	return result;
}

struct cache_result counted_delete(struct session *session, const struct delete_request *request) {
	return delete_as(session, request, "delete");
}

struct cache_result counted_meta_delete(struct session *session,
					const struct delete_request *request) {
	return delete_as(session, request, "md");
}

struct cache_result counted_incr_decr(struct session *session,
				      const struct incr_decr_request *request) {
	struct counters *counters = session->reader->counters;
	struct cache_result result = cache_incr_decr(session->worker, request);
	events_note_incr_decr(&session->events, request, &result);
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
		events_note_touch(&session->events, request, &result);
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
	uint32_t deadline_s = cache_deadline_s(session->worker, exptime > 0 ? exptime : -1);
	cache_flush(session->worker, deadline_s);
	events_note_flush(&session->events, deadline_s);
	return true;
}

enum write_mode write_mode_of(enum command command) {
	_Static_assert(WRITE_SET == 0, "the mode of every command that is not listed");
	static const enum write_mode modes[COMMAND_UNKNOWN] = {
		[COMMAND_ADD] = WRITE_ADD,
		[COMMAND_REPLACE] = WRITE_REPLACE,
		[COMMAND_APPEND] = WRITE_APPEND,
		[COMMAND_PREPEND] = WRITE_PREPEND,
		[COMMAND_LEASE_SET] = WRITE_LEASE_FILL,
	};
	return modes[command];
}

void text_reject(struct session *session, const char *error) {
	COUNT(session->reader->counters, bad_commands);
	reply_line(session->output, error);
}

bool text_reply_failure(struct session *session, const struct cache_result *result) {
	switch (result->status) {
	case CACHE_NOT_NUMERIC:
		reply_line(session->output, ERROR_NOT_NUMERIC);
		return true;
	case CACHE_TOO_LARGE:
		reply_line(session->output, ERROR_TOO_LARGE);
		return true;
	case CACHE_NO_MEMORY:
		reply_line(session->output, ERROR_NO_MEMORY);
		return true;
	case CACHE_REJECTED:
		buffer_append(session->output, SPAN("SERVER_ERROR "));
		reply_line(session->output, result->rule);
		return true;
	default:
		return false;
	}
}

bool text_receive(struct session *session, const struct request *request,
		  struct write_request *write, bool replaces) {
	struct cache_result result = {0};
	if (!counted_receive(session, text_incoming_value(request, replaces), write,
			     &result.status) ||
	    text_reply_failure(session, &result))
		return false;
	if (memcmp(write->value.data + write->value.length, "\r\n", 2) == 0)
		return true;
	text_reject(session, ERROR_BAD_CHUNK);
	return false;
}
