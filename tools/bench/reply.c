// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/reply.h"

#include "common/store/bounds.h"

#define LINE_LIMIT_BYTES 512

void query_append(struct buffer *buffer, const struct dataset *dataset, struct query *query) {
	buffer_append(buffer, SPAN("get"));
	for (uint16_t i = 0; i < query->count; i++) {
		struct entry entry = dataset_entry(dataset, query->numbers[i]);
		if (entry.key_bytes + strlen(" \r\n") > buffer->limit - buffer->length) {
			query->count = i;
			break;
		}
		buffer_append(buffer, SPAN(" "));
		key_append(buffer, dataset->prefix, entry);
	}
	buffer_append(buffer, SPAN("\r\n"));
}

void reply_append_header(struct buffer *buffer, const struct dataset *dataset, uint32_t number) {
	struct entry entry = dataset_entry(dataset, number);
	buffer_append(buffer, SPAN("VALUE "));
	key_append(buffer, dataset->prefix, entry);
	buffer_append(buffer, SPAN(" 0 "));
	buffer_append_unsigned(buffer, entry.value_bytes);
	buffer_append(buffer, SPAN("\r\n"));
}

static inline bool take(struct span *text, struct span expected) {
	if (!span_starts_with(*text, expected))
		return false;
	*text = span_skip(*text, expected.length);
	return true;
}

static bool take_length(struct span *text, size_t *length) {
	const char *start = text->data;
	for (*length = 0; text->length > 0 && *length <= VALUE_LIMIT_BYTES;
	     *text = span_skip(*text, 1)) {
		unsigned digit = (unsigned char)text->data[0] - (unsigned)'0';
		if (digit > 9)
			return text->data > start;
		*length = *length * 10 + digit;
	}
	return false;
}

// Every value is stored with flags of 0.
static bool take_header(struct span *text, struct span *key, size_t *length) {
	if (!take(text, SPAN("VALUE ")))
		return false;
	const char *space = memchr(text->data, ' ', text->length);
	if (space == NULL)
		return false;
	*key = (struct span){text->data, (size_t)(space - text->data)};
	*text = span_skip(*text, key->length);
	return take(text, SPAN(" 0 ")) && take_length(text, length) && take(text, SPAN("\r\n"));
}

// For text that starts with neither END nor a whole header.
static enum verdict judge_other_line(struct span *text) {
	const char *end = memchr(text->data, '\n', text->length);
	if (end == NULL)
		return text->length < LINE_LIMIT_BYTES ? REPLY_UNFINISHED : REPLY_DAMAGED;
	if (!span_starts_with(*text, SPAN("SERVER_ERROR")) &&
	    !span_starts_with(*text, SPAN("END_PARTIAL ")))
		return REPLY_DAMAGED;
	*text = span_skip(*text, (size_t)(end + 1 - text->data));
	return REPLY_REFUSED;
}

// Values come in the order of their keys, and a miss is a key left out.
static bool pass_key(const struct dataset *dataset, struct query *query, struct span key,
		     size_t value_bytes) {
	for (unsigned i = query->passed; i < query->count; i++) {
		struct entry entry = dataset_entry(dataset, query->numbers[i]);
		if (key_matches(key, dataset->prefix, entry) && value_bytes == entry.value_bytes) {
			query->passed = (uint16_t)(i + 1);
			query->hits++;
			return true;
		}
	}
	return false;
}

enum verdict reply_check(const struct dataset *dataset, struct query *query, struct span *text) {
	while (!take(text, SPAN("END\r\n"))) {
		struct span rest = *text, key, value;
		if (!take_header(&rest, &key, &value.length))
			return judge_other_line(text);
		if (rest.length < value.length + 2)
			return REPLY_UNFINISHED;
		value.data = rest.data;
		rest = span_skip(rest, value.length);
		if (!take(&rest, SPAN("\r\n")) || !value_matches(value, key))
			return REPLY_DAMAGED;
		if (!pass_key(dataset, query, key, value.length))
			return REPLY_FOREIGN;
		*text = rest;
	}
	return REPLY_RIGHT;
}
