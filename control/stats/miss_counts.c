// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/miss_counts.h"

#include "common/base/macros.h"

#include <math.h>

// About how many of the latest samples make up the shares. Few will do, since their errors cancel
// over time, and the counts then follow a change of cause at once.
#define SHARE_SAMPLES 8
#define SAMPLES_HALF_LIFE_MS 5000
// A lack of samples is put down to chance up to this many standard deviations.
#define CHANCE_DEVIATIONS 4

void miss_counts_add(struct miss_counts *counts, enum miss_reason reason, uint64_t misses,
		     double sample_rate) {
	if (reason != MISS_UNKNOWN) {
		counts->totals[reason] += misses;
		return;
	}
	counts->unexplained += (int64_t)misses;
	counts->expected_samples += (double)misses * sample_rate;
}

void miss_counts_add_sample(struct miss_counts *counts, enum miss_reason reason) {
	counts->totals[reason]++;
	counts->unexplained--;
	counts->samples++;
	for (enum miss_reason each = 0; each < MISS_REASON_COUNT; each++)
		counts->shares[each] += ((each == reason) - counts->shares[each]) / SHARE_SAMPLES;
}

// Far too few samples mean that the misses are on a few hot keys outside the sample. Such a key is
// not evicted, and its reader would have told if it had lately been deleted or expired.
static double share_of_hot_absent_keys(const struct miss_counts *counts) {
	double lack = counts->expected_samples - counts->samples;
	return lack > CHANCE_DEVIATIONS * sqrt(counts->expected_samples)
		       ? lack / counts->expected_samples
		       : 0;
}

static void owe_shares(struct miss_counts *counts, double misses) {
	double hot = misses * share_of_hot_absent_keys(counts);
	double sum = 0;
	for (enum miss_reason reason = 0; reason < MISS_REASON_COUNT; reason++)
		sum += counts->shares[reason];
	counts->owed[MISS_NEVER_SET] += hot;
	for (enum miss_reason reason = 0; reason < MISS_REASON_COUNT; reason++)
		counts->owed[reason] += (misses - hot) * (sum > 0 ? counts->shares[reason] / sum
								  : reason == MISS_UNKNOWN);
}

// Pays in whole misses, the largest debt first, so that the totals add up to get_misses.
static void pay_shares(struct miss_counts *counts) {
	while (counts->unexplained > 0) {
		enum miss_reason most = 0;
		for (enum miss_reason reason = 0; reason < MISS_REASON_COUNT; reason++)
			most = counts->owed[reason] > counts->owed[most] ? reason : most;
		int64_t misses = MIN(MAX((int64_t)counts->owed[most], 1), counts->unexplained);
		counts->totals[most] += (uint64_t)misses;
		counts->owed[most] -= (double)misses;
		counts->unexplained -= misses;
	}
}

void miss_counts_share_out(struct miss_counts *counts, uint64_t elapsed_ms) {
	if (counts->unexplained > 0) {
		owe_shares(counts, (double)counts->unexplained);
		pay_shares(counts);
	}
	double factor = exp2(-(double)elapsed_ms / SAMPLES_HALF_LIFE_MS);
	counts->samples *= factor;
	counts->expected_samples *= factor;
}
