// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/protocol/meta_commands.h"

#include "common/proto/meta_reply.h"

// memcached refuses a line of many more words without skipping its value. That would break a
// connection which all our clients share.
#define FLAG_LIMIT 15

// The flags that concern only how a request and its reply are written. L and P are for proxies.
#define FORM_FLAGS "bkqOLP"

static bool has_only(const struct meta *meta, const char *letters) {
	uint64_t allowed = 0;
	for (const char *letter = letters; *letter != '\0'; letter++)
		allowed |= META_FLAG(*letter);
	return (meta->given & ~allowed) == 0;
}

static void reply_write(struct session *session, const struct meta *meta,
			const struct memlane_result *result) {
	if (result == NULL || text_append_failure(session->output, result) ||
	    (result->status == MEMLANE_OK && meta_has(meta, 'q')))
		return;
	struct meta_facts facts = {.reported = META_FLAG('c'),
				   .cas = result->status == MEMLANE_OK ? result->cas : 0};
	buffer_append(session->output, result->status == MEMLANE_OK     ? SPAN("HD")
				       : result->status == MEMLANE_MISS ? SPAN("NF")
									: SPAN("NS"));
	meta_reply_flags(session->output, meta, &facts);
}

static void append_data(struct buffer *output, const struct memlane_result *result) {
	buffer_append(output, result_value(result));
	buffer_append(output, SPAN("\r\n"));
}

// As in binary_commands.c: a client may take an error among its quiet gets for the end of them all.
static bool is_failed_quiet_get(const struct meta *meta, const struct memlane_result *result) {
	return meta_has(meta, 'q') && result_is_failure(result) &&
	       result->status != MEMLANE_SERVER_ERROR;
}

// With details, libmemlane asks by `mg`, whose reply has the flags W, X and Z.
static void run_as_get(struct session *session, const struct meta *meta) {
	struct memlane_request get = request_for(MEMLANE_GET, meta->key, 0);
	get.options |= MEMLANE_WITH_DETAILS | (meta_has(meta, 'c') ? MEMLANE_WITH_CAS : 0);
	const struct memlane_result *result = session_ask(session, RUN_READS, get);
	if (result == NULL || is_failed_quiet_get(meta, result) ||
	    text_append_failure(session->output, result))
		return;
	if (result->status != MEMLANE_OK) {
		if (!meta_has(meta, 'q'))
			meta_reply_code(session->output, meta, "EN");
		return;
	}
	struct meta_facts facts = {
		.reported = UINT64_MAX,
		.cas = result->cas,
		.client_flags = result->flags,
		.value_bytes = result->value_length,
		.previous_deadline_s = result->ttl_s != 0 ? result->ttl_s : DEADLINE_NEVER,
		.stale = result->stale,
		.won = result->won_lease,
		.already_won = result->lease_is_taken,
	};
	buffer_append(session->output, SPAN("VA "));
	buffer_append_unsigned(session->output, result->value_length);
	meta_reply_flags(session->output, meta, &facts);
	append_data(session->output, result);
}

static void run_as_store(struct session *session, const struct request *line,
			 const struct meta *meta) {
	struct memlane_request store = request_for(meta->mode == 'E' ? MEMLANE_ADD : MEMLANE_SET,
						   meta->key, meta->exptime);
	store.flags = meta->client_flags;
	store.options |= meta_has(meta, 'c') ? MEMLANE_WITH_CAS : 0;
	if (text_receive(session, line, &store, true))
		reply_write(session, meta, session_ask(session, RUN_WRITES, store));
}

static void append_word(struct buffer *output, struct span word) {
	buffer_append(output, SPAN(" "));
	buffer_append(output, word);
}

