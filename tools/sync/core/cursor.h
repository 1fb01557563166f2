// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads the fields of a log's event or message. A read past the end gives zeros and sets `overrun`,
// so a parser may read a whole structure and check once.

#pragma once

#include "common/base/buffer.h"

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

// MySQL's int<lenenc>: one byte, or a byte that gives the width of what follows.
static inline uint64_t cursor_lenenc(struct cursor *cursor) {
	uint64_t first = cursor_le(cursor, 1);
	return first < 252 ? first : cursor_le(cursor, first == 252 ? 2 : first == 253 ? 3 : 8);
}

static inline struct span cursor_lenenc_text(struct cursor *cursor) {
	return cursor_take(cursor, cursor_lenenc(cursor));
}

// Bits run from the low end of each byte. One that the bitmap does not reach is clear.
static inline bool bitmap_has(struct span bitmap, size_t bit) {
	return bit / 8 < bitmap.length && ((uint8_t)bitmap.data[bit / 8] >> bit % 8 & 1);
}
