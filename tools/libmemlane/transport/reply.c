// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Replies, in any dialect.

#include "libmemlane/transport/wire.h"

#define LINE_LIMIT_BYTES 4096
#define DATA_LIMIT_BYTES GIBIBYTE
#define TOKEN_WAIT 1

#define WORD(text, word, status) \
	{ {text, sizeof(text) - 1}, word, status }

// Replies of one line, the most frequent first.
static const struct {
	struct span text;
	enum reply_word word;
	enum memlane_status status;
} lines[] = {
	WORD("END", REPLY_END, MEMLANE_MISS),
	WORD("MN", REPLY_NOOP, MEMLANE_OK),
	WORD("STORED", REPLY_WRITTEN, MEMLANE_OK),
	WORD("DELETED", REPLY_WRITTEN, MEMLANE_OK),
	WORD("NOT_FOUND", REPLY_WRITTEN, MEMLANE_MISS),
	WORD("HD", REPLY_WRITTEN, MEMLANE_OK),
	WORD("NF", REPLY_WRITTEN, MEMLANE_MISS),
	WORD("NS", REPLY_WRITTEN, MEMLANE_REFUSED),
	WORD("EX", REPLY_WRITTEN, MEMLANE_REFUSED),
	WORD("NOT_STORED", REPLY_WRITTEN, MEMLANE_REFUSED),
	WORD("STALE_STORED", REPLY_WRITTEN, MEMLANE_REFUSED),
	WORD("EXISTS", REPLY_WRITTEN, MEMLANE_REFUSED),
	WORD("OK", REPLY_WRITTEN, MEMLANE_OK),
	WORD("VERSION", REPLY_VERSION, MEMLANE_OK),
	WORD("SERVER_ERROR", REPLY_SERVER_ERROR, MEMLANE_SERVER_ERROR),
	WORD("END_PARTIAL", REPLY_SERVER_ERROR, MEMLANE_SERVER_ERROR),
	WORD("CLIENT_ERROR", REPLY_OUT_OF_STEP, MEMLANE_SERVER_ERROR),
	WORD("ERROR", REPLY_OUT_OF_STEP, MEMLANE_SERVER_ERROR),
};

static bool take_number(struct span *words, uint64_t *number) {
	return span_to_unsigned(span_take_word(words), number);
}

static enum reply_progress take_data(struct span *rest, uint64_t length, struct span *data) {
	if (length > DATA_LIMIT_BYTES)
		return REPLY_MALFORMED;
	if (rest->length < length + 2)
		return REPLY_INCOMPLETE;
	*data = (struct span){rest->data, length};
	*rest = span_skip(*rest, length + 2);
	return memcmp(data->data + length, "\r\n", 2) == 0 ? REPLY_READ : REPLY_MALFORMED;
}

// KEY [TOKEN] FLAGS LENGTH
static enum reply_progress read_value(struct span words, bool has_token, struct span *rest,
				      struct answer *answer) {
	uint64_t length;
	answer->key = span_take_word(&words);
	if ((has_token && !take_number(&words, &answer->token)) ||
	    !take_number(&words, &answer->flags) || !take_number(&words, &length))
		return REPLY_MALFORMED;
	answer->status = has_token ? MEMLANE_MISS : MEMLANE_OK;
	answer->has_stale = has_token && length > 0;
	if (answer->token == TOKEN_WAIT)
		answer->token = 0;
	return take_data(rest, length, &answer->value);
}

struct meta_marks {
	bool won, already_won, stale;
	uint64_t cas;
};

// 0 is our word for no expiry, so a value in its last second gets 1.
static bool read_ttl(struct span token, uint32_t *ttl_s) {
	uint64_t seconds;
	if (!span_to_unsigned(token, &seconds))
		return span_equal(token, SPAN("-1"));
	*ttl_s = (uint32_t)MAX(MIN(seconds, UINT32_MAX), 1);
	return true;
}

static bool read_meta_flag(struct span flag, struct answer *answer, struct meta_marks *marks) {
	struct span token = span_skip(flag, 1);
	marks->won |= flag.data[0] == 'W';
	marks->already_won |= flag.data[0] == 'Z';
	marks->stale |= flag.data[0] == 'X';
	switch (flag.data[0]) {
	case 'k':
		answer->key = token;
		return true;
	case 'f':
		return span_to_unsigned(token, &answer->flags);
	case 'c':
		return span_to_unsigned(token, &marks->cas);
	case 'V':
		return span_to_unsigned(token, &answer->version);
	case 't':
		return read_ttl(token, &answer->ttl_s);
	default:
		return true;
	}
}

