// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/protocol/handler.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"

// A batch keeps this much of values, and a value or two more. Keys past that are asked for again.
#define BATCH_VALUE_BYTES (512 * KIBIBYTE)
#define SHORT_BATCH_VALUE_BYTES (8 * KIBIBYTE)
// An `mg` that is passed on cannot be asked again, so only their number bounds their values. A
// worker has this many under way, beyond one for each connection.
#define PASSED_GET_LIMIT 16

struct memlane_request request_for(enum memlane_verb verb, struct span key, int32_t exptime) {
	// A gutter shortens long TTLs, and would take a date in the past for one of those.
	if (exptime > EXPTIME_RELATIVE_LIMIT_S && (uint64_t)exptime <= clock_wall_ms() / 1000)
		exptime = -1;
	return (struct memlane_request){.size = sizeof(struct memlane_request),
					.verb = verb,
					.options = MEMLANE_ANY_KEY | MEMLANE_EXPTIME |
						   MEMLANE_AS_STORED,
					.key = key.data,
					.key_length = key.length,
					.ttl_s = (uint32_t)exptime};
}

enum memlane_verb storage_verb_of(enum command command) {
	static const enum memlane_verb verbs[COMMAND_UNKNOWN] = {
		[COMMAND_SET] = MEMLANE_SET,       [COMMAND_ADD] = MEMLANE_ADD,
		[COMMAND_CAS] = MEMLANE_CAS,       [COMMAND_REPLACE] = MEMLANE_REPLACE,
		[COMMAND_APPEND] = MEMLANE_APPEND, [COMMAND_PREPEND] = MEMLANE_PREPEND,
	};
	return verbs[command];
}

static void count_outcome(struct counters *counters, const struct memlane_request *request,
			  enum memlane_status status) {
	bool hit = status == MEMLANE_OK, miss = status == MEMLANE_MISS;
	COUNT_MANY(counters, cmd_set, request->value != NULL);
	switch (request->verb) {
	case MEMLANE_GET:
		COUNT_MANY(counters, get_hits, hit);
		COUNT_MANY(counters, get_misses, miss);
		return;
	case MEMLANE_TOUCH:
	case MEMLANE_GAT:
		COUNT(counters, cmd_touch);
		COUNT_MANY(counters, touch_hits, hit);
		COUNT_MANY(counters, touch_misses, miss);
		return;
	case MEMLANE_DELETE:
		COUNT_MANY(counters, delete_hits, hit);
		COUNT_MANY(counters, delete_misses, miss);
		return;
	case MEMLANE_INCR:
		COUNT_MANY(counters, incr_hits, hit);
		COUNT_MANY(counters, incr_misses, miss);
		return;
	case MEMLANE_DECR:
		COUNT_MANY(counters, decr_hits, hit);
		COUNT_MANY(counters, decr_misses, miss);
		return;
	case MEMLANE_CAS:
		COUNT_MANY(counters, cas_hits, hit);
		COUNT_MANY(counters, cas_misses, miss);
		COUNT_MANY(counters, cas_badval, status == MEMLANE_REFUSED);
		return;
	default:
		COUNT_MANY(counters, cmd_flush, request->verb == MEMLANE_FLUSH_ALL);
	}
}

// A delete or a flush that is in the spool is as good as done. So is a set, if a gutter or another
// replica has its value.
static enum memlane_status status_for_client(enum memlane_verb verb,
					     const struct memlane_result *result) {
	enum memlane_status status = leases_status(verb, result);
	bool is_done = verb == MEMLANE_DELETE || verb == MEMLANE_FLUSH_ALL ||
		       (verb == MEMLANE_SET && result->source != MEMLANE_FROM_NOWHERE);
	return status == MEMLANE_QUEUED && is_done ? MEMLANE_OK : status;
}

void session_note_result(struct session *session, size_t index) {
	const struct memlane_result *result = memlane_batch_result(session->batch, index);
	leases_note_result(&session->misses, result);
	if (result->won_lease)
		setbit(session->wins, (session->next_win + index) % RUN_LIMIT);
}

static void restore_win(struct session *session) {
	if (isset(session->wins, session->next_win) && session->result.lease_is_taken) {
		session->result.won_lease = true;
		session->result.lease_is_taken = false;
	}
	clrbit(session->wins, session->next_win);
	session->next_win = (session->next_win + 1) % RUN_LIMIT;
}

static const struct memlane_result *next_result(struct session *session,
						const struct memlane_request *request) {
	const struct memlane_result *result =
		memlane_batch_result(session->batch, session->answered++);
	ASSERT(result != NULL && result->key_length == request->key_length);
	session->result = *result;
	session->result.status = status_for_client(request->verb, result);
	restore_win(session);
	count_outcome(session->service->counters, request, session->result.status);
	return &session->result;
}