// The key is echoed here, as the client wrote it, and at the place of its flag k among the others.
static void append_passed_reply(struct buffer *output, const struct meta *meta, struct span reply) {
	struct span code = span_take_word(&reply);
	struct span flags = meta->flags;
	buffer_append(output, code);
	if (span_equal(code, SPAN("VA"))) {
		append_word(output, span_take_word(&reply));
	} else if (span_equal(code, SPAN("ME"))) {
		span_take_word(&reply);
		append_word(output, meta->written_key);
		flags.length = 0;
	}
	for (struct span flag; (flag = span_take_word(&flags)).length > 0;) {
		if (flag.data[0] == 'k')
			meta_reply_key(output, meta);
		else if (reply.length > 1 && reply.data[1] == flag.data[0])
			append_word(output, span_take_word(&reply));
	}
	buffer_append(output, reply);
	buffer_append(output, SPAN("\r\n"));
}

static void reply_passed(struct session *session, const struct request *line,
			 const struct meta *meta, const struct memlane_result *result) {
	// Whatever an `md` without a condition asks for, a spooled delete does no less.
	if (result->status == MEMLANE_QUEUED && line->command == COMMAND_META_DELETE &&
	    !meta_has(meta, 'C'))
		return reply_write(session, meta, &(struct memlane_result){.status = MEMLANE_OK});
	if ((line->command == COMMAND_META_GET && is_failed_quiet_get(meta, result)) ||
	    text_append_failure(session->output, result))
		return;
	enum memlane_status unsaid = line->command == COMMAND_META_GET ? MEMLANE_MISS : MEMLANE_OK;
	if (meta_has(meta, 'q') && result->status == unsaid && line->command != COMMAND_META_DEBUG)
		return;
	if (result->reply == NULL)
		return reply_line(session->output, "SERVER_ERROR out of memory");
	append_passed_reply(session->output, meta,
			    (struct span){result->reply, result->reply_length});
	if (result->value != NULL)
		append_data(session->output, result);
}

// libmemlane needs a reply to every command and chooses the key's encoding, so q, b and k are left
// out.
static void pass_on(struct session *session, const struct request *line, const struct meta *meta) {
	char storage[LINE_LIMIT_BYTES + 1];
	struct buffer text = buffer_fixed(storage, LINE_LIMIT_BYTES);
	buffer_append(&text, command_table[line->command].name);
	struct span flags = meta->flags;
	for (struct span flag; (flag = span_take_word(&flags)).length > 0;) {
		if (strchr("bkqLP", flag.data[0]) == NULL)
			append_word(&text, flag);
	}
	storage[text.length] = '\0';
	struct memlane_request request = request_for(MEMLANE_META, meta->key, 0);
	request.meta = storage;
	if (line->command == COMMAND_META_SET && !text_receive(session, line, &request, true))
		return;
	const struct memlane_result *result = session_ask(session, RUN_WRITES, request);
	if (result != NULL)
		reply_passed(session, line, meta, result);
}

// NULL, or the error to answer with. ma has only one such error.
static const char *read_flags(const struct request *line, struct meta *meta) {
	const char *error = meta_parse(line, meta);
	if (error == NULL && (__builtin_popcountll(meta->given) > FLAG_LIMIT ||
			      memchr(meta->flags.data, '\0', meta->flags.length) != NULL))
		error = "CLIENT_ERROR invalid flag";
	return error != NULL && line->command == COMMAND_META_ARITHMETIC
		       ? "CLIENT_ERROR invalid or duplicate flag"
		       : error;
}

void meta_run(struct session *session, const struct request *line) {
	struct meta meta;
	const char *error = read_flags(line, &meta);
	if (error != NULL)
		text_reject(session, error);
	else if (line->command == COMMAND_META_GET && meta_has(&meta, 'v') &&
		 has_only(&meta, FORM_FLAGS "cfstv"))
		run_as_get(session, &meta);
	else if (line->command == COMMAND_META_SET && has_only(&meta, FORM_FLAGS "cFMT") &&
		 (!meta_has(&meta, 'M') || meta.mode == 'S' || meta.mode == 'E'))
		run_as_store(session, line, &meta);
	else if (line->command == COMMAND_META_DELETE && has_only(&meta, FORM_FLAGS))
		reply_write(
			session, &meta,
			session_ask(session, RUN_WRITES, request_for(MEMLANE_DELETE, meta.key, 0)));
	else
		pass_on(session, line, &meta);
}
