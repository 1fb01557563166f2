// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/stencil.h"

#include <stdlib.h>

bool stencil_init(struct stencil *stencil, const struct dataset *dataset, uint16_t key_count) {
	*stencil =
		(struct stencil){buffer_growing(SIZE_MAX), buffer_growing(SIZE_MAX),
				 dataset->prefix.length, dataset->key_bytes, dataset->value_bytes};
	if (dataset->sizes != SIZES_FIXED)
		return true;
	struct query query = {calloc(key_count, sizeof(uint32_t)), .count = key_count};
	if (query.numbers == NULL)
		return false;
	query_append(&stencil->get, dataset, &query);
	free(query.numbers);
	reply_append_header(&stencil->header, dataset, 0);
	return !stencil->get.overflowed && !stencil->header.overflowed;
}

void stencil_free(struct stencil *stencil) {
	buffer_free(&stencil->get);
	buffer_free(&stencil->header);
}

static inline uint64_t word_at(const char *text) {
	uint64_t word;
	memcpy(&word, text, sizeof(word));
	return word;
}

// Most are a word or two long, where a call to memcmp would cost more than the comparison.
static inline bool same_text(const char *left, const char *right, size_t length) {
	if (length < sizeof(uint64_t))
		return memcmp(left, right, length) == 0;
	size_t last = length - sizeof(uint64_t);
	uint64_t difference = word_at(left + last) ^ word_at(right + last);
	for (size_t i = 0; i < last; i += sizeof(uint64_t))
		difference |= word_at(left + i) ^ word_at(right + i);
	return difference == 0;
}

static inline bool is_hit(const struct stencil *stencil, const char *text, uint32_t number) {
	struct span header = buffer_span(&stencil->header);
	struct span key = {text + strlen("VALUE "), stencil->key_bytes};
	struct span value = {text + header.length, stencil->value_bytes};
	size_t digits = strlen("VALUE ") + stencil->prefix_bytes, tail = digits + KEY_DIGITS;
	return word_at(text + digits) == key_digits(number) &&
	       same_text(text, header.data, digits) &&
	       same_text(text + tail, header.data + tail, header.length - tail) &&
	       memcmp(value.data + value.length, "\r\n", 2) == 0 && value_matches(value, key);
}

struct span stencil_take_hits(const struct stencil *stencil, struct query *query,
			      struct span text) {
	if (stencil->header.length == 0)
		return text;
	size_t hit_bytes = stencil->header.length + stencil->value_bytes + strlen("\r\n");
	uint16_t next = query->passed;
	for (; next < query->count && text.length >= hit_bytes &&
	       is_hit(stencil, text.data, query->numbers[next]);
	     next++)
		text = span_skip(text, hit_bytes);
	query->hits += next - query->passed;
	query->passed = next;
	return text;
}
