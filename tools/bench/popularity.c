// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Zipf's law by rejection-inversion (Hörmann and Derflinger, 1996), which needs no table: a point
// is drawn under the curve x^-skew, and kept if it falls in its rank's share of the area.

#include "bench/popularity.h"

#include <math.h>
#include <stdbool.h>

#define GOLDEN_SHARE 0.6180339887

static bool is_harmonic(double skew) {
	return fabs(1 - skew) < 1e-6;
}

static double area_to(double skew, double x) {
	return is_harmonic(skew) ? log(x) : (pow(x, 1 - skew) - 1) / (1 - skew);
}

static double x_at(double skew, double area) {
	return is_harmonic(skew) ? exp(area) : pow(fmax(1 + area * (1 - skew), 0), 1 / (1 - skew));
}

static bool are_coprime(uint64_t left, uint64_t right) {
	while (right != 0) {
		uint64_t rest = left % right;
		left = right;
		right = rest;
	}
	return left == 1;
}

struct popularity popularity_of(uint64_t key_count, double skew) {
	if (skew == 0)
		return (struct popularity){.key_count = key_count};
	uint64_t stride = (uint64_t)((double)key_count * GOLDEN_SHARE) + 1;
	while (!are_coprime(stride, key_count))
		stride++;
	return (struct popularity){key_count, skew, area_to(skew, 1.5) - 1,
				   area_to(skew, (double)key_count + 0.5), stride};
}

uint64_t popularity_draw_rank(const struct popularity *popularity, uint64_t *random) {
	double skew = popularity->skew, width = popularity->last_area - popularity->first_area;
	for (;;) {
		double fraction = (double)(random_next(random) >> 11) * 0x1p-53;
		double area = popularity->first_area + fraction * width, x = x_at(skew, area);
		double rank = fmin(fmax(round(x), 1), (double)popularity->key_count);
		// What is rejected lies at the low end of a rank's interval.
		if (x >= rank || area >= area_to(skew, rank + 0.5) - pow(rank, -skew))
			return (uint64_t)rank;
	}
}
