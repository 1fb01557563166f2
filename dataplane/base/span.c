// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "base/span.h"

struct span span_take_word(struct span *rest) {
	while (rest->length > 0 && rest->data[0] == ' ')
		*rest = span_skip(*rest, 1);
	if (rest->length == 0)
		return *rest;
	const char *space = memchr(rest->data, ' ', rest->length);
	struct span word = {rest->data, space ? (size_t)(space - rest->data) : rest->length};
	*rest = span_skip(*rest, word.length);
	return word;
}

bool span_to_unsigned(struct span text, uint64_t *number) {
	uint64_t sum = 0;
	for (size_t i = 0; i < text.length; i++) {
		unsigned digit = (unsigned char)text.data[i] - (unsigned)'0';
		if (digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
		    __builtin_add_overflow(sum, digit, &sum))
			return false;
	}
	*number = sum;
	return text.length > 0;
}
