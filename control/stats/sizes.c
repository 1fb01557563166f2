// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats sizes`: how many items there are of each size. A walk counts them when asked, so that no
// write pays for it.

#include "stats/state.h"

#include <inttypes.h>
#include <stdio.h>

// Sizes round up to memcached's 32 bytes as far as a mebibyte, and to whole mebibytes after.
#define FINE_BYTES 32
#define FINE_BINS (MEBIBYTE / FINE_BYTES)
#define BINS (FINE_BINS + VALUE_LIMIT_BYTES / MEBIBYTE + 1)
#define STEP_BINS 1024

struct sizes {
	struct report report;
	size_t printed_bins;
	uint32_t items[BINS];
};

static size_t bin_of(size_t bytes) {
	size_t bin = bytes <= MEBIBYTE ? howmany(bytes, FINE_BYTES)
				       : FINE_BINS + howmany(bytes, MEBIBYTE) - 1;
	return MIN(bin, BINS - 1);
}

static uint64_t bin_bytes(size_t bin) {
	return bin <= FINE_BINS ? bin * FINE_BYTES : (bin - FINE_BINS + 1) * MEBIBYTE;
}

static void count_item(void *context, const struct cache_sighting *sighting) {
	struct sizes *sizes = context;
	sizes->items[bin_of(item_total_bytes(sighting->item))]++;
}

static void print_bin(const struct sizes *sizes, size_t bin, const struct stat_sink *sink) {
	char name[24];
	snprintf(name, sizeof(name), "%" PRIu64, bin_bytes(bin));
	stat_number(sink, name, sizes->items[bin]);
}

static bool sizes_step(struct report *report, const struct report_turn *turn) {
	struct sizes *sizes = (struct sizes *)report;
	if (!report->cursor.finished) {
		report_walk(report, turn->worker, count_item);
		return false;
	}
	size_t end = MIN(sizes->printed_bins + STEP_BINS, BINS);
	for (; sizes->printed_bins < end; sizes->printed_bins++)
		if (sizes->items[sizes->printed_bins] > 0)
			print_bin(sizes, sizes->printed_bins, turn->sink);
	return end == BINS;
}

int report_open_sizes(struct reports *reports, struct report **report) {
	return report_create(reports, sizeof(struct sizes), sizes_step, report);
}
