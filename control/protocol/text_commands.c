// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The handlers of the text commands: first retrievals, then writes, then those on the server as a
// whole. A handler always appends its reply to session->output, and leaves its request in the
// input. text_step(), at the end of the file, consumes that, and drops the reply under noreply.

#include "protocol/text_commands.h"

#include "common/base/assertions.h"
#include "common/server/security.h"
#include "protocol/meta_commands.h"
#include "protocol/watch_command.h"
#include "stats/stats.h"

#include <errno.h>
#include <inttypes.h>

// This many batches of a multiget's keys count as one request of a turn.
#define STEP_BATCHES 4

// get, gets, gat and gats. This only consumes the line up to its first key. multiget_step() answers
// a few keys at a time, so that a reply to a slow client is not built faster than it is sent.
static void text_get(struct session *session, const struct request *request) {
	struct span keys = request_keys(request);
	size_t start_bytes = (size_t)(keys.data - session->input.data);
	session->multiget = (struct multiget){
		.command = request->command,
		.exptime = request->exptime,
		.keys_bytes = keys.length,
		.ending_bytes = request->line_bytes - start_bytes - keys.length,
	};
	if (command_table[request->command].syntax == SYNTAX_TIMED_KEYS)
		session->multiget.deadline_s = cache_deadline_s(session->worker, request->exptime);
	session_consume(session, start_bytes);
}

static bool output_is_full(const struct session *session) {
	return session->output->overflowed || session->output->length >= session->output_bytes;
}

// As answer_keys(), for gat and gats. False if an error has ended the reply.
static bool touch_keys(struct session *session, struct span *keys) {
	const struct multiget *multiget = &session->multiget;
	// Each touch finds its key again under the stripe. Looking them up together first brings
	// their buckets and items into the CPU's cache sooner than one at a time would.
	struct lookup lookups[LOOKUP_BATCH];
	size_t count = lookups_of_words(session->reader, *keys, lookups);
	do {
		reply_fill_gap(session->output, session->reader->store); // the touch may go offline
		struct cache_result result =
			counted_touch(session, span_take_word(keys), multiget->deadline_s);
		if (text_reply_failure(session, &result))
			return false;
		if (result.status == CACHE_OK)
			reply_value(session->output, session->reader->store, result.item,
				    multiget->command == COMMAND_GATS);
	} while (--count > 0 && !output_is_full(session));
	return true;
}

void multiget_end(struct session *session) {
	session_consume(session, session->multiget.keys_bytes + session->multiget.ending_bytes);
	session->multiget.keys_bytes = 0;
}

void multiget_step(struct session *session) {
	struct multiget *multiget = &session->multiget;
	ASSERT(multiget->keys_bytes > 0 && multiget->keys_bytes <= session->input.length);
	struct span keys = {session->input.data, multiget->keys_bytes};
	unsigned batches = 0;
	do {
		if (command_table[multiget->command].access == ACCESS_READ)
			answer_keys(session->reader, &keys, multiget->command == COMMAND_GETS,
				    session->output_bytes, session->output);
		else if (!touch_keys(session, &keys))
			return multiget_end(session);
	} while (keys.length > 0 && ++batches < STEP_BATCHES && !output_is_full(session));
	if (keys.length == 0) {
		reply_end(session->output);
		return multiget_end(session);
	}
	session_consume(session, multiget->keys_bytes - keys.length);
	multiget->keys_bytes = keys.length;
}

static void text_lease_get(struct session *session, const struct request *request) {
	struct lookup lookup = lookup_of(session->reader, request->key);
	if (!answer_lease_get(session->reader, &lookup, session->output))
		reply_lease(session->output, session->reader->store, request->key,
			    cache_lease_get(session->worker, request->key));
}

// For the commands that never need a write, which both planes answer alike.
static void text_answer(struct session *session, const struct request *request) {
	answer_request(session->reader, request, session->output);
}

static void text_reply(struct session *session, const struct cache_result *result,
		       const char *success) {
	static const char *const words[] = {
		[CACHE_NOT_FOUND] = "NOT_FOUND",
		[CACHE_NOT_STORED] = "NOT_STORED",
		[CACHE_EXISTS] = "EXISTS",
	};
	if (!text_reply_failure(session, result))
		reply_line(session->output,
			   result->status == CACHE_OK ? success : words[result->status]);
}