static void session_batch_done(void *session, UNUSED struct memlane_batch *batch) {
	connection_wake(((struct session *)session)->connection);
}

static enum memlane_status add_to_batch(struct session *session, struct memlane_request *request) {
	if (session->batch == NULL) {
		bool is_short = connection_memory_is_short(session->connection);
		session->batch = memlane_batch_new(
			session->service->client,
			MEMLANE_BATCH_OPTIONS(.done = session_batch_done, .context = session,
					      .value_limit_bytes = is_short
									   ? SHORT_BATCH_VALUE_BYTES
									   : BATCH_VALUE_BYTES));
	}
	if (session->batch == NULL)
		return MEMLANE_NO_MEMORY;
	leases_rewrite(&session->misses, session->service, request);
	return memlane_batch_add(session->batch, request);
}

// For the first request of a batch, which libmemlane has not taken.
static const struct memlane_result *refusal(struct session *session, enum memlane_status status) {
	memlane_batch_free(session->batch);
	session->batch = NULL;
	session->result = (struct memlane_result){
		.status = status,
		.message = status == MEMLANE_INVALID
				   ? "the flags are too long, or the key has a space, a line feed "
				     "or NUL and is over 186 bytes or asked for by me"
				   : "out of memory"};
	return &session->result;
}

static bool fits_in_batch(const struct session *session, enum run_kind kind, bool is_passed_get) {
	if (is_passed_get && (session->service->passed_gets >= PASSED_GET_LIMIT ||
			      connection_memory_is_short(session->connection)))
		return false;
	return kind == session->run_kind &&
	       memlane_batch_count(session->batch) < session->run_limit;
}

const struct memlane_result *session_ask(struct session *session, enum run_kind kind,
					 struct memlane_request request) {
	if (session->is_answering)
		return next_result(session, &request);
	bool is_first = session->batch == NULL;
	bool is_passed_get = request.verb == MEMLANE_META && request.meta[1] == 'g' &&
			     strstr(request.meta, " v") != NULL;
	session->run_is_over = !is_first && !fits_in_batch(session, kind, is_passed_get);
	if (session->run_is_over)
		return NULL;
	enum memlane_status status = add_to_batch(session, &request);
	if (status != MEMLANE_OK && is_first)
		return refusal(session, status);
	session->run_is_over = status != MEMLANE_OK;
	session->run_kind = kind;
	session->passed_gets += is_passed_get;
	session->service->passed_gets += is_passed_get;
	return NULL;
}

bool session_receive(struct session *session, struct incoming_value value,
		     struct memlane_request *request, const char **error) {
	struct position *position = &session->position;
	bool is_too_large = value.length > session->service->value_limit_bytes;
	*error = NULL;
	if (!is_too_large && position->input.length >= value.request_bytes) {
		request->value = position->input.data + value.offset;
		request->value_length = value.length;
		return true;
	}
	if (!is_too_large && !position->refusing) {
		position->wanted_bytes = value.request_bytes;
		position->needs_input = true;
		return false;
	}
	struct span key = {request->key, request->key_length};
	if (!value.replaces ||
	    session_ask(session, RUN_WRITES, request_for(MEMLANE_DELETE, key, 0)) != NULL)
		*error = is_too_large ? ERROR_TOO_LARGE : ERROR_NO_MEMORY;
	return false;
}

void text_reject(struct session *session, const char *error) {
	COUNT_MANY(session->service->counters, bad_commands, session_is_final(session));
	reply_line(session->output, error);
}

bool text_receive(struct session *session, const struct request *line,
		  struct memlane_request *request, bool replaces) {
	const char *error;
	if (!session_receive(session, text_incoming_value(line, replaces), request, &error)) {
		if (error != NULL)
			reply_line(session->output, error);
		return false;
	}
	if (memcmp((const char *)request->value + request->value_length, "\r\n", 2) == 0)
		return true;
	text_reject(session, ERROR_BAD_CHUNK);
	return false;
}

bool text_append_failure(struct buffer *output, const struct memlane_result *result) {
	if (!result_is_failure(result))
		return false;
	if (result->status == MEMLANE_NOT_NUMERIC) {
		reply_line(output, ERROR_NOT_NUMERIC);
	} else if (result->status == MEMLANE_SERVER_ERROR && result->reply != NULL) {
		reply_line(output, result->reply);
	} else {
		buffer_append(output, SPAN("SERVER_ERROR "));
		reply_line(output, result->message);
	}
	return true;
}
