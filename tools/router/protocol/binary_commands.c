// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the text protocol cannot say, such as a delete with a CAS, goes to the server as a meta
// command.

#include "router/protocol/binary_commands.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#define META_BYTES 128

// `line` is an error of the text protocol.
static enum binary_status status_of_error(struct span line) {
	if (span_starts_with(line, SPAN(ERROR_TOO_LARGE)))
		return BINARY_TOO_LARGE;
	if (span_starts_with(line, SPAN("SERVER_ERROR out of memory")))
		return BINARY_NO_MEMORY;
	return span_starts_with(line, SPAN(ERROR_FLUSH_DISABLED)) ? BINARY_FORBIDDEN
								  : BINARY_TEMPORARY_FAILURE;
}

// True, with any error answered, unless the request has succeeded. `refusal` is what
// MEMLANE_REFUSED means for this command.
static bool binary_failed(struct session *session, const struct binary_request *request,
			  const struct memlane_result *result, enum binary_status refusal) {
	if (result == NULL || result->status == MEMLANE_OK)
		return result == NULL;
	struct span reply = {result->reply, result->reply_length};
	enum binary_status status = status_of_error(reply);
	if (result->status == MEMLANE_MISS)
		status = BINARY_NOT_FOUND;
	else if (result->status == MEMLANE_REFUSED)
		status = span_starts_with(reply, SPAN("EX")) ? BINARY_EXISTS : refusal;
	else if (result->status == MEMLANE_NOT_NUMERIC)
		status = BINARY_NOT_NUMERIC;
	else if (result->status == MEMLANE_INVALID)
		status = BINARY_INVALID;
	binary_append_error(session->output, request, status,
			    status == BINARY_TEMPORARY_FAILURE || status == BINARY_INVALID
				    ? result->message
				    : NULL);
	return true;
}

static int32_t extra_exptime(const struct binary_request *request, size_t offset) {
	return (int32_t)MIN(binary_extra(request, offset, 4), INT32_MAX);
}

static void binary_get(struct session *session, const struct binary_request *request) {
	bool touches = request->command != COMMAND_GET;
	struct memlane_request get = request_for(touches ? MEMLANE_GAT : MEMLANE_GET, request->key,
						 extra_exptime(request, 0));
	get.options |= MEMLANE_WITH_CAS;
	const struct memlane_result *result =
		session_ask(session, touches ? RUN_GATS : RUN_READS, get);
	// No server fails a quiet get. Dalli takes an error for the end of its multiget, and the
	// values that follow for those of its next requests.
	bool is_quiet = request->traits & TRAIT_QUIET;
	if (result != NULL &&
	    (result->status == MEMLANE_MISS || (is_quiet && result_is_failure(result))))
		return binary_append_miss(session->output, request);
	if (binary_failed(session, request, result, BINARY_NOT_FOUND))
		return;
	struct span value = request->command != COMMAND_TOUCH ? result_value(result) : SPAN("");
	binary_append_hit(session->output, request, result->cas, result->flags, value.length);
	buffer_append(session->output, value);
}

static enum binary_status refusal_of(enum memlane_verb verb) {
	if (verb == MEMLANE_ADD || verb == MEMLANE_CAS)
		return BINARY_EXISTS;
	return verb == MEMLANE_REPLACE ? BINARY_NOT_FOUND : BINARY_NOT_STORED;
}

static void binary_store(struct session *session, const struct binary_request *request) {
	struct memlane_request store = request_for(storage_verb_of(request->command), request->key,
						   extra_exptime(request, 4));
	char meta[META_BYTES];
	store.options |= MEMLANE_WITH_CAS;
	store.flags = binary_extra(request, 0, 4);
	store.cas = request->cas;
	if (request->cas != 0 && (store.verb == MEMLANE_APPEND || store.verb == MEMLANE_PREPEND)) {
		snprintf(meta, sizeof(meta), "ms c M%c C%" PRIu64,
			 store.verb == MEMLANE_APPEND ? 'A' : 'P', request->cas);
		store.verb = MEMLANE_META;
		store.meta = meta;
	} else if (request->cas != 0) {
		store.verb = MEMLANE_CAS;
	}
	const char *error;
	if (!session_receive(session, binary_incoming_value(request), &store, &error)) {
		if (error != NULL)
			binary_append_error(session->output, request,
					    status_of_error(span_of(error)), NULL);
		return;
	}
	const struct memlane_result *result = session_ask(session, RUN_WRITES, store);
	if (!binary_failed(session, request, result, refusal_of(store.verb)))
		binary_append_success(session->output, request, result->cas, SPAN(""));
}

