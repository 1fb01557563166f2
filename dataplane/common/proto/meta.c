// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/meta.h"

#include "common/proto/reply.h"

#include <stddef.h>

#define OPAQUE_LIMIT_BYTES 32 // with its O
#define ERROR_BAD_TOKEN "CLIENT_ERROR bad token in command line format"

static int base64_digit(char letter) {
	static const char digits[64] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	const char *found = memchr(digits, letter, sizeof(digits));
	return found != NULL ? (int)(found - digits) : -1;
}

static bool meta_decode_key(struct meta *meta) {
	struct span text = meta->written_key;
	if (text.length % 4 != 0)
		return false;
	for (unsigned padding = 0; padding < 2 && text.data[text.length - 1] == '='; padding++)
		text.length--;
	meta->key = (struct span){meta->key_storage, 0};
	uint32_t bits = 0;
	for (size_t i = 0; i < text.length; i++) {
		int digit = base64_digit(text.data[i]);
		if (digit < 0)
			return false;
		bits = bits << 6 | (uint32_t)digit;
		if (i % 4 != 0)
			meta->key_storage[meta->key.length++] = (char)(bits >> (6 - 2 * (i % 4)));
	}
	return true;
}

static const char *read_number(struct span token, uint64_t *number, const char *error) {
	return span_to_unsigned(token, number) ? NULL : error;
}

static const char *read_exptime(struct span token, int32_t *exptime) {
	return request_read_exptime(token, exptime) ? NULL : ERROR_BAD_TOKEN;
}

static const char *meta_read_flag(struct meta *meta, enum command command, struct span flag) {
	struct span token = span_skip(flag, 1);
	switch (flag.data[0]) {
	case 'b':
		return meta_decode_key(meta) ? NULL : "CLIENT_ERROR error decoding key";
	case 'T':
		return read_exptime(token, &meta->exptime);
	case 'N':
		return read_exptime(token, &meta->create_exptime);
	case 'R':
		return read_exptime(token, &meta->refresh_exptime);
	case 'C':
		return read_number(token, &meta->compare_cas, ERROR_BAD_TOKEN);
	case 'E':
		return read_number(token, &meta->chosen_cas, ERROR_BAD_TOKEN);
	case 'F':
		return read_number(token, &meta->client_flags, ERROR_BAD_FORMAT);
	case 'D':
		return read_number(token, &meta->delta, "CLIENT_ERROR invalid numeric delta value");
	case 'J':
		return read_number(token, &meta->initial,
				   "CLIENT_ERROR invalid numeric initial value");
	case 'V':
		return command == COMMAND_META_GET
			       ? NULL
			       : read_number(token, &meta->version, ERROR_BAD_TOKEN);
	case 'M':
		if (token.length == 0)
			return "CLIENT_ERROR incorrect length for M token";
		meta->mode = token.data[0];
		return NULL;
	case 'O':
		return flag.length <= OPAQUE_LIMIT_BYTES ? NULL
							 : "CLIENT_ERROR opaque token too long";
	default:
		return strchr("cfhklqstuvxILP", flag.data[0]) ? NULL : "CLIENT_ERROR invalid flag";
	}
}

const char *meta_parse(const struct request *request, struct meta *meta) {
	memset(meta, 0, offsetof(struct meta, key_storage));
	meta->key = meta->written_key = request->key;
	meta->flags = request->arguments;
	meta->delta = 1;
	if (request->command == COMMAND_META_SET)
		span_take_word(&meta->flags);

	struct span rest = meta->flags;
	for (struct span flag; (flag = span_take_word(&rest)).length > 0;) {
		char letter = flag.data[0];
		if (letter < 'A' || letter > 'z')
			return "CLIENT_ERROR invalid flag";
		if (meta_has(meta, letter))
			return "CLIENT_ERROR duplicate flag";
		meta->given |= META_FLAG(letter);
		const char *error = meta_read_flag(meta, request->command, flag);
		if (error != NULL)
			return error;
	}
	return NULL;
}

static const char *meta_find_flag(const struct meta *meta, char letter) {
	return memmem(meta->flags.data, meta->flags.length, (char[]){' ', letter}, 2);
}

