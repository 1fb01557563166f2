// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A view of bytes that someone else owns. It need not end in NUL.

#pragma once

#include "common/base/block.h"
#include "common/base/macros.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct span {
	const char *data;
	size_t length;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})
// The two arguments of printf's "%.*s".
#define SPAN_FORMAT(span) (int)(span).length, (span).data

static inline struct span span_of(const char *text) {
	return (struct span){text, strlen(text)};
}

static inline bool span_starts_with(struct span text, struct span prefix) {
	return text.length >= prefix.length &&
	       (prefix.length == 0 || memcmp(text.data, prefix.data, prefix.length) == 0);
}

static inline bool span_equal(struct span left, struct span right) {
	return left.length == right.length && span_starts_with(left, right);
}

static inline struct span span_skip(struct span text, size_t count) {
	return (struct span){text.data + count, text.length - count};
}

// Keys and most values are too short to repay a call of memcpy or memcmp. These two cover such a
// length with blocks that overlap.
static inline void span_copy_to(char *target, struct span source) {
	size_t last = source.length - BLOCK_BYTES;
	if (UNLIKELY(last > BLOCK_BYTES)) {
		if (last > 3 * (size_t)BLOCK_BYTES) {
			memcpy(target, source.data, source.length);
			return;
		}
		memcpy(target + BLOCK_BYTES, source.data + BLOCK_BYTES, BLOCK_BYTES);
		memcpy(target + last - BLOCK_BYTES, source.data + last - BLOCK_BYTES, BLOCK_BYTES);
	}
	memcpy(target, source.data, BLOCK_BYTES);
	memcpy(target + last, source.data + last, BLOCK_BYTES);
}

static inline bool span_equal_short(struct span left, struct span right) {
	size_t last = left.length - BLOCK_BYTES;
	if (UNLIKELY(left.length != right.length || left.length < BLOCK_BYTES))
		return span_equal(left, right);
	byte_block difference = block_at(left.data, last) ^ block_at(right.data, last);
	for (size_t offset = 0; offset < last; offset += BLOCK_BYTES)
		difference |= block_at(left.data, offset) ^ block_at(right.data, offset);
	return block_is_zero(difference);
}

// Takes the next word from the front of `rest`, past any spaces. It is empty when none is left.
struct span span_take_word(struct span *rest);

// Takes up to `limit` words at once, which is quicker for a long list. Returns how many.
size_t span_take_words(struct span *rest, struct span *words, size_t limit);

// Reads decimal digits and nothing else. False if there are none or they exceed 64 bits.
bool span_to_unsigned(struct span text, uint64_t *number);

// The byte that "%XX" at the front of `text` stands for, or -1 if that is not there.
int span_percent_byte(struct span text);

static inline bool span_equal_caseless(struct span left, struct span right) {
	return left.length == right.length &&
	       (left.length == 0 || strncasecmp(left.data, right.data, left.length) == 0);
}

// Takes the text before the first `separator`, or all of it if there is none. The separator is
// dropped.
static inline struct span span_take_until(struct span *text, struct span separator) {
	const char *found = memmem(text->data, text->length, separator.data, separator.length);
	struct span taken = {text->data, found ? (size_t)(found - text->data) : text->length};
	*text = span_skip(*text, taken.length + (found ? separator.length : 0));
	return taken;
}
