// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The Internet checksum (RFC 1071). Sums run over bytes as they lie in memory, 16 bytes at a time,
// and are folded once at the end.

#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t checksum_add(uint64_t sum, uint64_t word) {
	uint64_t carry = __builtin_add_overflow(sum, word, &sum);
	return sum + carry;
}

static inline uint64_t checksum_load(const char *bytes, size_t width) {
	uint64_t word = 0;
	memcpy(&word, bytes, width);
	return word;
}

#define CHECKSUM_BLOCK_BYTES 16
typedef uint64_t checksum_block __attribute__((vector_size(CHECKSUM_BLOCK_BYTES), aligned(1)));

// The sum of `extra` and of the whole blocks among the bytes, with no carries.
static inline uint64_t checksum_of_blocks(const void *bytes, size_t length, checksum_block extra) {
	const checksum_block *block = bytes;
	const checksum_block *end = block + length / CHECKSUM_BLOCK_BYTES;
	checksum_block wholes = extra;
	checksum_block highs = extra >> 32;
	for (; block < end; block++) {
		checksum_block next = *block;
		wholes += next;
		highs += next >> 32;
	}
	// Whole words may wrap, but less their high halves they are the low halves' sum.
	checksum_block sums = wholes - (highs << 32) + highs;
	return sums[0] + sums[1];
}

// The bytes start at an even offset of what is being summed.
static inline uint64_t checksum_add_bytes(uint64_t sum, const void *bytes, size_t length) {
	const char *start = bytes;
	uint64_t more = checksum_of_blocks(bytes, length, (checksum_block){0});
	if (length & 8)
		more += checksum_load(start + (length & ~15UL), 4) +
			checksum_load(start + (length & ~15UL) + 4, 4);
	if (length & 4)
		more += checksum_load(start + (length & ~7UL), 4);
	if (length & 2)
		more += checksum_load(start + (length & ~3UL), 2);
	if (length & 1)
		more += checksum_load(start + (length & ~1UL), 1);
	return checksum_add(sum, more);
}

// The same sum with no odd tail, for bytes that have a readable block behind them.
static inline uint64_t checksum_of_padded(const void *bytes, size_t length) {
	static const uint64_t masks[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
	const checksum_block *last = (const checksum_block *)bytes + length / CHECKSUM_BLOCK_BYTES;
	size_t unwanted = CHECKSUM_BLOCK_BYTES - length % CHECKSUM_BLOCK_BYTES;
	return checksum_of_blocks(
		bytes, length, *last & *(const checksum_block *)((const char *)masks + unwanted));
}

// Whether a sum, which includes a checksum, folds to all ones. 65,535 divides exactly those.
static inline bool checksum_holds(uint64_t sum) {
	return sum % UINT16_MAX == 0;
}

static inline uint16_t checksum_fold(uint64_t sum) {
	uint32_t half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);
	return (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
}

static inline uint16_t checksum_of(const void *bytes, size_t length) {
	return checksum_fold(checksum_add_bytes(0, bytes, length));
}
