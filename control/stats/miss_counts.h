// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The counts of misses by their reason. Readers tell the reason for some misses themselves, and a
// sampled key's follows from its history. The rest are shared out as the latest sampled ones were.

#pragma once

#include "common/store/miss_reason.h"

// It starts zeroed.
struct miss_counts {
	uint64_t totals[MISS_REASON_COUNT];
	// Since the last call of miss_counts_share_out(). It is negative if a sample was collected
	// before its reader's count was.
	int64_t unexplained;
	double shares[MISS_REASON_COUNT]; // of the latest samples
	double owed[MISS_REASON_COUNT]; // what rounding has left over
	// Recent samples, and how many there would be if every key missed as often as any other.
	double samples;
	double expected_samples;
};

// Misses of any keys, with the reason that their reader gave.
void miss_counts_add(struct miss_counts *counts, enum miss_reason reason, uint64_t misses,
		     double sample_rate);
// The reason for one of the misses that were added as MISS_UNKNOWN.
void miss_counts_add_sample(struct miss_counts *counts, enum miss_reason reason);
void miss_counts_share_out(struct miss_counts *counts, uint64_t elapsed_ms);
