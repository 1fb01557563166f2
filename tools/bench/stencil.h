// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Where sizes are fixed, one get differs from the next only in its keys' digits, and so does the
// header of a hit. Working from a copy of each keeps the load ahead of a server on a memory link.

#pragma once

#include "bench/reply.h"

struct stencil {
	struct buffer get, header; // empty where sizes vary
	size_t hit_bytes; // a header, its value and the line end
	size_t prefix_bytes, key_bytes, value_bytes;
};

// False without memory. Free it either way.
bool stencil_init(struct stencil *stencil, const struct dataset *dataset, uint16_t key_count);
void stencil_free(struct stencil *stencil);

// Where in a get the digits of a key lie.
static inline size_t stencil_digits_offset(const struct stencil *stencil, size_t position) {
	return strlen("get ") + position * (stencil->key_bytes + 1) + stencil->prefix_bytes;
}

// Writes what query_append() would.
static inline void stencil_write_get(const struct stencil *stencil, const struct query *query,
				     char *text) {
	memcpy(text, stencil->get.data, stencil->get.length);
	for (size_t i = 0; i < query->count; i++) {
		uint64_t digits = key_digits(query->numbers[i]);
		memcpy(text + stencil_digits_offset(stencil, i), &digits, KEY_DIGITS);
	}
}

// Whether each text, which has hit_bytes, is the right hit for its number.
bool stencil_all_hit(const struct stencil *stencil, const char *const *texts,
		     const uint32_t *numbers, unsigned count);

// Takes the right hits for the query's next keys from the front of `text`, and returns the rest.
// It judges nothing: that rest is for reply_check().
struct span stencil_take_hits(const struct stencil *stencil, struct query *query, struct span text);
