// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/span.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>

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

// Has the top bit set in each of the eight bytes that is a space.
static inline uint64_t spaces_among(const char *bytes) {
	const uint64_t ones = 0x0101010101010101;
	uint64_t word;
	memcpy(&word, bytes, sizeof(word));
	word = le64toh(word) ^ ones * ' ';
	return ~(((word & ones * 0x7f) + ones * 0x7f) | word) & ones * 0x80;
}

size_t span_take_words(struct span *rest, struct span *words, size_t limit) {
	const char *start = rest->data;
	const char *end = rest->data + rest->length;
	size_t count = 0;
	for (const char *block = start; end - block >= 8 && count < limit; block += 8)
		for (uint64_t spaces = spaces_among(block); spaces != 0 && count < limit;
		     spaces &= spaces - 1) {
			const char *space = block + __builtin_ctzll(spaces) / 8;
			if (space > start)
				words[count++] = (struct span){start, (size_t)(space - start)};
			start = space + 1;
		}
	*rest = (struct span){start, (size_t)(end - start)};
	while (count < limit && (words[count] = span_take_word(rest)).length > 0)
		count++;
	return count;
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

int span_percent_byte(struct span text) {
	if (text.length < 3 || text.data[0] != '%' || !isxdigit((unsigned char)text.data[1]) ||
	    !isxdigit((unsigned char)text.data[2]))
		return -1;
	return (int)strtol((char[]){text.data[1], text.data[2], '\0'}, NULL, 16);
}
