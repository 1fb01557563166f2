// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Replies of the text protocol. One that does not fit sets output->overflowed.

#pragma once

#include "common/base/buffer.h"
#include "common/store/reader.h"

// The release of memcached that memlane follows. Clients parse three numbers out of it, and some
// start from its end, so a suffix would break them.
#define PROTOCOL_VERSION "1.6.45"
// libmemlane knows a memlane server by the last word.
#define VERSION_LINE "VERSION " PROTOCOL_VERSION " memlane-" MEMLANE_VERSION

static inline void reply_line(struct buffer *output, const char *line) {
	buffer_append(output, span_of(line));
	buffer_append(output, SPAN("\r\n"));
}

static inline void reply_end(struct buffer *output) {
	buffer_append(output, SPAN("END\r\n"));
}

static inline void reply_field(struct buffer *output, uint64_t number) {
	buffer_append(output, SPAN(" "));
	buffer_append_unsigned(output, number);
}

static inline void reply_stat(struct buffer *output, struct span name, struct span value) {
	buffer_append(output, SPAN("STAT "));
	buffer_append(output, name);
	buffer_append(output, SPAN(" "));
	buffer_append(output, value);
	buffer_append(output, SPAN("\r\n"));
}

static inline size_t decimal_length(uint64_t number) {
	size_t length = 1;
	for (; number >= 100; number /= 100)
		length += 2;
	return length + (number >= 10);
}

// The put functions write to memory that is already reserved, and return where they stopped.
static inline char *put_bytes(char *target, struct span bytes) {
	memcpy(target, bytes.data, bytes.length);
	return target + bytes.length;
}

static inline char *put_field(char *target, uint64_t number, size_t length) {
	target[0] = ' ';
	for (size_t i = length; i > 1; i--, number /= 10)
		target[i] = (char)('0' + number % 10);
	target[1] = (char)('0' + number);
	return target + 1 + length;
}

// `target` lies in `output`. A chained item is noted as the output's source, so that a connection
// whose client is slow can drop this copy and send the rest from the store.
static inline char *put_value(struct buffer *output, char *target, const struct store *store,
			      const struct item *item) {
	size_t value_bytes = item_value_bytes(item);
	if (UNLIKELY(item->shape & SHAPE_CHAINED)) {
		output->source = item;
		output->source_offset = (size_t)(target - output->data);
	}
	item_copy_value(store, item, target);
	return target + value_bytes;
}

// "VALUE key flags length [cas]" and the data, whole or not at all.
static inline void reply_value(struct buffer *output, const struct store *store,
			       const struct item *item, bool with_cas) {
	struct span key = item_key(item);
	uint64_t flags = item_flags(item);
	uint64_t cas = with_cas ? item_cas(store, item) : 0;
	size_t value_bytes = item_value_bytes(item);
	size_t flags_length = decimal_length(flags);
	size_t size_length = decimal_length(value_bytes);
	size_t cas_length = decimal_length(cas);
	char *target = buffer_extend(output, SPAN("VALUE   \r\n\r\n").length + key.length +
						     flags_length + size_length + value_bytes +
						     (with_cas ? 1 + cas_length : 0));
	if (UNLIKELY(target == NULL))
		return;
	target = put_bytes(target, SPAN("VALUE "));
	span_copy_to(target, key);
	target += key.length;
	target = put_field(put_field(target, flags, flags_length), value_bytes, size_length);
	if (with_cas)
		target = put_field(target, cas, cas_length);
	target = put_bytes(target, SPAN("\r\n"));
	put_bytes(put_value(output, target, store, item), SPAN("\r\n"));
}

// The value and its CRLF.
void reply_data(struct buffer *output, const struct store *store, const struct item *item);

// The whole reply to lease-get, END included.
void reply_lease(struct buffer *output, const struct store *store, struct span key,
		 struct lease_answer answer);