static void text_store(struct session *session, const struct request *request) {
	struct storage_line line;
	if (!request_read_storage_line(request, &line)) {
		text_reject(session, ERROR_BAD_FORMAT);
		return;
	}
	struct write_request write = {
		.key = request->key,
		.mode = write_mode_of(request->command),
		.flags = line.flags,
		.deadline_s = cache_deadline_s(session->worker, line.exptime),
		.lease_token = line.lease_token,
		.compare_cas = optional_if(request->command == COMMAND_CAS, line.cas),
		.version = optional_if(line.has_version, line.version),
		.chosen_cas = optional_if(line.chosen_cas != 0, line.chosen_cas),
	};
	if (text_receive(session, request, &write, request->command == COMMAND_SET)) {
		struct cache_result result = counted_write(session, &write);
		text_reply(session, &result, "STORED");
	}
}

static void text_delete(struct session *session, const struct request *request) {
	struct delete_request delete = {.key = request->key};
	int32_t holdoff_exptime;
	if (!request_read_holdoff(request, &holdoff_exptime)) {
		text_reject(session, ERROR_BAD_DELETE);
		return;
	}
	if (holdoff_exptime > 0) {
		uint32_t deadline_s = cache_deadline_s(session->worker, holdoff_exptime);
		delete.holdoff_s = deadline_s - MIN(deadline_s, session->reader->now_s);
	}
	struct cache_result result = counted_delete(session, &delete);
	text_reply(session, &result, "DELETED");
}

static void text_incr_decr(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	struct incr_decr_request change = {.key = request->key,
					   .decrement = request->command == COMMAND_DECR};
	if (!request_read_number(span_take_word(&words), &change.delta)) {
		text_reject(session, ERROR_BAD_DELTA);
		return;
	}
	struct cache_result result = counted_incr_decr(session, &change);
	if (result.status == CACHE_OK)
		buffer_append_unsigned(session->output, result.number);
	text_reply(session, &result, "");
}

static void text_touch(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	int32_t exptime = 0;
	if (!request_read_exptime(span_take_word(&words), &exptime)) {
		text_reject(session, ERROR_BAD_EXPTIME);
		return;
	}
	struct cache_result result =
		counted_touch(session, request->key, cache_deadline_s(session->worker, exptime));
	text_reply(session, &result, "TOUCHED");
}

static void text_flush_all(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	int32_t exptime = 0;
	if (words.length > 0 && !request_read_exptime(span_take_word(&words), &exptime))
		text_reject(session, ERROR_BAD_EXPTIME);
	else if (counted_flush(session, exptime))
		reply_line(session->output, "OK");
	else
		reply_line(session->output, ERROR_FLUSH_DISABLED);
}

// A cursor that cannot be read is an error. If it were cut to 32 bits, the walk would skip keys.
static void text_flush_prefix(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	uint64_t cursor = 0;
	if ((words.length > 0 && !span_to_unsigned(span_take_word(&words), &cursor)) ||
	    cursor > UINT32_MAX || words.length > 0) {
		text_reject(session, ERROR_BAD_FORMAT);
		return;
	}
	COUNT(session->reader->counters, cmd_flush_prefix);
	if (session->service->flush_disabled) {
		reply_line(session->output, "CLIENT_ERROR flush_prefix not allowed");
		return;
	}
	uint32_t position = (uint32_t)cursor;
	if (position == 0)
		events_note_flush_prefix(&session->events, request->key);
	if (cache_flush_prefix(session->worker, request->key, &position))
		buffer_append_format(session->output, "OK %" PRIu32 "\r\n", position);
	else
		reply_line(session->output, "SERVER_ERROR out of memory listing keys");
}

static struct span without_leading_spaces(struct span words) {
	struct span rest = words;
	return span_skip(words, (size_t)(span_take_word(&rest).data - words.data));
}

// Answers only if a report could not be opened. The session's next steps write an open one.
static void text_check_opened(struct session *session, int status, const char *bad_arguments) {
	if (status == -ENOMEM)
		reply_line(session->output, "SERVER_ERROR out of memory writing stats");
	else if (status < 0)
		text_reject(session, bad_arguments);
}

static void text_stats_detail(struct session *session, struct span action) {
	if (stats_switch_detail(session->service->stats, action))
		reply_line(session->output, "OK");
	else if (span_equal(action, SPAN("dump")))
		stats_dump_detail(session->service->stats, session->output);
	else
		text_reject(session, "CLIENT_ERROR usage: stats detail on|off|dump");
}

