// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Counts of 64-bit numbers, in buckets that are at most a 64th as wide as their numbers.

#pragma once

#include <stdint.h>

#define HISTOGRAM_STEP_BITS 6

struct histogram {
	uint64_t counts[(64 - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t number, uint64_t times) {
	int shift = 63 - HISTOGRAM_STEP_BITS - __builtin_clzll(number | 1 << HISTOGRAM_STEP_BITS);
	histogram->counts[((uint64_t)shift << HISTOGRAM_STEP_BITS) + (number >> shift)] += times;
}

void histogram_merge(struct histogram *sum, const struct histogram *part);

// The top of the bucket by which `share` of the numbers have been counted; 0 if there are none.
uint64_t histogram_quantile(const struct histogram *histogram, double share);
