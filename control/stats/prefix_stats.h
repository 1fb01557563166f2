// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keys counted by prefix in fixed memory, for `stats audit`. A key's prefixes are guessed from its
// spelling: "shop:cart:8812" has two, "shop:" and "shop:cart:". Nothing here locks.
//
// The totals are exact. So are a prefix's counts, unless it lost its slot in the sketch to more
// frequent prefixes for a time; they are then too low.

#pragma once

#include "stats/sketch.h"

#define PREFIX_DEPTH 4
#define PREFIX_TEXT_BYTES 62
#define PREFIX_SUMMARY_ROWS 100

// The length of the key's next prefix after the one of `length` bytes, or 0 if there is none.
// Pass 0 for the first.
size_t prefix_extend(struct span key, size_t length);

// What the prefix's words suggest that its keys are, when that is something an application cannot
// simply compute again: "sessions", "tokens", "locks", "counters" or "jobs". Otherwise NULL.
const char *prefix_role(struct span prefix);

struct prefix_counts {
	uint64_t items;
	uint64_t bytes;
	uint64_t without_ttl;
	uint64_t evicted;
};

struct prefix_entry {
	struct prefix_counts counts;
	uint8_t length;
	uint8_t parent_length; // of the prefix one level up; 0 at the top
	char text[PREFIX_TEXT_BYTES];
};

// Zero it to start. Each depth has a sketch of its own, so that a million "user:NAME:" cannot take
// the slot of one "sess_".
struct prefix_stats {
	struct prefix_counts total;
	struct prefix_level {
		struct sketch sketch;
		struct prefix_entry entries[SKETCH_SLOTS]; // each includes the prefixes under it
	} levels[PREFIX_DEPTH];
};

void prefix_stats_add(struct prefix_stats *stats, struct span key,
		      const struct prefix_counts *counts);
void prefix_stats_merge(struct prefix_stats *stats, const struct prefix_stats *other);

static inline struct span prefix_text(const struct prefix_entry *entry) {
	return (struct span){entry->text, entry->length};
}

// The prefixes worth showing, most important first. A key counts in one row only, that of its
// longest prefix.
struct prefix_summary {
	size_t row_count;
	struct prefix_entry rows[PREFIX_SUMMARY_ROWS];
	struct prefix_counts other; // the keys of no row
};

void prefix_stats_summarize(const struct prefix_stats *stats, struct prefix_summary *summary);
