// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads the fields of a binary log event. A read past the end gives zeros and sets `overrun`, so
// a parser may read a whole structure and check once.

#pragma once

#include "common/base/buffer.h"

#include <zlib.h>

// Twice the most that max_allowed_packet can be.
#define EVENT_LIMIT_BYTES (2 * GIBIBYTE)
// Deflate cannot do better, so a longer plain length is damage, and gets no memory.
#define COMPRESSION_RATIO_LIMIT 1032

struct cursor {
	struct span rest;
	bool overrun;
};

static inline struct cursor cursor_over(struct span bytes) {
	return (struct cursor){.rest = bytes};
}

static inline bool cursor_has_more(const struct cursor *cursor) {
	return cursor->rest.length > 0 && !cursor->overrun;
}

static inline struct span cursor_take(struct cursor *cursor, uint64_t count) {
	if (count > cursor->rest.length) {
		cursor->overrun = true;
		return SPAN("");
	}
	struct span taken = {cursor->rest.data, count};
	cursor->rest = span_skip(cursor->rest, count);
	return taken;
}

// These two take an integer of up to 8 bytes, little-endian and big-endian.
static inline uint64_t cursor_le(struct cursor *cursor, size_t count) {
	struct span bytes = cursor_take(cursor, count);
	uint64_t number = 0;
	for (size_t i = bytes.length; i > 0; i--)
		number = number << 8 | (uint8_t)bytes.data[i - 1];
	return number;
}

static inline uint64_t cursor_be(struct cursor *cursor, size_t count) {
	struct span bytes = cursor_take(cursor, count);
	uint64_t number = 0;
	for (size_t i = 0; i < bytes.length; i++)
		number = number << 8 | (uint8_t)bytes.data[i];
	return number;
}

// The protocol's int<lenenc>: one byte, or a byte that gives the width of what follows.
static inline uint64_t cursor_lenenc(struct cursor *cursor) {
	uint64_t first = cursor_le(cursor, 1);
	return first < 252 ? first : cursor_le(cursor, first == 252 ? 2 : first == 253 ? 3 : 8);
}

static inline struct span cursor_lenenc_text(struct cursor *cursor) {
	return cursor_take(cursor, cursor_lenenc(cursor));
}

// Replaces the rest of an event, which log_bin_compress has compressed, with its plain form in
// `storage`. A byte gives the width of the plain length, and zlib's data follows that length.
static inline void cursor_inflate(struct cursor *cursor, struct buffer *storage) {
	uLongf length = cursor_be(cursor, cursor_le(cursor, 1) & 7);
	storage->limit = EVENT_LIMIT_BYTES;
	buffer_truncate(storage, 0);
	bool is_possible = length <= COMPRESSION_RATIO_LIMIT * cursor->rest.length;
	char *plain = is_possible ? buffer_extend(storage, MAX(length, 1)) : NULL;
	cursor->overrun |= plain == NULL ||
			   uncompress((Bytef *)plain, &length, (const Bytef *)cursor->rest.data,
				      cursor->rest.length) != Z_OK;
	cursor->rest = cursor->overrun ? SPAN("") : (struct span){plain, length};
}

// Bits run from the low end of each byte. One that the bitmap does not reach is clear.
static inline bool bitmap_has(struct span bitmap, size_t bit) {
	return bit / 8 < bitmap.length && ((uint8_t)bitmap.data[bit / 8] >> bit % 8 & 1);
}
