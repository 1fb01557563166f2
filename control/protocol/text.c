// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// From a line of the text or meta protocol to the function that runs it.

#include "protocol/text.h"

typedef void text_handler(struct session *session, const struct request *request);

// The commands left out are those that proto/answer.h answers whole, and the multigets.
static text_handler *const handlers[COMMAND_UNKNOWN] = {
	[COMMAND_SET] = text_store,           [COMMAND_ADD] = text_store,
	[COMMAND_REPLACE] = text_store,       [COMMAND_APPEND] = text_store,
	[COMMAND_PREPEND] = text_store,       [COMMAND_CAS] = text_store,
	[COMMAND_LEASE_SET] = text_store,     [COMMAND_LEASE_GET] = text_lease_get,
	[COMMAND_DELETE] = text_delete,       [COMMAND_INCR] = text_count,
	[COMMAND_DECR] = text_count,          [COMMAND_TOUCH] = text_touch,
	[COMMAND_META_GET] = text_meta,       [COMMAND_META_SET] = text_meta,
	[COMMAND_META_DELETE] = text_meta,    [COMMAND_META_ARITHMETIC] = text_meta,
	[COMMAND_META_DEBUG] = text_meta,     [COMMAND_FLUSH_ALL] = text_flush_all,
	[COMMAND_STATS] = text_stats,         [COMMAND_LRU_CRAWLER] = text_lru_crawler,
	[COMMAND_VERBOSITY] = text_verbosity, [COMMAND_SLABS] = text_decline,
	[COMMAND_MEMLIMIT] = text_decline,    [COMMAND_SHUTDOWN] = text_decline,
	[COMMAND_QUIT] = text_quit,
};

void text_reject(struct session *session, const char *error) {
	COUNT(session->reader->counters, bad_commands);
	reply_line(session->output, error);
}

bool text_reply_failure(struct session *session, const struct cache_result *result) {
	switch (result->status) {
	case CACHE_NOT_NUMERIC:
		reply_line(session->output,
			   "CLIENT_ERROR cannot increment or decrement non-numeric value");
		return true;
	case CACHE_TOO_LARGE:
		reply_line(session->output, "SERVER_ERROR object too large for cache");
		return true;
	case CACHE_NO_MEMORY:
		reply_line(session->output, "SERVER_ERROR out of memory storing object");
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
	struct incoming_value value = {
		.offset = request->line_bytes,
		.length = request->body_bytes - 2,
		.request_bytes = request->line_bytes + request->body_bytes,
		.replaces = replaces,
	};
	struct cache_result result = {0};
	if (!counted_receive(session, value, write, &result.status) ||
	    text_reply_failure(session, &result))
		return false;
	if (memcmp(write->value.data + write->value.length, "\r\n", 2) == 0)
		return true;
	text_reject(session, "CLIENT_ERROR bad data chunk");
	return false;
}

// A web page can make a browser post commands to any port. Closing keeps the body from running.
static bool line_is_http(struct span line) {
	const char *space = memrchr(line.data, ' ', line.length);
	return space != NULL &&
	       span_starts_with(span_skip(line, (size_t)(space - line.data)), SPAN(" HTTP/"));
}

static void text_answer_invalid(struct session *session, const struct request *request) {
	session->closing = request->command == COMMAND_UNKNOWN &&
			   line_is_http((struct span){session->input.data, request->line_bytes});
	if (!session->closing)
		text_reject(session, request->error);
}

static void text_run(struct session *session, const struct request *request) {
	const char *refusal = session_forbids(session, command_table[request->command].access);
	if (request->command == COMMAND_META_NOOP)
		session->replays_deletes |=
			span_starts_with(session->input, SPAN(REPLAYS_DELETES_REQUEST));
	if (refusal != NULL)
		reply_line(session->output, refusal);
	else if (command_takes_many_keys(request->command))
		multiget_start(session, request);
	else if (handlers[request->command] != NULL)
		handlers[request->command](session, request);
	else
		answer_request(session->reader, request, session->output);
}

void text_step(struct session *session) {
	struct request request;
	size_t reply_start = session->output->length;
	enum parse_status status =
		request_parse_from(session->input, session->searched_bytes, &request);
	session->searched_bytes = 0;
	switch (status) {
	case PARSE_INCOMPLETE:
		session->searched_bytes = session->input.length;
		session->starved = true;
		return;
	case PARSE_OVERSIZE:
		text_reject(session, request.error);
		session->closing = true;
		return;
	case PARSE_INVALID:
		text_answer_invalid(session, &request);
		break;
	case PARSE_OK:
		text_run(session, &request);
		break;
	}
	if (request.noreply)
		buffer_truncate(session->output, reply_start);
	if (session->multiget.keys_bytes > 0)
		multiget_step(session);
	else if (!session->starved)
		session_consume(session, request.line_bytes + request.body_bytes);
}