bool meta_precedes(const struct meta *meta, char first, char second) {
	return meta_has(meta, first) && meta_has(meta, second) &&
	       meta_find_flag(meta, first) < meta_find_flag(meta, second);
}

struct meta_facts meta_facts_of(const struct reader *reader, const struct item *item) {
	uint8_t state = item_state(item);
	uint32_t deadline_s = item_deadline_s(item);
	return (struct meta_facts){
		.reported = UINT64_MAX,
		.cas = item_cas(reader->store, item),
		.client_flags = item_flags(item),
		.value_bytes = item_value_bytes(item),
		.version = item_number(item, SHAPE_VERSION),
		.now_s = reader->now_s,
		.deadline_s = deadline_s,
		.previous_deadline_s = deadline_s,
		.stale = state & STATE_STALE,
		.already_won = state & STATE_WON,
	};
}

static void append_number(struct buffer *output, char letter, uint64_t number) {
	buffer_append(output, (struct span){(char[]){' ', letter}, 2});
	buffer_append_unsigned(output, number);
}

static void append_ttl(struct buffer *output, uint32_t deadline_s, uint32_t now_s) {
	if (deadline_s == DEADLINE_NEVER)
		buffer_append(output, SPAN(" t-1"));
	else
		append_number(output, 't', deadline_s - MIN(deadline_s, now_s));
}

static void append_fact(struct buffer *output, char letter, const struct meta_facts *facts) {
	switch (letter) {
	case 'c':
		return append_number(output, letter, facts->cas);
	case 'f':
		return append_number(output, letter, facts->client_flags);
	case 'h':
		return append_number(output, letter, facts->fetched_before);
	case 'l':
		return append_number(output, letter, facts->idle_s);
	case 's':
		return append_number(output, letter, facts->value_bytes);
	case 'V':
		return append_number(output, letter, facts->version);
	default:
		return;
	}
}

void meta_reply_key(struct buffer *output, const struct meta *meta) {
	buffer_append(output, SPAN(" k"));
	buffer_append(output, meta->written_key);
	if (meta_has(meta, 'b'))
		buffer_append(output, SPAN(" b"));
}

void meta_reply_flags(struct buffer *output, const struct meta *meta,
		      const struct meta_facts *facts) {
	uint32_t deadline_s = facts->previous_deadline_s;
	struct span rest = meta->flags;
	for (struct span flag; (flag = span_take_word(&rest)).length > 0;) {
		char letter = flag.data[0];
		bool reported = facts->reported & META_FLAG(letter);
		if (letter == 'O') {
			buffer_append(output, SPAN(" "));
			buffer_append(output, flag);
		} else if (letter == 'k') {
			meta_reply_key(output, meta);
		} else if (letter == 'T' || (letter == 'N' && facts->created)) {
			bool is_last = !facts->created ||
				       !meta_precedes(meta, letter, letter == 'T' ? 'N' : 'T');
			deadline_s = is_last ? facts->deadline_s : facts->interim_deadline_s;
		} else if (letter == 't' && reported) {
			append_ttl(output, deadline_s, facts->now_s);
		} else if (reported) {
			append_fact(output, letter, facts);
		}
	}
	if (facts->already_won)
		buffer_append(output, SPAN(" Z"));
	if (facts->stale)
		buffer_append(output, SPAN(" X"));
	if (facts->won)
		buffer_append(output, SPAN(" W"));
	buffer_append(output, SPAN("\r\n"));
}

void meta_reply_code(struct buffer *output, const struct meta *meta, const char *code) {
	buffer_append(output, span_of(code));
	meta_reply_flags(output, meta, &(struct meta_facts){0});
}

void meta_reply_item(struct buffer *output, const struct meta *meta, const struct meta_facts *facts,
		     const struct store *store, const struct item *item) {
	bool client_has_it = meta_has(meta, 'C') && meta->compare_cas == facts->cas;
	bool with_value = meta_has(meta, 'v') && !client_has_it;
	buffer_append(output, with_value ? SPAN("VA ") : SPAN("HD"));
	if (with_value)
		buffer_append_unsigned(output, facts->value_bytes);
	meta_reply_flags(output, meta, facts);
	if (with_value)
		reply_data(output, store, item);
}
