// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Sixteen bytes at a time, in a vector register, from any address.

#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BLOCK_BYTES 16
typedef uint64_t byte_block __attribute__((vector_size(BLOCK_BYTES), aligned(1)));
typedef char char_block __attribute__((vector_size(BLOCK_BYTES)));

static inline byte_block block_at(const void *bytes, size_t offset) {
	return *(const byte_block *)((const char *)bytes + offset);
}

static inline void block_put(void *bytes, size_t offset, byte_block block) {
	*(byte_block *)((char *)bytes + offset) = block;
}

// All ones in the first `count` bytes, and zeros in the others.
static inline byte_block block_of_first(size_t count) {
	static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX};
	return block_at(ones_then_zeros, BLOCK_BYTES - count);
}

// All ones in each byte that is `wanted`, and zeros in the others.
static inline byte_block block_equal(byte_block bytes, char wanted) {
	return (byte_block)((char_block)bytes == wanted);
}

// block_mask() sets bit N if byte N has its top bit set.
#ifdef __SSE4_1__

#include <smmintrin.h>

static inline bool block_is_zero(byte_block bytes) {
	return _mm_testz_si128((__m128i)bytes, (__m128i)bytes);
}

static inline uint32_t block_mask(byte_block bytes) {
	return (uint32_t)_mm_movemask_epi8((__m128i)bytes);
}

#else

static inline bool block_is_zero(byte_block bytes) {
	return (bytes[0] | bytes[1]) == 0;
}

// The multiplication moves the eight top bits of a word into its highest byte.
static inline uint32_t block_mask(byte_block bytes) {
	byte_block gathered = (bytes & 0x8080808080808080) * 0x0002040810204081 >> 56;
	return (uint32_t)(gathered[0] | gathered[1] << 8);
}

#endif
