// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/protocol/text_commands.h"

#include "common/base/clock.h"
#include "common/server/security.h"
#include "router/protocol/meta_commands.h"

static void append_value(struct buffer *output, const struct memlane_result *result,
			 bool with_cas) {
	buffer_append(output, SPAN("VALUE "));
	buffer_append(output, (struct span){result->key, result->key_length});
	reply_field(output, result->flags);
	reply_field(output, result->value_length);
	if (with_cas)
		reply_field(output, result->cas);
	buffer_append(output, SPAN("\r\n"));
	buffer_append(output, result_value(result));
	buffer_append(output, SPAN("\r\n"));
}

// The first failure takes the place of END, which would say that the key is absent.
static void multiget_end(struct session *session) {
	if (!session_is_final(session))
		return;
	if (session->failure.length == 0)
		return reply_end(session->output);
	buffer_append(session->output, buffer_span(&session->failure));
	buffer_free(&session->failure);
}

// Most clients discard the whole reply to a multiget that ends in an error. The keys of a server
// that is down are left out instead, as those clients do themselves, so that the other servers'
// values count.
static bool leaves_out(const struct multiget *multiget, const struct memlane_result *result) {
	return multiget->has_several_keys && result->status == MEMLANE_UNAVAILABLE;
}

static void multiget_step(struct session *session) {
	struct multiget *multiget = &session->position.multiget;
	struct span keys = {session->position.input.data, multiget->keys_bytes};
	bool touches = command_table[multiget->command].syntax == SYNTAX_TIMED_KEYS;
	bool with_cas = multiget->command == COMMAND_GETS || multiget->command == COMMAND_GATS;
	struct memlane_request get = request_for(touches ? MEMLANE_GAT : MEMLANE_GET,
						 span_take_word(&keys), multiget->exptime);
	get.options |= with_cas ? MEMLANE_WITH_CAS : 0;
	const struct memlane_result *result =
		session_ask(session, touches ? RUN_GATS : RUN_READS, get);
	if (result != NULL && result->status == MEMLANE_OK)
		append_value(session->output, result, with_cas);
	else if (result != NULL && session->failure.length == 0 && !leaves_out(multiget, result))
		text_append_failure(&session->failure, result);
	session_consume(session, multiget->keys_bytes - keys.length +
					 (keys.length == 0 ? multiget->ending_bytes : 0));
	multiget->keys_bytes = keys.length;
	if (keys.length == 0)
		multiget_end(session);
}

// This only consumes the line up to its first key, so that a long one is parsed once.
static void multiget_begin(struct session *session, const struct request *line) {
	struct span keys = request_keys(line);
	size_t start_bytes = (size_t)(keys.data - session->position.input.data);
	session->position.multiget =
		(struct multiget){line->command, line->exptime, keys.length > line->key.length,
				  keys.length, line->line_bytes - start_bytes - keys.length};
	session_consume(session, start_bytes);
}

static void ask_and_reply(struct session *session, struct memlane_request request,
			  const char *success) {
	enum run_kind kind = request.verb == MEMLANE_FLUSH_ALL ? RUN_FLUSH : RUN_WRITES;
	const struct memlane_result *result = session_ask(session, kind, request);
	if (result == NULL || text_append_failure(session->output, result))
		return;
	if (result->status == MEMLANE_OK && success == NULL)
		buffer_append_unsigned(session->output, result->number);
	if (result->status == MEMLANE_OK)
		reply_line(session->output, success != NULL ? success : "");
	else if (result->status == MEMLANE_MISS)
		reply_line(session->output, "NOT_FOUND");
	else
		reply_line(session->output, request.verb == MEMLANE_CAS ? "EXISTS" : "NOT_STORED");
}

static void text_store(struct session *session, const struct request *line) {
	struct storage_line fields;
	if (!request_read_storage_line(line, &fields))
		return text_reject(session, ERROR_BAD_FORMAT);
	struct memlane_request store =
		request_for(storage_verb_of(line->command), line->key, fields.exptime);
	store.flags = fields.flags;
	store.cas = fields.cas;
	if (text_receive(session, line, &store, line->command == COMMAND_SET))
		ask_and_reply(session, store, "STORED");
}

static void text_delete(struct session *session, const struct request *line) {
	int32_t holdoff;
	if (!request_read_holdoff(line, &holdoff))
		return text_reject(session, ERROR_BAD_DELETE);
	struct memlane_request delete = request_for(MEMLANE_DELETE, line->key, 0);
	delete.holdoff_s = (uint32_t)holdoff;
	if (holdoff > EXPTIME_RELATIVE_LIMIT_S)
		delete.holdoff_s -= (uint32_t)MIN(clock_wall_ms() / 1000, delete.holdoff_s);
	ask_and_reply(session, delete, "DELETED");
}