// [LENGTH] FLAG... A stale value and a lease's empty stand-in are misses.
static enum reply_progress read_meta(struct span words, bool has_value, struct span *rest,
				     struct answer *answer) {
	uint64_t length = 0;
	struct meta_marks marks = {0};
	if (has_value && !take_number(&words, &length))
		return REPLY_MALFORMED;
	for (struct span flag; (flag = span_take_word(&words)).length > 0;)
		if (!read_meta_flag(flag, answer, &marks))
			return REPLY_MALFORMED;
	bool stands_in = length == 0 && (marks.won || marks.already_won);
	answer->status = has_value && !marks.stale && !stands_in ? MEMLANE_OK : MEMLANE_MISS;
	answer->has_stale = marks.stale && length > 0;
	answer->token = marks.won ? marks.cas : 0;
	return has_value ? take_data(rest, length, &answer->value) : REPLY_READ;
}

static enum reply_progress read_line(struct span line, struct span *rest, struct reply *reply) {
	struct span words = line;
	struct span first = span_take_word(&words);
	bool leased = span_equal(first, SPAN("LVALUE"));
	if (leased || span_equal(first, SPAN("VALUE"))) {
		reply->word = REPLY_VALUE;
		return read_value(words, leased, rest, &reply->answer);
	}
	bool has_value = span_equal(first, SPAN("VA"));
	if (has_value || span_equal(first, SPAN("EN"))) {
		reply->word = REPLY_META;
		return read_meta(words, has_value, rest, &reply->answer);
	}
	for (size_t i = 0; i < ARRAY_LENGTH(lines); i++) {
		if (span_equal(first, lines[i].text)) {
			reply->word = lines[i].word;
			reply->answer.status = lines[i].status;
			reply->answer.message = line;
			return REPLY_READ;
		}
	}
	return REPLY_MALFORMED;
}

enum reply_progress reply_read(struct span *input, struct reply *reply) {
	const char *end = input->length > 0
				  ? memchr(input->data, '\n', MIN(input->length, LINE_LIMIT_BYTES))
				  : NULL;
	if (end == NULL)
		return input->length < LINE_LIMIT_BYTES ? REPLY_INCOMPLETE : REPLY_MALFORMED;
	if (end == input->data || end[-1] != '\r')
		return REPLY_MALFORMED;
	struct span line = {input->data, (size_t)(end - 1 - input->data)};
	struct span rest = span_skip(*input, line.length + 2);
	*reply = (struct reply){0};
	enum reply_progress progress = read_line(line, &rest, reply);
	if (progress == REPLY_READ)
		*input = rest;
	return progress;
}

static bool reply_suits(const struct reply *reply, const struct command *command) {
	bool reads = command->kind == COMMAND_GET || command->kind == COMMAND_LEASE;
	switch (reply->word) {
	case REPLY_VALUE:
	case REPLY_META:
		// Not every release names the key in EN.
		return reads &&
		       (span_equal(reply->answer.key, command->key) ||
			(reply->answer.key.length == 0 && reply->answer.value.data == NULL));
	case REPLY_END:
		return reads;
	case REPLY_WRITTEN:
		return !reads && command->kind != COMMAND_PING;
	case REPLY_VERSION:
		return command->kind == COMMAND_PING;
	default:
		return reply->word != REPLY_NOOP;
	}
}

enum reply_progress reply_read_for(const struct command *command, struct span *input,
				   struct reply *reply) {
	struct span rest = *input;
	enum reply_progress progress = reply_read(&rest, reply);
	if (progress == REPLY_READ && !reply_suits(reply, command))
		return REPLY_MALFORMED;
	if (progress == REPLY_READ && reply->word == REPLY_VALUE) {
		struct reply last;
		progress = reply_read(&rest, &last);
		if (progress == REPLY_READ && last.word != REPLY_END)
			return REPLY_MALFORMED;
	}
	if (progress == REPLY_READ)
		*input = rest;
	return progress;
}
