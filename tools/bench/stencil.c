// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/stencil.h"

#include "bench/value.h"

#include <stdlib.h>

bool stencil_init(struct stencil *stencil, const struct dataset *dataset, uint16_t key_count) {
	*stencil = (struct stencil){
		.get = buffer_growing(SIZE_MAX),
		.header = buffer_growing(SIZE_MAX),
		.prefix_bytes = dataset->prefix.length,
		.key_bytes = dataset->key_bytes,
		.value_bytes = dataset->value_bytes,
	};
	if (dataset->sizes != SIZES_FIXED)
		return true;
	struct query query = {calloc(key_count, sizeof(uint32_t)), .count = key_count};
	if (query.numbers == NULL)
		return false;
	query_append(&stencil->get, dataset, &query);
	free(query.numbers);
	reply_append_header(&stencil->header, dataset, 0);
	stencil->hit_bytes = stencil->header.length + stencil->value_bytes + strlen("\r\n");
	return !stencil->get.overflowed && !stencil->header.overflowed;
}

void stencil_free(struct stencil *stencil) {
	buffer_free(&stencil->get);
	buffer_free(&stencil->header);
}

// Compares a word at a time, and may read up to a word before the end of a shorter text.
static inline uint64_t text_difference(const char *left, const char *right, size_t start,
				       size_t end) {
	size_t last = end - sizeof(uint64_t);
	uint64_t difference = word_at(left + last) ^ word_at(right + last);
	if (end - start < sizeof(uint64_t))
		return difference >> 8 * (start - last);
	for (size_t i = start; i < last; i += sizeof(uint64_t))
		difference |= word_at(left + i) ^ word_at(right + i);
	return difference;
}

// It stores nothing, so the checks of several hits overlap in the CPU.
static inline bool is_hit(const struct stencil *stencil, const char *text, uint32_t number) {
	struct span header = buffer_span(&stencil->header);
	struct span key = {text + strlen("VALUE "), stencil->key_bytes};
	struct span value = {text + header.length, stencil->value_bytes};
	size_t digits = strlen("VALUE ") + stencil->prefix_bytes;
	uint64_t difference = word_at(text + digits) ^ key_digits(number);
	if (digits >= sizeof(uint64_t))
		difference |= text_difference(text, header.data, 0, digits);
	else
		difference |= (word_at(text) ^ word_at(header.data)) << (64 - 8 * digits);
	difference |= text_difference(text, header.data, digits + KEY_DIGITS, header.length);
	difference |= value_difference(value, value_first_word(key, value.length));
	return difference == 0 && memcmp(value.data + value.length, "\r\n", 2) == 0;
}

__attribute__((flatten)) bool stencil_all_hit(const struct stencil *stencil,
					      const char *const *texts, const uint32_t *numbers,
					      unsigned count) {
	for (unsigned i = 0; i < count; i++)
		if (!is_hit(stencil, texts[i], numbers[i]))
			return false;
	return true;
}

__attribute__((flatten)) struct span stencil_take_hits(const struct stencil *stencil,
						       struct query *query, struct span text) {
	if (stencil->header.length == 0)
		return text;
	uint16_t next = query->passed;
	for (; next < query->count && text.length >= stencil->hit_bytes &&
	       is_hit(stencil, text.data, query->numbers[next]);
	     next++)
		text = span_skip(text, stencil->hit_bytes);
	query->hits += next - query->passed;
	query->passed = next;
	return text;
}
