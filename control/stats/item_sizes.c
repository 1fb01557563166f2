// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/item_sizes.h"

#include <inttypes.h>
#include <stdio.h>

#define STEP_BINS 1024

static size_t bin_of(size_t bytes) {
	size_t bin = bytes <= MEBIBYTE ? howmany(bytes, SIZE_FINE_BYTES)
				       : SIZE_FINE_BINS + howmany(bytes, MEBIBYTE) - 1;
	return MIN(bin, SIZE_BINS - 1);
}

static uint64_t bin_bytes(size_t bin) {
	return bin <= SIZE_FINE_BINS ? bin * SIZE_FINE_BYTES
				     : (bin - SIZE_FINE_BINS + 1) * MEBIBYTE;
}

void item_sizes_visit(void *context, const struct cache_walk_item *visited) {
	struct item_sizes *sizes = context;
	sizes->items[bin_of(item_total_bytes(visited->item))]++;
}

static void print_bin(const struct item_sizes *sizes, size_t bin,
		      const struct stat_writer *writer) {
	char name[24];
	snprintf(name, sizeof(name), "%" PRIu64, bin_bytes(bin));
	stat_number(writer, name, sizes->items[bin]);
}

bool item_sizes_print_some(struct item_sizes *sizes, const struct stat_writer *writer) {
	size_t end = MIN(sizes->printed_bins + STEP_BINS, SIZE_BINS);
	for (; sizes->printed_bins < end; sizes->printed_bins++)
		if (sizes->items[sizes->printed_bins] > 0)
			print_bin(sizes, sizes->printed_bins, writer);
	return end == SIZE_BINS;
}
