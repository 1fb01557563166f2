// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/miss_curve.h"

#include <math.h>

#define HALF_LIFE_MS (5 * 60 * 1000)
#define FEWEST_SAMPLED_GETS 1000
// Unless every key is sampled.
#define FEWEST_SAMPLED_KEYS 500
#define FEWEST_MINIATURE_ITEMS 100
// A hit on a stranger might have been a miss at another scale, so their share bounds that error.
#define STRANGER_SHARE_LIMIT 0.02

void miss_curve_add_sample(struct miss_curve *curve, const struct sampled_read *read, bool missed,
			   double weight) {
	curve->sampled_gets++;
	curve->stranger_hits += weight * read->is_stranger;
	curve->sampled_misses += weight * missed;
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
		curve->simulated_misses[scale] += weight * read->missed[scale];
}

// A quiet server keeps its few samples for as long as it needs them.
void miss_curve_fade(struct miss_curve *curve, uint64_t elapsed_ms) {
	if (curve->sampled_gets < 10 * FEWEST_SAMPLED_GETS)
		return;
	double factor = exp2(-(double)elapsed_ms / HALF_LIFE_MS);
	curve->gets *= factor;
	curve->misses *= factor;
	curve->sampled_gets *= factor;
	curve->stranger_hits *= factor;
	curve->sampled_misses *= factor;
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
		curve->simulated_misses[scale] *= factor;
}

enum curve_status miss_curve_status(const struct miss_curve *curve,
				    const struct sampled_keys *keys) {
	const struct mini_cache *smallest = &keys->caches[0];
	bool is_coarse = smallest->item_count < FEWEST_MINIATURE_ITEMS &&
			 curve->simulated_misses[0] > curve->simulated_misses[SCALE_COUNT - 1];
	if (curve->sampled_gets < FEWEST_SAMPLED_GETS ||
	    (keys->shift > 0 && (keys->count < FEWEST_SAMPLED_KEYS || is_coarse)))
		return CURVE_TOO_FEW_SAMPLES;
	return curve->stranger_hits > STRANGER_SHARE_LIMIT * curve->gets ? CURVE_WARMING_UP
									 : CURVE_OK;
}

double miss_curve_measured(const struct miss_curve *curve) {
	return curve->misses / MAX(curve->gets, 1);
}

double miss_curve_estimate(const struct miss_curve *curve, enum store_scale scale) {
	double change = curve->simulated_misses[scale] - curve->sampled_misses;
	return MIN(MAX(miss_curve_measured(curve) + change / MAX(curve->gets, 1), 0), 1);
}
