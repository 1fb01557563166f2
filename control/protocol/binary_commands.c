// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "protocol/binary_commands.h"

#include "stats/stats.h"

#include <endian.h>
#include <errno.h>

static void binary_fail(struct session *session, enum binary_status status, const char *text) {
	binary_append_error(session->output, &session->binary, status, text);
}

static void binary_reply_result(struct session *session, const struct cache_result *result,
				struct span value) {
	static const enum binary_status statuses[] = {
		[CACHE_NOT_FOUND] = BINARY_NOT_FOUND, [CACHE_NOT_STORED] = BINARY_NOT_STORED,
		[CACHE_EXISTS] = BINARY_EXISTS,       [CACHE_NOT_NUMERIC] = BINARY_NOT_NUMERIC,
		[CACHE_TOO_LARGE] = BINARY_TOO_LARGE, [CACHE_NO_MEMORY] = BINARY_NO_MEMORY,
		[CACHE_REJECTED] = BINARY_INVALID,
	};
	if (result->status == CACHE_OK)
		binary_append_success(session->output, &session->binary, result->cas, value);
	else
		binary_fail(session, statuses[result->status],
			    result->status == CACHE_REJECTED ? result->rule : NULL);
}

static uint32_t extra_deadline_s(const struct session *session, size_t offset) {
	return cache_deadline_s(session->worker,
				(int64_t)binary_extra(&session->binary, offset, 4));
}

static struct optional compare_cas(const struct binary_request *request) {
	return optional_if(request->cas != 0, request->cas);
}

static void binary_reply_hit(struct session *session, const struct item *item) {
	const struct store *store = session->reader->store;
	bool with_value = session->binary.command != COMMAND_TOUCH;
	size_t value_bytes = with_value ? item_value_bytes(item) : 0;
	binary_append_hit(session->output, &session->binary, item_cas(store, item),
			  item_flags(item), value_bytes);
	if (with_value)
		reply_bare_value(session->output, store, item);
}

static void binary_get(struct session *session, const struct binary_request *request) {
	const struct item *item = lookup_get(session->reader, request->key);
	if (item != NULL)
		binary_reply_hit(session, item);
	else
		binary_append_miss(session->output, request);
}

static void binary_touch(struct session *session, const struct binary_request *request) {
	struct cache_result result =
		counted_touch(session, request->key, extra_deadline_s(session, 0));
	if (result.status == CACHE_OK)
		binary_reply_hit(session, result.item);
	else if (result.status == CACHE_NOT_FOUND)
		binary_append_miss(session->output, request);
	else
		binary_reply_result(session, &result, SPAN(""));
}

static void binary_store(struct session *session, const struct binary_request *request) {
	struct write_request write = {
		.key = request->key,
		.mode = write_mode_of(request->command),
		.flags = binary_extra(request, 0, 4),
		.deadline_s = extra_deadline_s(session, 4),
		.compare_cas = compare_cas(request),
	};
	if (write.compare_cas.given && (write.mode == WRITE_ADD || write.mode == WRITE_REPLACE))
		write.mode = WRITE_SET;
	struct cache_result result = {0};
	if (!counted_receive(session, binary_incoming_value(request), &write, &result.status))
		return;
	if (result.status == CACHE_OK)
		result = counted_write(session, &write);
	if (result.status == CACHE_NOT_STORED && write.mode == WRITE_ADD)
		result.status = CACHE_EXISTS;
	if (result.status == CACHE_NOT_STORED && write.mode == WRITE_REPLACE)
		result.status = CACHE_NOT_FOUND;
	binary_reply_result(session, &result, SPAN(""));
}

static void binary_delete(struct session *session, const struct binary_request *request) {
	struct delete_request delete = {.key = request->key, .compare_cas = compare_cas(request)};
	struct cache_result result = counted_delete(session, &delete);
	result.cas = 0;
	binary_reply_result(session, &result, SPAN(""));
}

static void binary_incr_decr(struct session *session, const struct binary_request *request) {
	struct incr_decr_request change = {
		.key = request->key,
		.delta = binary_extra(request, 0, 8),
		.decrement = request->command == COMMAND_DECR,
		.initial = binary_extra(request, 8, 8),
		.create_deadline_s = {binary_extra(request, 16, 4) != EXPTIME_DO_NOT_CREATE,
				      extra_deadline_s(session, 16)},
		.compare_cas = compare_cas(request),
	};
	struct cache_result result = counted_incr_decr(session, &change);
	uint64_t number = htobe64(result.number);
	binary_reply_result(session, &result, (struct span){(const char *)&number, sizeof(number)});
}

static void binary_flush(struct session *session, const struct binary_request *request) {
	if (counted_flush(session, (int64_t)binary_extra(request, 0, 4)))
		binary_append_success(session->output, &session->binary, 0, SPAN(""));
	else
		binary_fail(session, BINARY_FORBIDDEN, NULL);
}

// Once a report is open, the session's next steps write the reply.
static void binary_stats(struct session *session, const struct binary_request *request) {
	if (session_hides_report(session, request->key))
		return binary_fail(session, BINARY_FORBIDDEN, "Dumps are not allowed");
	if (span_equal(request->key, SPAN("reset"))) {
		stats_reset(session->service->stats, session->worker);
		return binary_append_success(session->output, &session->binary, 0, SPAN(""));
	}
	if (span_starts_with(request->key, SPAN("detail ")) &&
	    stats_switch_detail(session->service->stats,
				span_skip(request->key, strlen("detail "))))
		return binary_append_success(session->output, &session->binary, 0, SPAN(""));
	int status = report_open_stats(session->service->stats, request->key, &session->report);
	if (status < 0)
		binary_fail(session, status == -ENOMEM ? BINARY_NO_MEMORY : BINARY_NOT_FOUND, NULL);
}

static void binary_run(struct session *session, const struct binary_request *request) {
	const char *refusal = session_check_access(session, command_table[request->command].access);
	if (refusal != NULL)
		return binary_fail(session, BINARY_FORBIDDEN, refusal);
	switch (request->command) {
	case COMMAND_GET:
		return binary_get(session, request);
	case COMMAND_TOUCH:
	case COMMAND_GAT:
		return binary_touch(session, request);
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
		return binary_append_success(session->output, &session->binary, 0,
					     SPAN(PROTOCOL_VERSION));
	case COMMAND_META_NOOP:
	case COMMAND_QUIT:
		session->closing = request->command == COMMAND_QUIT;
		return binary_append_success(session->output, &session->binary, 0, SPAN(""));
	default: // the storage commands are all that is left in the table of opcodes
		return binary_store(session, request);
	}
}

void binary_step(struct session *session) {
	struct binary_request *request = &session->binary;
	enum parse_status status = binary_parse(session->input, request);
	session->needs_input = status == PARSE_INCOMPLETE;
	session->closing = status == PARSE_OVERSIZE;
	if (status == PARSE_OK) {
		binary_run(session, request);
	} else if (!session->needs_input) {
		COUNT(session->reader->counters, bad_commands);
		if (request->error != BINARY_OK)
			binary_fail(session, request->error, NULL);
	}
	if (!session->needs_input)
		session_consume(session, request->head_bytes + request->value_bytes);
}
