// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which key is read next: any with equal chance, or by Zipf's law.

#pragma once

#include "common/base/random.h"

struct popularity {
	uint64_t key_count;
	double skew; // the key of rank r is drawn in proportion to 1 / r^skew; 0 for uniform
	double first_area, last_area;
	uint64_t stride; // scatters the ranks, so that popular keys are not neighbours in a store
};

struct popularity popularity_of(uint64_t key_count, double skew);

// From 1 to key_count.
uint64_t popularity_draw_rank(const struct popularity *popularity, uint64_t *random);

static inline uint32_t popularity_draw(const struct popularity *popularity, uint64_t *random) {
	if (popularity->stride == 0)
		return (uint32_t)random_below(random, popularity->key_count);
	uint64_t state = *random, rank = popularity_draw_rank(popularity, &state);
	*random = state;
	return (uint32_t)((rank - 1) * popularity->stride % popularity->key_count);
}