static void text_incr_decr(struct session *session, const struct request *line) {
	struct span words = line->arguments;
	struct memlane_request change = request_for(
		line->command == COMMAND_INCR ? MEMLANE_INCR : MEMLANE_DECR, line->key, 0);
	if (request_read_number(span_take_word(&words), &change.delta))
		ask_and_reply(session, change, NULL);
	else
		text_reject(session, ERROR_BAD_DELTA);
}

static void text_touch(struct session *session, const struct request *line) {
	struct span words = line->arguments;
	int32_t exptime;
	if (request_read_exptime(span_take_word(&words), &exptime))
		ask_and_reply(session, request_for(MEMLANE_TOUCH, line->key, exptime), "TOUCHED");
	else
		text_reject(session, ERROR_BAD_EXPTIME);
}

static void text_flush_all(struct session *session, const struct request *line) {
	struct span words = line->arguments;
	int32_t exptime = 0;
	if (words.length > 0 && !request_read_exptime(span_take_word(&words), &exptime))
		text_reject(session, ERROR_BAD_EXPTIME);
	else if (session->service->flush_disabled)
		reply_line(session->output, ERROR_FLUSH_DISABLED);
	else
		ask_and_reply(session, request_for(MEMLANE_FLUSH_ALL, SPAN(""), exptime), "OK");
}

static void emit_stat(void *output, struct span name, struct span value) {
	reply_stat(output, name, value);
}

static void text_stats(struct session *session, const struct request *line) {
	struct router_service *service = session->service;
	struct span words = line->arguments;
	struct span group = span_take_word(&words);
	if (!session_is_final(session)) {
		session->run_is_over = true;
	} else if (span_equal(group, SPAN("reset"))) {
		service->reset_stats(service);
		reply_line(session->output, "RESET");
	} else if (service->print_stats(service, group, emit_stat, session->output)) {
		reply_end(session->output);
	} else {
		text_reject(session, "ERROR");
	}
}

static void text_verbosity(struct session *session, const struct request *line) {
	struct span words = line->arguments;
	if (span_to_unsigned(span_take_word(&words), &(uint64_t){0}))
		reply_line(session->output, "OK");
	else
		text_reject(session, ERROR_BAD_FORMAT);
}

static void text_run(struct session *session, const struct request *line) {
	switch (line->command) {
	case COMMAND_GET:
	case COMMAND_GETS:
	case COMMAND_GAT:
	case COMMAND_GATS:
		return multiget_begin(session, line);
	case COMMAND_SET:
	case COMMAND_ADD:
	case COMMAND_CAS:
	case COMMAND_REPLACE:
	case COMMAND_APPEND:
	case COMMAND_PREPEND:
		return text_store(session, line);
	case COMMAND_META_GET:
	case COMMAND_META_SET:
	case COMMAND_META_DELETE:
	case COMMAND_META_ARITHMETIC:
	case COMMAND_META_DEBUG:
		return meta_run(session, line);
	case COMMAND_META_NOOP:
		return reply_line(session->output, "MN");
	case COMMAND_DELETE:
		return text_delete(session, line);
	case COMMAND_INCR:
	case COMMAND_DECR:
		return text_incr_decr(session, line);
	case COMMAND_TOUCH:
		return text_touch(session, line);
	case COMMAND_FLUSH_ALL:
		return text_flush_all(session, line);
	case COMMAND_STATS:
		return text_stats(session, line);
	case COMMAND_VERBOSITY:
		return text_verbosity(session, line);
	case COMMAND_VERSION:
		// With memlane's own word at the end, libmemlane would send us lease-get.
		return reply_line(session->output, "VERSION " PROTOCOL_VERSION);
	case COMMAND_REFRESH_CERTS:
		return security_answer_refresh(session->service->security, session->output);
	case COMMAND_QUIT:
		session->position.closing = true;
		return;
	default:
		return text_reject(session,
				   "ERROR this is a router: send that command to a server");
	}
}

// False if there is no line to consume.
static bool run_line(struct session *session, struct request *line) {
	struct position *position = &session->position;
	enum parse_status status =
		request_parse_from(position->input, position->searched_bytes, line);
	position->needs_input = status == PARSE_INCOMPLETE;
	position->searched_bytes = position->needs_input ? position->input.length : 0;
	if (status == PARSE_OK)
		text_run(session, line);
	else if (status == PARSE_INVALID && request_is_http(line, position->input))
		position->closing = true;
	else if (status != PARSE_INCOMPLETE)
		text_reject(session, line->error);
	position->closing |= status == PARSE_OVERSIZE;
	return !position->needs_input && position->multiget.keys_bytes == 0;
}

void text_step(struct session *session) {
	if (session->position.multiget.keys_bytes == 0) {
		struct request line;
		size_t reply_start = session->output->length;
		if (run_line(session, &line))
			session_consume(session, line.line_bytes + line.body_bytes);
		if (line.noreply)
			buffer_truncate(session->output, reply_start);
	}
	if (session->position.multiget.keys_bytes > 0)
		multiget_step(session);
}
