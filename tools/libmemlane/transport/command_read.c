// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/transport/command.h"

#include "libmemlane/abi.h"

static enum memlane_status status_of(const struct parsed_reply *reply) {
	// A meta lease is held as an empty item. That and a stale value are misses to the caller.
	bool is_placeholder =
		reply->data.length == 0 && (reply->won_lease || reply->lease_is_taken);
	switch (reply->type) {
	case REPLY_META_VALUE:
		return is_placeholder || reply->is_stale ? MEMLANE_MISS : MEMLANE_OK;
	case REPLY_LVALUE:
	case REPLY_META_MISS:
	case REPLY_END:
	case REPLY_NOT_FOUND:
		return MEMLANE_MISS;
	case REPLY_NOT_STORED:
	case REPLY_EXISTS:
		return MEMLANE_REFUSED;
	case REPLY_CLIENT_ERROR:
		return span_starts_with(reply->line, SPAN("CLIENT_ERROR cannot increment"))
			       ? MEMLANE_NOT_NUMERIC
			       : MEMLANE_SERVER_ERROR;
	case REPLY_SERVER_ERROR:
		return MEMLANE_SERVER_ERROR;
	default:
		return MEMLANE_OK;
	}
}

static void translate(const struct parsed_reply *parsed, struct command_reply *reply) {
	reply->type = parsed->type;
	reply->answer = (struct answer){
		.status = status_of(parsed),
		.key = parsed->key,
		.value = parsed->data,
		.message = parsed->line,
		.flags = parsed->flags,
		.version = parsed->version,
		.cas = parsed->cas,
		.ttl_s = parsed->ttl_s,
		.is_reply = true,
		.has_value = parsed->type == REPLY_VALUE || parsed->type == REPLY_META_VALUE,
		.is_stale = parsed->is_stale,
		.won_lease = parsed->won_lease,
		.lease_is_taken = parsed->lease_is_taken,
	};
}

enum reply_progress command_read_any_reply(struct span *input, struct command_reply *reply) {
	struct parsed_reply parsed;
	enum reply_progress progress = reply_parse(input, &parsed);
	translate(&parsed, reply);
	return progress;
}

void command_adjust_answer(const struct command *command, struct answer *answer) {
	bool takes_any_value = command->as_stored || command->kind == COMMAND_META;
	if (answer->has_value && takes_any_value)
		answer->status = MEMLANE_OK;
}

// A key in base64 is not asked back.
static bool names_key(const struct parsed_reply *reply, const struct command *command) {
	return span_equal(reply->key, command->key) || key_needs_base64(command->key);
}

static bool can_answer_read(const struct parsed_reply *reply, const struct command *command) {
	switch (reply->type) {
	case REPLY_VALUE:
	case REPLY_LVALUE:
	case REPLY_META_VALUE:
		return names_key(reply, command);
	case REPLY_META_MISS:
		// Before 1.6.18, memcached does not name the key in EN.
		return reply->key.length == 0 || names_key(reply, command);
	default:
		return reply->type == REPLY_END;
	}
}

static bool can_answer_write(const struct parsed_reply *reply, const struct command *command) {
	bool is_meta = command->kind == COMMAND_META;
	bool counts = command->kind == COMMAND_INCR || command->kind == COMMAND_DECR;
	switch (reply->type) {
	case REPLY_META_VALUE:
		return is_meta || (counts && key_needs_base64(command->key));
	case REPLY_META_MISS:
		return is_meta || command->kind == COMMAND_TOUCH;
	case REPLY_META_DEBUG:
		return is_meta;
	case REPLY_NUMBER:
		return counts;
	case REPLY_TOUCHED:
		return command->kind == COMMAND_TOUCH;
	case REPLY_STORED:
		// It would pass for the delivery of a delete that may not have run.
		return command_has_value(command);
	case REPLY_DELETED:
		return command->kind == COMMAND_DELETE || command->kind == COMMAND_RELEASE;
	case REPLY_META_HEADER:
	case REPLY_OK:
		return !counts;
	default:
		return reply->type == REPLY_NOT_STORED || reply->type == REPLY_EXISTS ||
		       reply->type == REPLY_NOT_FOUND;
	}
}

// A bare OK must not pass for a cursor of 0, which says that the walk is complete.
static bool read_cursor(const struct parsed_reply *reply, uint64_t *cursor) {
	return span_starts_with(reply->line, SPAN("OK ")) &&
	       span_to_unsigned(span_skip(reply->line, strlen("OK ")), cursor);
}

static bool can_answer(const struct parsed_reply *reply, const struct command *command) {
	if (reply->type == REPLY_SERVER_ERROR || reply->type == REPLY_CLIENT_ERROR)
		return true;
	if (command->kind == COMMAND_PING)
		return reply->type == REPLY_VERSION;
	if (command->kind == COMMAND_FLUSH_PREFIX)
		return read_cursor(reply, &(uint64_t){0});
	bool reads = command->kind == COMMAND_GET || command->kind == COMMAND_LEASE ||
		     command->kind == COMMAND_GAT;
	return reads ? can_answer_read(reply, command) : can_answer_write(reply, command);
}

enum reply_progress command_read_reply(const struct command *command, struct span *input,
				       struct command_reply *reply) {
	struct span rest = *input;
	struct parsed_reply parsed;
	enum reply_progress progress = reply_parse_single(&rest, &parsed);
	if (progress != REPLY_COMPLETE)
		return progress;
	if (!can_answer(&parsed, command))
		return REPLY_MALFORMED;
	translate(&parsed, reply);
	command_adjust_answer(command, &reply->answer);
	if (command->kind == COMMAND_INCR || command->kind == COMMAND_DECR)
		span_to_unsigned(parsed.type == REPLY_NUMBER ? parsed.line : parsed.data,
				 &reply->answer.number);
	if (command->kind == COMMAND_FLUSH_PREFIX && !read_cursor(&parsed, &reply->answer.number) &&
	    span_starts_with(parsed.line, SPAN("ERROR")))
		reply->answer.status = MEMLANE_UNSUPPORTED;
	*input = rest;
	return REPLY_COMPLETE;
}

// A server that refuses a flag of `ms` has read the value's length, and skips the value.
bool command_broke_stream(const struct command *command, const struct command_reply *reply) {
	return reply->type == REPLY_CLIENT_ERROR && command_has_value(command) &&
	       !span_starts_with(reply->answer.message, SPAN("CLIENT_ERROR invalid flag")) &&
	       !span_starts_with(reply->answer.message, SPAN("CLIENT_ERROR invalid mode"));
}
