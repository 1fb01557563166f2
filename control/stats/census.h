// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keys counted by prefix, in fixed memory. The totals are exact. A prefix's figures are too, unless
// so many others crowded it that it lost its place for a time; they are then low.

#pragma once

#include "stats/prefix.h"
#include "stats/sketch.h"

struct census_figures {
	uint64_t items;
	uint64_t bytes;
	uint64_t without_ttl;
	uint64_t evicted;
};

struct census_entry {
	struct census_figures figures;
	uint8_t length;
	uint8_t parent_length; // of the prefix one level up; 0 at the top
	char text[PREFIX_TEXT_BYTES];
};

// Zero it to start. Each depth has a sketch of its own, so that a million "user:NAME:" cannot crowd
// out one "sess_".
struct census {
	struct census_figures total;
	struct census_level {
		struct sketch sketch;
		struct census_entry entries[SKETCH_SLOTS]; // each includes the prefixes under it
	} levels[PREFIX_DEPTH];
};

void census_count(struct census *census, struct span key, const struct census_figures *figures);
void census_merge(struct census *census, const struct census *other);

static inline struct span census_prefix(const struct census_entry *entry) {
	return (struct span){entry->text, entry->length};
}

static inline uint64_t figures_keys(const struct census_figures *figures) {
	return figures->items + figures->evicted;
}

#define SUMMARY_ROWS 100

// The prefixes worth showing, most important first. A key counts in one row: the longest that fits.
struct census_summary {
	size_t row_count;
	struct census_entry rows[SUMMARY_ROWS];
	struct census_figures other; // the keys of no row
};

void census_summarize(const struct census *census, struct census_summary *summary);
