// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Replies of the text protocol. One that does not fit sets output->overflowed.

#pragma once

#include "common/base/buffer.h"
#include "common/base/decimal.h"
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

// More than the first line of any reply that has a value, with the line end after that value. A
// writer reserves this much, and so needs no exact length beforehand.
#define REPLY_LINE_BYTES 512

// Room for a value and its line, which reply_commit() then takes. NULL if the output has none.
static inline char *reply_reserve(struct buffer *output, size_t value_bytes) {
	size_t count = value_bytes + REPLY_LINE_BYTES;
	if (UNLIKELY(count > output->capacity - output->length) && !buffer_grow(output, count))
		return NULL;
	return output->data + output->length;
}

static inline void reply_commit(struct buffer *output, const char *end) {
	output->length = (size_t)(end - output->data);
}

// The put functions write to memory that is already reserved, and return where they stopped.
static inline char *put_bytes(char *target, struct span bytes) {
	memcpy(target, bytes.data, bytes.length);
	return target + bytes.length;
}

static inline char *put_field(char *target, uint64_t number) {
	return put_number(put_bytes(target, SPAN(" ")), number);
}

// An item's value, read before anything is written. The compiler would otherwise load the item's
// header again after every store of a character.
struct item_value {
	const struct item *chained; // the item, if its value is in several chunks
	struct span bytes; // only the length, if it is chained
};

static inline struct item_value item_value_of(const struct item *item) {
	return (struct item_value){item->shape & SHAPE_CHAINED ? item : NULL,
				   {item_value_start(item), item_value_bytes(item)}};
}

// The value and its CRLF.
static inline char *put_data(char *target, const struct store *store, struct item_value value) {
	if (UNLIKELY(value.chained != NULL))
		item_copy_chained_value(store, value.chained, target);
	else
		span_copy_to(target, value.bytes);
	return put_bytes(target + value.bytes.length, SPAN("\r\n"));
}

// "VALUE key flags length [cas]" and its CRLF.
static inline char *put_hit_line(char *target, const struct store *store, const struct item *item,
				 size_t value_bytes, bool with_cas) {
	struct span key = item_key(item);
	uint64_t flags = item_flags(item);
	uint64_t cas = with_cas ? item_cas(store, item) : 0;
	target = put_bytes(target, SPAN("VALUE "));
	span_copy_to(target, key);
	target += key.length;
	target = LIKELY(flags == 0) ? put_bytes(target, SPAN(" 0 "))
				    : put_bytes(put_field(target, flags), SPAN(" "));
	target = put_number(target, value_bytes);
	if (with_cas)
		target = put_field(target, cas);
	return put_bytes(target, SPAN("\r\n"));
}

// That line and the data.
static inline char *put_hit(char *target, const struct store *store, const struct item *item,
			    bool with_cas) {
	struct item_value value = item_value_of(item);
	return put_data(put_hit_line(target, store, item, value.bytes.length, with_cas), store,
			value);
}

// The value alone. If the output allows a gap, a large value is left out, so that a connection can
// send it straight from the store.
void reply_bare_value(struct buffer *output, const struct store *store, const struct item *item);

// Copies the value that has been left out, if any. The thread has been online since then.
static inline void reply_fill_gap(struct buffer *output, const struct store *store) {
	if (UNLIKELY(output->gap_source != NULL))
		item_copy_value(store, output->gap_source, output->data + output->gap_offset);
	output->gap_source = NULL;
}

// The text of put_hit(), whole or not at all.
void reply_value(struct buffer *output, const struct store *store, const struct item *item,
		 bool with_cas);

// The value and its CRLF.
void reply_data(struct buffer *output, const struct store *store, const struct item *item);

// The whole reply to lease-get, END included.
void reply_lease(struct buffer *output, const struct store *store, struct span key,
		 struct lease_answer answer);
