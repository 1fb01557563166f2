// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#pragma once

#include <sys/param.h> // MIN, MAX, roundup, howmany

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))

#define CACHE_LINE_BYTES 64
#define KIBIBYTE 1024ULL
#define MEBIBYTE (1024 * KIBIBYTE)
#define GIBIBYTE (1024 * MEBIBYTE)

// GCC deletes calls to a function that only prefetches. The empty asm is an effect it must keep.
static inline void prefetch(const void *address) {
	__builtin_prefetch(address);
	__asm__ volatile("");
}

// For a loop that an lcore runs over a burst. All that it calls is inlined, unless marked noinline.
// GCC compiles it a second time for CPUs with AVX2, and the loader picks one of the two. The builds
// with a sanitizer have only the other, so that the tests cover both.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define HOT_LOOP __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define HOT_LOOP __attribute__((flatten, noinline))
#endif
