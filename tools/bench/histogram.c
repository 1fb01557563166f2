// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/histogram.h"

#include "common/base/macros.h"

#include <math.h>

static uint64_t bucket_top(uint64_t bucket) {
	uint64_t shift = MAX(bucket >> HISTOGRAM_STEP_BITS, 1) - 1;
	return ((bucket - (shift << HISTOGRAM_STEP_BITS) + 1) << shift) - 1;
}

uint64_t histogram_quantile(const struct histogram *histogram, double share) {
	uint64_t total = 0;
	for (size_t i = 0; i < ARRAY_LENGTH(histogram->counts); i++)
		total += histogram->counts[i];
	uint64_t rank = (uint64_t)ceil(share * (double)total), bucket = 0;
	for (uint64_t seen = histogram->counts[0]; seen < rank; seen += histogram->counts[bucket])
		bucket++;
	return bucket_top(bucket);
}

void histogram_merge(struct histogram *sum, const struct histogram *part) {
	for (size_t i = 0; i < ARRAY_LENGTH(sum->counts); i++)
		sum->counts[i] += part->counts[i];
}
