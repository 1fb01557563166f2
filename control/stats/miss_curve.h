// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The miss ratio at each scale of the store, over recent reads.
//
// A sample's own miss ratio swings with whether it happens to include a hot key. So an estimate is
// the measured ratio of all reads, plus the difference that the scale made to the sampled keys,
// which hot keys have no part in.

#pragma once

#include "stats/sampled_keys.h"

// It starts zeroed. Every field fades with time.
struct miss_curve {
	double gets; // of all keys
	double misses;
	double sampled_gets;
	// In these, a sampled read counts for all the reads that it stands for.
	double stranger_hits;
	double sampled_misses;
	double simulated_misses[SCALE_COUNT];
};

enum curve_status {
	CURVE_OK,
	CURVE_TOO_FEW_SAMPLES,
	CURVE_WARMING_UP,
};

void miss_curve_add_sample(struct miss_curve *curve, const struct sampled_read *read, bool missed,
			   double weight);
void miss_curve_fade(struct miss_curve *curve, uint64_t elapsed_ms);

enum curve_status miss_curve_status(const struct miss_curve *curve,
				    const struct sampled_keys *keys);
double miss_curve_measured(const struct miss_curve *curve);
double miss_curve_estimate(const struct miss_curve *curve, enum store_scale scale);