static void binary_delete(struct session *session, const struct binary_request *request) {
	struct memlane_request delete =
		request_for(request->cas != 0 ? MEMLANE_META : MEMLANE_DELETE, request->key, 0);
	char meta[META_BYTES];
	snprintf(meta, sizeof(meta), "md C%" PRIu64, request->cas);
	delete.meta = meta;
	if (!binary_failed(session, request, session_ask(session, RUN_WRITES, delete),
			   BINARY_EXISTS))
		binary_append_success(session->output, request, 0, SPAN(""));
}

static void binary_incr_decr(struct session *session, const struct binary_request *request) {
	char storage[META_BYTES] = {0};
	struct buffer meta = buffer_fixed(storage, sizeof(storage) - 1);
	buffer_append_format(&meta, "ma v c M%c D%" PRIu64,
			     request->command == COMMAND_INCR ? 'I' : 'D',
			     binary_extra(request, 0, 8));
	if (binary_extra(request, 16, 4) != EXPTIME_DO_NOT_CREATE)
		buffer_append_format(&meta, " J%" PRIu64 " N%" PRId32, binary_extra(request, 8, 8),
				     extra_exptime(request, 16));
	if (request->cas != 0)
		buffer_append_format(&meta, " C%" PRIu64, request->cas);
	struct memlane_request change = request_for(MEMLANE_META, request->key, 0);
	change.meta = storage;
	const struct memlane_result *result = session_ask(session, RUN_WRITES, change);
	if (binary_failed(session, request, result, BINARY_NOT_STORED))
		return;
	uint64_t number = 0;
	span_to_unsigned(result_value(result), &number);
	number = htobe64(number);
	binary_append_success(session->output, request, result->cas,
			      (struct span){(const char *)&number, sizeof(number)});
}

static void binary_flush(struct session *session, const struct binary_request *request) {
	struct memlane_request flush =
		request_for(MEMLANE_FLUSH_ALL, SPAN(""), extra_exptime(request, 0));
	if (session->service->flush_disabled)
		binary_append_error(session->output, request, BINARY_FORBIDDEN, NULL);
	else if (!binary_failed(session, request, session_ask(session, RUN_FLUSH, flush),
				BINARY_FORBIDDEN))
		binary_append_success(session->output, request, 0, SPAN(""));
}

struct stats_reply {
	struct buffer *output;
	const struct binary_request *request;
};

static void emit_stat(void *context, struct span name, struct span value) {
	const struct stats_reply *reply = context;
	binary_append_reply(reply->output, reply->request,
			    &(struct binary_reply){.key = name, .value = value});
}

static void binary_stats(struct session *session, const struct binary_request *request) {
	struct router_service *service = session->service;
	bool resets = span_equal(request->key, SPAN("reset"));
	if (!session_is_final(session)) {
		session->run_is_over = true;
		return;
	}
	if (resets)
		service->reset_stats(service);
	if (resets || service->print_stats(service, request->key, emit_stat,
					   &(struct stats_reply){session->output, request}))
		binary_append_success(session->output, request, 0, SPAN(""));
	else
		binary_append_error(session->output, request, BINARY_NOT_FOUND, NULL);
}

static void binary_run(struct session *session, const struct binary_request *request) {
	switch (request->command) {
	case COMMAND_GET:
	case COMMAND_TOUCH:
	case COMMAND_GAT:
		return binary_get(session, request);
	case COMMAND_DELETE:
		return binary_delete(session, request);
	case COMMAND_INCR:
	case COMMAND_DECR:
		return binary_incr_decr(session, request);
	case COMMAND_FLUSH_ALL:
		return binary_flush(session, request);
	case COMMAND_STATS:
		return binary_stats(session, request);
	case COMMAND_VERSION:
		return binary_append_success(session->output, request, 0, SPAN(PROTOCOL_VERSION));
	case COMMAND_META_NOOP:
	case COMMAND_QUIT:
		session->position.closing = request->command == COMMAND_QUIT;
		return binary_append_success(session->output, request, 0, SPAN(""));
	default: // the storage commands are all that is left in the table of opcodes
		return binary_store(session, request);
	}
}

void binary_step(struct session *session) {
	struct position *position = &session->position;
	struct binary_request request;
	enum parse_status status = binary_parse(position->input, &request);
	position->needs_input = status == PARSE_INCOMPLETE;
	position->closing = status == PARSE_OVERSIZE;
	if (status == PARSE_OK) {
		binary_run(session, &request);
	} else if (!position->needs_input) {
		COUNT_MANY(session->service->counters, bad_commands, session_is_final(session));
		if (request.error != BINARY_OK)
			binary_append_error(session->output, &request, request.error, NULL);
	}
	if (!position->needs_input)
		session_consume(session, request.head_bytes + request.value_bytes);
}
