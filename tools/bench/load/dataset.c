// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The random distributions of a dataset's sizes and popularity, and its values.

#include "bench/load/dataset.h"

#include <math.h>

#define VARIED_RANGE 16.0
#define ETC_VALUE_LIMIT_BYTES 1000000
// Multiples of the golden ratio, modulo 1, spread more evenly than those of any other number.
#define GOLDEN_RATIO_FRACTION 0.6180339887

// Strictly between 0 and 1.
static double draw_fraction(uint64_t *state) {
	return ((double)(random_next(state) >> 12) + 0.5) * 0x1p-52;
}

// The two ETC distributions are those of Atikoglu et al., "Workload Analysis of a Large-Scale
// Key-Value Store" (2012). Key lengths follow a generalised extreme value distribution.
static double draw_etc_key_bytes(uint64_t *state) {
	const double location = 30.7984, scale = 8.20449, shape = 0.078688;
	return location + scale * (pow(-log(draw_fraction(state)), -shape) - 1) / shape;
}

// The shortest values have a table of their own, and the rest follow a generalised Pareto
// distribution.
static double draw_etc_value_bytes(uint64_t *state) {
	static const double shares[] = {.00536, .00047, .17820, .09239, .00018,
					.02740, .00065, .00606, .00023, .00837,
					.00837, .08989, .00092, .00326, .01980};
	const double location = 15, scale = 214.476, shape = 0.348238;
	double rest = draw_fraction(state);
	for (size_t length = 0; length < ARRAY_LENGTH(shares); length++) {
		rest -= shares[length];
		if (rest < 0)
			return (double)length;
	}
	return location + scale * (pow(draw_fraction(state), -shape) - 1) / shape;
}

// This runs for each key that a load sends or checks, so it avoids fmin(), which is a library call.
struct entry dataset_draw_sizes(const struct dataset *dataset, uint64_t number) {
	uint64_t state = number;
	double key_bytes = dataset->key_bytes, value_bytes = dataset->value_bytes;
	if (dataset->sizes == SIZES_ETC) {
		key_bytes = draw_etc_key_bytes(&state);
		key_bytes = MAX(key_bytes, (double)dataset->prefix.length + KEY_DIGITS);
		value_bytes = draw_etc_value_bytes(&state);
		value_bytes = MIN(value_bytes, ETC_VALUE_LIMIT_BYTES);
	} else {
		value_bytes *= pow(VARIED_RANGE, draw_fraction(&state)) * log(VARIED_RANGE) /
			       (VARIED_RANGE - 1);
	}
	return (struct entry){number, (uint32_t)lround(MIN(key_bytes, KEY_LIMIT_BYTES)),
			      (uint32_t)lround(MIN(value_bytes, VALUE_LIMIT_BYTES))};
}

void value_append(struct buffer *buffer, struct span key, size_t length) {
	uint64_t word = value_first_word(key, length);
	char *target = length > 0 ? buffer_extend(buffer, length) : NULL;
	if (target == NULL)
		return;
	for (; length >= sizeof(word); length -= sizeof(word), word += VALUE_WORD_STEP)
		target = mempcpy(target, &word, sizeof(word));
	memcpy(target, &word, length);
}

bool value_matches(struct span value, struct span key) {
	return value_difference(value, value_first_word(key, value.length)) == 0;
}

static bool is_harmonic(double skew) {
	return fabs(1 - skew) < 1e-6;
}

// The area under the curve x^-skew, from 1 to x.
static double area_to(double skew, double x) {
	return is_harmonic(skew) ? log(x) : (pow(x, 1 - skew) - 1) / (1 - skew);
}

// The inverse of area_to().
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

// A stride that shares no factor with the number of keys gives every rank a key of its own.
struct popularity popularity_of(uint64_t key_count, double skew) {
	if (skew == 0)
		return (struct popularity){.key_count = key_count};
	uint64_t stride = (uint64_t)((double)key_count * GOLDEN_RATIO_FRACTION) + 1;
	while (!are_coprime(stride, key_count))
		stride++;
	return (struct popularity){key_count, skew, area_to(skew, 1.5) - 1,
				   area_to(skew, (double)key_count + 0.5), stride};
}

// Zipf's law by rejection-inversion (Hörmann and Derflinger, 1996), which needs no table: a point
// is drawn under the curve x^-skew, and kept if it falls in its rank's share of the area.
uint64_t popularity_draw_rank(const struct popularity *popularity, uint64_t *random) {
	double skew = popularity->skew, width = popularity->last_area - popularity->first_area;
	for (;;) {
		double fraction = (double)(random_next(random) >> 11) * 0x1p-53;
		double area = popularity->first_area + fraction * width, x = x_at(skew, area);
		double rank = fmin(fmax(round(x), 1), (double)popularity->key_count);
		// Only the low end of a rank's interval is rejected, so x >= rank needs no test.
		if (x >= rank || area >= area_to(skew, rank + 0.5) - pow(rank, -skew))
			return (uint64_t)rank;
	}
}
