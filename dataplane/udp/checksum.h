// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The Internet checksum (RFC 1071). Sums run over bytes as they lie in memory, 64 bits at a time,
// and are folded once at the end.

#pragma once

#include <stdint.h>
#include <string.h>

static inline uint64_t checksum_add(uint64_t sum, uint64_t word) {
	uint64_t carry = __builtin_add_overflow(sum, word, &sum);
	return sum + carry;
}

// The bytes start at an even offset of what is being summed.
static inline uint64_t checksum_add_bytes(uint64_t sum, const void *bytes, size_t length) {
	const char *next = bytes;
	unsigned __int128 wide = sum;
	for (; length >= sizeof(uint64_t); length -= sizeof(uint64_t), next += sizeof(uint64_t)) {
		uint64_t word;
		memcpy(&word, next, sizeof(word));
		wide += word;
	}
	for (size_t width = sizeof(uint32_t); width > 0; width /= 2) {
		if (length & width) {
			uint32_t word = 0;
			memcpy(&word, next, width);
			wide += word;
			next += width;
		}
	}
	return checksum_add((uint64_t)wide, (uint64_t)(wide >> 64));
}

static inline uint16_t checksum_fold(uint64_t sum) {
	uint32_t half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);
	return (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
}