static void text_stats(struct session *session, const struct request *request) {
	struct stats *stats = session->service->stats;
	struct span words = request->arguments;
	struct span group = span_take_word(&words);
	if (session_hides_report(session, request->arguments)) {
		buffer_append_format(session->output, "CLIENT_ERROR stats %.*s not allowed\r\n",
				     SPAN_FORMAT(group));
	} else if (span_equal(group, SPAN("reset"))) {
		stats_reset(stats, session->worker);
		reply_line(session->output, "RESET");
	} else if (span_equal(group, SPAN("detail"))) {
		text_stats_detail(session, span_take_word(&words));
	} else if (span_equal(group, SPAN("cachedump"))) {
		int status = report_open_cachedump(stats, without_leading_spaces(words),
						   &session->report);
		text_check_opened(session, status, ERROR_BAD_FORMAT);
	} else {
		int status = report_open_stats(stats, without_leading_spaces(request->arguments),
					       &session->report);
		text_check_opened(session, status, "ERROR");
	}
}

static void text_lru_crawler(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	struct span action = span_take_word(&words);
	bool is_mgdump = span_equal(action, SPAN("mgdump"));
	if (session_hides_report(session, action)) {
		reply_line(session->output,
			   is_mgdump ? "ERROR key dump not allowed" : "ERROR metadump not allowed");
	} else if ((is_mgdump || span_equal(action, SPAN("metadump"))) && !request->noreply) {
		int status = (is_mgdump ? report_open_mgdump : report_open_metadump)(
			session->service->stats, words, &session->report);
		text_check_opened(session, status, "BADCLASS invalid class id");
		if (status == 0)
			reply_line(session->output, "OK");
	} else if (span_equal(action, SPAN("enable")) || span_equal(action, SPAN("crawl"))) {
		// There is nothing to start: expired values are always being freed.
		reply_line(session->output, "OK");
	} else {
		text_reject(session, "ERROR");
	}
}

// Clients send this as a harmless probe. What is logged is the operator's choice, made with -v.
static void text_verbosity(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	uint64_t level = 0;
	if (span_to_unsigned(span_take_word(&words), &level))
		reply_line(session->output, "OK");
	else
		text_reject(session, ERROR_BAD_FORMAT);
}

static void text_slabs(struct session *session, UNUSED const struct request *request) {
	reply_line(session->output, "CLIENT_ERROR pages move between classes by themselves");
}

// The reply says that the size has been accepted. The store gets there in the background.
static void text_memlimit(struct session *session, const struct request *request) {
	struct span words = request->arguments;
	uint64_t size_mib = 0;
	struct error error;
	if (!span_to_unsigned(span_take_word(&words), &size_mib)) {
		text_reject(session, "ERROR");
	} else if (size_mib < STORE_MINIMUM_BYTES / MEBIBYTE) {
		reply_line(session->output, "MEMLIMIT_TOO_SMALL a store has 2 MB at least");
	} else if (size_mib > STORE_LIMIT_BYTES / MEBIBYTE) {
		reply_line(session->output, "MEMLIMIT_ADJUST_FAILED give megabytes, up to 262144");
	} else if (cache_resize(session->worker, size_mib * MEBIBYTE, &error) < 0) {
		buffer_append_format(session->output, "MEMLIMIT_ADJUST_FAILED %s\r\n", error.text);
	} else {
		reply_line(session->output, "OK");
	}
}

static void text_shutdown(struct session *session, UNUSED const struct request *request) {
	reply_line(session->output, "SERVER_ERROR: shutdown not enabled");
}

static void text_refresh_certs(struct session *session, UNUSED const struct request *request) {
	security_answer_refresh(session->service->security, session->output);
}

static void text_quit(struct session *session, UNUSED const struct request *request) {
	session->closing = true;
}

static void text_run(struct session *session, const struct request *request) {
#define COMMAND_HANDLER(enumerator, handler, ...) handler,
	static void (*const handlers[])(struct session *,
					const struct request *) = {COMMANDS(COMMAND_HANDLER)};
	const char *refusal = session_check_access(session, command_table[request->command].access);
	if (refusal != NULL)
		reply_line(session->output, refusal);
	else
		handlers[request->command](session, request);
}

static void text_answer_invalid(struct session *session, const struct request *request) {
	session->closing = request_is_http(request, session->input);
	if (!session->closing)
		text_reject(session, request->error);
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
		session->needs_input = true;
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
	else if (!session->needs_input)
		session_consume(session, request.line_bytes + request.body_bytes);
}
