// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats sizes`: how many items there are of each size. A walk over all keys counts them when a
// client asks, so that no write pays for it.

#pragma once

#include "cache/inspect.h"
#include "common/server/stat_writer.h"

// Sizes round up to memcached's 32 bytes as far as a mebibyte, and to whole mebibytes after.
#define SIZE_FINE_BYTES 32
#define SIZE_FINE_BINS (MEBIBYTE / SIZE_FINE_BYTES)
#define SIZE_BINS (SIZE_FINE_BINS + VALUE_LIMIT_BYTES / MEBIBYTE + 1)

// Zero it to start.
struct item_sizes {
	size_t printed_bins;
	uint32_t items[SIZE_BINS];
};

void item_sizes_visit(void *context, const struct cache_walk_item *visited);
// Prints the next few bins, and returns true after the last.
bool item_sizes_print_some(struct item_sizes *sizes, const struct stat_writer *writer);
