// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Empties the lanes' rings of samples into everything that is estimated from them.

#pragma once

#include "stats/detail.h"
#include "stats/hot_keys.h"
#include "stats/traffic.h"
#include "stats/watch.h"

// More than a ring holds. Without a limit, a busy lane could keep the collector from the others.
#define LANE_SAMPLE_LIMIT (SAMPLE_RING_BYTES / SAMPLE_HEADER_BYTES)

struct samples {
	// These do not change once a session runs.
	struct cache *cache;
	struct watch *watch;
	struct detail *detail;

	// Guards the rest, and makes its holder the only consumer of the rings. The cache's lock on
	// its list of workers is taken under it.
	pthread_mutex_t lock;
	struct hot_keys hot[SAMPLE_KINDS];
	struct traffic traffic;
	struct key_sample batch[LANE_SAMPLE_LIMIT]; // of the lane that is being emptied
};

// The memory must be zero.
void samples_start(struct samples *samples, struct cache *cache, struct watch *watch,
		   struct detail *detail);

// Any thread may call the rest. Each collects first.
void samples_collect(struct samples *samples);
void samples_reset(struct samples *samples);
void samples_print_hot(struct samples *samples, const struct stat_writer *writer);
void samples_print_traffic(struct samples *samples, enum traffic_group group,
			   const struct stat_writer *writer);
