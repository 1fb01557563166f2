// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The Internet checksum (RFC 1071). Sums run over bytes as they lie in memory, 64 bits at a time,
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

// The bytes start at an even offset of what is being summed.
static inline uint64_t checksum_add_bytes(uint64_t sum, const void *bytes, size_t length) {
	const char *start = bytes;
	unsigned __int128 wide = sum;
	for (size_t offset = 0; offset + 8 <= length; offset += 8)
		wide += checksum_load(start + offset, 8);
	if (length & 4)
		wide += checksum_load(start + (length & ~7UL), 4);
	if (length & 2)
		wide += checksum_load(start + (length & ~3UL), 2);
	if (length & 1)
		wide += checksum_load(start + (length & ~1UL), 1);
	return checksum_add((uint64_t)wide, (uint64_t)(wide >> 64));
}

#define CHECKSUM_BLOCK_BYTES 16
typedef uint64_t checksum_block __attribute__((vector_size(CHECKSUM_BLOCK_BYTES), aligned(1)));

// The same sum with no carries and no odd tail, for bytes that have a readable block behind them.
static inline uint64_t checksum_of_padded(const void *bytes, size_t length) {
	static const uint64_t masks[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
	const checksum_block *block = bytes;
	const checksum_block *last = block + length / CHECKSUM_BLOCK_BYTES;
	size_t unwanted = CHECKSUM_BLOCK_BYTES - length % CHECKSUM_BLOCK_BYTES;
	checksum_block wholes = *last & *(const checksum_block *)((const char *)masks + unwanted);
	checksum_block highs = wholes >> 32;
	for (; block < last; block++) {
		checksum_block next = *block;
		wholes += next;
		highs += next >> 32;
	}
	// The whole words may have wrapped, but less their high halves they are the low halves'
	// sum.
	checksum_block sums = wholes - (highs << 32) + highs;
	return sums[0] + sums[1];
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
