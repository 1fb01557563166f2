// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The Internet checksum (RFC 1071). Sums run over bytes as they lie in memory, a block at a time,
// and are folded once at the end. The sum of a packet is far below 64 bits, so sums are added with
// no carry.

#pragma once

#include "common/base/block.h"

#include <string.h>

#define WIDE_BLOCK_BYTES (2 * (size_t)BLOCK_BYTES)
// One register with AVX2, and two without.
typedef uint64_t wide_block __attribute__((vector_size(WIDE_BLOCK_BYTES), aligned(1)));

static inline uint64_t checksum_load(const char *bytes, size_t width) {
	uint64_t word = 0;
	memcpy(&word, bytes, width);
	return word;
}

// The bytes start at an even offset of what is being summed.
static inline uint64_t checksum_add_bytes(uint64_t sum, const void *bytes, size_t length) {
	const char *start = bytes;
	byte_block wholes = {0}, highs = {0};
	for (size_t offset = 0; offset + BLOCK_BYTES <= length; offset += BLOCK_BYTES) {
		wholes += block_at(bytes, offset);
		highs += block_at(bytes, offset) >> 32;
	}
	if (length & 8)
		sum += checksum_load(start + (length & ~15UL), 4) +
		       checksum_load(start + (length & ~15UL) + 4, 4);
	if (length & 4)
		sum += checksum_load(start + (length & ~7UL), 4);
	if (length & 2)
		sum += checksum_load(start + (length & ~3UL), 2);
	if (length & 1)
		sum += checksum_load(start + (length & ~1UL), 1);
	// Whole words may wrap, but less their high halves they are the low halves' sum.
	byte_block halves = wholes - (highs << 32) + highs;
	return sum + halves[0] + halves[1];
}

// The same sum with no odd tail, for one or more bytes that have a wide block of memory behind
// them. If `copies`, they are also written to `target`, and zeros up to the end of their last
// block.
static inline uint64_t checksum_of_wide_blocks(const char *bytes, size_t length, bool copies,
					       char *target) {
	static const uint64_t ones_then_zeros[8] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};
	size_t last = (length - 1) & -WIDE_BLOCK_BYTES;
	const char *mask = (const char *)ones_then_zeros + (-length & (WIDE_BLOCK_BYTES - 1));
	wide_block wholes = *(const wide_block *)(bytes + last) & *(const wide_block *)mask;
	wide_block highs = wholes >> 32;
	if (copies)
		*(wide_block *)(target + last) = wholes;
	for (size_t offset = 0; offset < last; offset += WIDE_BLOCK_BYTES) {
		wide_block block = *(const wide_block *)(bytes + offset);
		if (copies)
			*(wide_block *)(target + offset) = block;
		wholes += block;
		highs += block >> 32;
	}
	wide_block halves = wholes - (highs << 32) + highs;
	byte_block pair = __builtin_shufflevector(halves, halves, 0, 1) +
			  __builtin_shufflevector(halves, halves, 2, 3);
	return pair[0] + pair[1];
}

static inline uint64_t checksum_of_padded(const void *bytes, size_t length) {
	return checksum_of_wide_blocks(bytes, length, false, NULL);
}

static inline uint64_t checksum_copy_padded(char *target, const char *bytes, size_t length) {
	return checksum_of_wide_blocks(bytes, length, true, target);
}

// Whether a sum, which includes a checksum, folds to all ones. Folding keeps the remainder of a
// division by 65,535, so a sum does that if its remainder is 0.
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
