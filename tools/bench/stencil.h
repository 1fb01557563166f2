// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Where sizes are fixed, one get differs from the next only in its keys' digits, and so does the
// header of a hit. Working from a copy of each keeps the load ahead of a server on a memory link.

#pragma once

#include "bench/reply.h"

struct stencil {
	struct buffer get, header; // empty where sizes vary
	size_t prefix_bytes, key_bytes, value_bytes;
};

// False without memory. Free it either way.
bool stencil_init(struct stencil *stencil, const struct dataset *dataset, uint16_t key_count);
void stencil_free(struct stencil *stencil);

// Writes what query_append() would.
static inline void stencil_write_get(const struct stencil *stencil, const struct query *query,
				     char *text) {
	const uint32_t *numbers = query->numbers, *end = numbers + query->count;
	size_t stride = stencil->key_bytes + 1;
	char *next = text + strlen("get ") + stencil->prefix_bytes;
	memcpy(text, stencil->get.data, stencil->get.length);
	for (; numbers < end; numbers++, next += stride) {
		uint64_t digits = key_digits(*numbers);
		memcpy(next, &digits, KEY_DIGITS);
	}
}

// Takes the right hits for the query's next keys from the front of `text`, and returns the rest.
// It judges nothing: that rest is for reply_check().
struct span stencil_take_hits(const struct stencil *stencil, struct query *query, struct span text);
