// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/dataset.h"

#include "bench/value.h"
#include "common/base/random.h"
#include "common/store/bounds.h"

#include <math.h>

#define VARIED_RANGE 16.0
#define ETC_VALUE_LIMIT_BYTES 1000000

// Strictly between 0 and 1.
static double draw_fraction(uint64_t *state) {
	return ((double)(random_next(state) >> 12) + 0.5) * 0x1p-52;
}

// The two ETC distributions are those of Atikoglu et al., "Workload Analysis of a Large-Scale
// Key-Value Store" (2012). Key lengths are generalised extreme value.
static double draw_etc_key_bytes(uint64_t *state) {
	const double location = 30.7984, scale = 8.20449, shape = 0.078688;
	return location + scale * (pow(-log(draw_fraction(state)), -shape) - 1) / shape;
}

// The shortest values have a table of their own, and the rest are generalised Pareto.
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

struct entry dataset_draw_sizes(const struct dataset *dataset, uint64_t number) {
	uint64_t state = number;
	double key_bytes = dataset->key_bytes, value_bytes = dataset->value_bytes;
	if (dataset->sizes == SIZES_ETC) {
		key_bytes = fmax(draw_etc_key_bytes(&state),
				 (double)dataset->prefix.length + KEY_DIGITS);
		value_bytes = fmin(draw_etc_value_bytes(&state), ETC_VALUE_LIMIT_BYTES);
	} else {
		value_bytes *= pow(VARIED_RANGE, draw_fraction(&state)) * log(VARIED_RANGE) /
			       (VARIED_RANGE - 1);
	}
	return (struct entry){number, (uint32_t)lround(fmin(key_bytes, KEY_LIMIT_BYTES)),
			      (uint32_t)lround(fmin(value_bytes, VALUE_LIMIT_BYTES))};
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
