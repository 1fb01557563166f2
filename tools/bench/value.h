// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A value is 64-bit words that start at a hash of its key and length and rise by an odd step, so no
// two words of it are equal.

#pragma once

#include "common/base/span.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define VALUE_WORD_STEP 0x9e3779b97f4a7c15

static inline uint64_t word_at(const char *text) {
	uint64_t word;
	memcpy(&word, text, sizeof(word));
	return word;
}

static inline uint64_t value_first_word(struct span key, size_t length) {
	return XXH3_64bits_withSeed(key.data, key.length, length);
}

// 0 if the value is the one that starts with `word`.
static inline uint64_t value_difference(struct span value, uint64_t word) {
	uint64_t difference = 0;
	size_t offset = 0;
	for (; offset + sizeof(word) <= value.length; offset += sizeof(word)) {
		difference |= word_at(value.data + offset) ^ word;
		word += VALUE_WORD_STEP;
	}
	for (; offset < value.length; offset++, word >>= 8)
		difference |= (uint8_t)((uint8_t)value.data[offset] ^ word);
	return difference;
}
