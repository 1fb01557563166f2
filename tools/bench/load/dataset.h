// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The items that a benchmark stores and reads: their keys, sizes, values and popularity.
//
// Keys are numbered. Every byte of a value follows from its key and its length, so any reply can be
// checked without a record of what was stored.

#pragma once

#include "common/base/buffer.h"
#include "common/base/random.h"
#include "common/store/bounds.h"

#include <endian.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

// A key is the prefix, its number in hexadecimal, and padding up to its length.
#define KEY_DIGITS 8
#define KEY_PADDING '-'

// A value is a series of 64-bit words. The first is a hash of the key and the length, and each of
// the others adds this odd number. No two words are equal, so a misplaced part of a value shows.
#define VALUE_WORD_STEP 0x9e3779b97f4a7c15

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

// One item of a dataset.
struct entry {
	uint64_t number;
	uint32_t key_bytes;
	uint32_t value_bytes;
};

// Which key is read next: any with equal chance, or by Zipf's law.
struct popularity {
	uint64_t key_count;
	double skew; // the key of rank r is drawn in proportion to 1 / r^skew; 0 for uniform
	double first_area, last_area; // the range to draw from; see popularity_draw_rank()
	uint64_t stride; // scatters the ranks, so that popular keys are not neighbours in a store
};

struct entry dataset_draw_sizes(const struct dataset *dataset, uint64_t number);

// A number has the same sizes in every run.
static inline struct entry dataset_entry(const struct dataset *dataset, uint64_t number) {
	if (dataset->sizes == SIZES_FIXED)
		return (struct entry){number, dataset->key_bytes, dataset->value_bytes};
	return dataset_draw_sizes(dataset, number);
}

// A number's eight hexadecimal digits, in the order in which they lie in memory.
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

static inline struct span key_write(char storage[KEY_LIMIT_BYTES], struct span prefix,
				    struct entry entry) {
	struct buffer key = buffer_fixed(storage, KEY_LIMIT_BYTES);
	key_append(&key, prefix, entry);
	return buffer_span(&key);
}

static inline uint64_t word_at(const char *text) {
	uint64_t word;
	memcpy(&word, text, sizeof(word));
	return word;
}

static inline uint64_t value_first_word(struct span key, size_t length) {
	return XXH3_64bits_withSeed(key.data, key.length, length);
}

// 0 if `value` is the series that starts with `word`.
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

void value_append(struct buffer *buffer, struct span key, size_t length);
bool value_matches(struct span value, struct span key);

struct popularity popularity_of(uint64_t key_count, double skew);

// From 1, the most popular, to key_count.
uint64_t popularity_draw_rank(const struct popularity *popularity, uint64_t *random);

// Returns a key's number. The rank is drawn with a copy of `*random`, so that its address does not
// escape and a caller's loop can keep it in a register.
static inline uint32_t popularity_draw(const struct popularity *popularity, uint64_t *random) {
	if (popularity->stride == 0)
		return (uint32_t)random_below(random, popularity->key_count);
	uint64_t state = *random, rank = popularity_draw_rank(popularity, &state);
	*random = state;
	return (uint32_t)((rank - 1) * popularity->stride % popularity->key_count);
}
