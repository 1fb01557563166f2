// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats prefixes`, `stats clients` and `stats client_prefixes`: hits, misses, sets and deletes by
// key prefix, by client and by both, estimated from the samples in the threads' lanes.
//
// Each table is a sketch, in which a row's weight is its number of samples, not of requests. Reads,
// sets and deletes are sampled about equally often, so a client that sends most of the deletes
// keeps its row among any number of readers.

#pragma once

#include "common/server/stat_writer.h"
#include "common/store/lane.h"
#include "stats/prefix_stats.h"

// A rate covers the window under way and the one before it.
#define TRAFFIC_WINDOW_MS 2000
#define TRAFFIC_ROWS_SHOWN 50

enum traffic_group {
	TRAFFIC_BY_PREFIX,
	TRAFFIC_BY_CLIENT,
	TRAFFIC_BY_BOTH,
	TRAFFIC_GROUPS,
};

enum traffic_column {
	TRAFFIC_HITS,
	TRAFFIC_MISSES,
	TRAFFIC_SETS,
	TRAFFIC_DELETES,
	TRAFFIC_COLUMNS,
};

struct traffic_count {
	uint64_t requests;
	// What `requests` was when this window began, and the one before.
	uint64_t at_window;
	uint64_t at_last_window;
};

// It is hashed as bytes, so what a group does not go by is zero.
struct traffic_name {
	struct in6_addr address;
	bool is_unix;
	uint8_t prefix_bytes;
	char prefix[PREFIX_TEXT_BYTES];
};

struct traffic_row {
	struct traffic_name name;
	struct traffic_count counts[TRAFFIC_COLUMNS];
};

// Begin with traffic_reset(). The caller lets one thread use it at a time.
struct traffic {
	uint64_t now_ms, window_began_ms, last_window_began_ms;
	struct traffic_row total;
	struct sketch prefixes[SAMPLE_KINDS]; // of every depth, to choose a key's row
	struct traffic_table {
		struct sketch sketch;
		struct traffic_row rows[SKETCH_SLOTS];
	} tables[TRAFFIC_GROUPS];
};

void traffic_reset(struct traffic *traffic, uint64_t now_ms);
void traffic_advance(struct traffic *traffic, uint64_t now_ms);
void traffic_add(struct traffic *traffic, const struct key_sample *sample);
void traffic_print(const struct traffic *traffic, enum traffic_group group,
		   const struct stat_writer *writer);
