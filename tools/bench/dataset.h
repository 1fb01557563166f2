// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Numbered keys, and values that describe themselves: every byte of a value follows from its key
// and its length, so a reply can be checked with no record of what was stored.

#pragma once

#include "common/base/buffer.h"

#include <endian.h>

// A key is the prefix, its number in hexadecimal, and padding up to its length.
#define KEY_DIGITS 8
#define KEY_PADDING '-'

#define SIZES_CHOICES "fixed|varied|etc"
enum sizes {
	SIZES_FIXED,
	SIZES_VARIED, // values spread over a sixteenfold range, around a mean of value_bytes
	SIZES_ETC, // keys and values as in Facebook's ETC pool
};

struct dataset {
	struct span prefix;
	enum sizes sizes;
	uint32_t key_bytes;
	uint32_t value_bytes;
};

struct entry {
	uint64_t number;
	uint32_t key_bytes;
	uint32_t value_bytes;
};

struct entry dataset_draw_sizes(const struct dataset *dataset, uint64_t number);

// A number has the same sizes in every run.
static inline struct entry dataset_entry(const struct dataset *dataset, uint64_t number) {
	if (dataset->sizes == SIZES_FIXED)
		return (struct entry){number, dataset->key_bytes, dataset->value_bytes};
	return dataset_draw_sizes(dataset, number);
}

// A number's eight hexadecimal digits, as they lie in memory.
static inline uint64_t key_digits(uint32_t number) {
	uint64_t nibbles = number;
	nibbles = (nibbles | nibbles << 16) & 0x0000ffff0000ffff;
	nibbles = (nibbles | nibbles << 8) & 0x00ff00ff00ff00ff;
	nibbles = (nibbles | nibbles << 4) & 0x0f0f0f0f0f0f0f0f;
	uint64_t letters = (nibbles + 0x0606060606060606) >> 4 & 0x0101010101010101;
	return htobe64(nibbles + 0x3030303030303030 + letters * ('a' - '0' - 10));
}

// A number of over 32 bits takes twice the digits. No key is shorter than its prefix and digits.
static inline void key_append(struct buffer *buffer, struct span prefix, struct entry entry) {
	size_t end = buffer->length + entry.key_bytes;
	uint64_t low = key_digits((uint32_t)entry.number);
	buffer_append(buffer, prefix);
	if (entry.number > UINT32_MAX) {
		uint64_t high = key_digits((uint32_t)(entry.number >> 32));
		buffer_append(buffer, (struct span){(const char *)&high, KEY_DIGITS});
	}
	buffer_append(buffer, (struct span){(const char *)&low, KEY_DIGITS});
	size_t missing = end - MIN(end, buffer->length);
	char *padding = missing > 0 ? buffer_extend(buffer, missing) : NULL;
	if (padding != NULL)
		memset(padding, KEY_PADDING, missing);
}

// Whether key_append() gives `key`, for an entry whose number has 32 bits.
static inline bool key_matches(struct span key, struct span prefix, struct entry entry) {
	uint64_t digits = key_digits((uint32_t)entry.number);
	if (key.length != entry.key_bytes ||
	    memcmp(key.data + prefix.length, &digits, KEY_DIGITS) != 0)
		return false;
	for (size_t i = prefix.length + KEY_DIGITS; i < key.length; i++)
		if (key.data[i] != KEY_PADDING)
			return false;
	return span_starts_with(key, prefix);
}

void value_append(struct buffer *buffer, struct span key, size_t length);
bool value_matches(struct span value, struct span key);
