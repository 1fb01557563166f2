// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The sums of every thread's counters. Counters are never cleared, since each has one writer and
// some outlive this process: a reset takes a baseline, which later sums subtract.

#pragma once

#include "cache/inspect.h"

#include <pthread.h>

enum plane {
	PLANE_CONTROL,
	PLANE_DATA,
	PLANE_COUNT,
};

static inline const char *plane_name(enum plane plane) {
	return plane == PLANE_DATA ? "dataplane" : "control";
}

struct totals {
	uint64_t named[PLANE_COUNT][COUNTER_LIMIT];
	uint64_t class_hits[CLASS_LIMIT];
	uint64_t pool_hits[POOL_LIMIT];
	uint64_t pool_misses[POOL_LIMIT];
};

struct baseline {
	// Held from the reading of a figure to the subtraction, so that no result is negative.
	pthread_mutex_t lock;
	struct totals totals;
	struct class_report classes[CLASS_LIMIT];
	struct pool_report pools[POOL_LIMIT];
};

// An adopted store's lanes still hold what lcores counted for an earlier control plane.
void baseline_start(struct baseline *baseline, struct cache *cache);
void baseline_reset(struct baseline *baseline, struct cache_worker *worker);

struct totals totals_since(struct baseline *baseline, struct cache *cache);
struct class_report class_report_since(struct baseline *baseline, struct cache_worker *worker,
				       unsigned class_number);
struct pool_report pool_report_since(struct baseline *baseline, struct cache *cache, unsigned pool);

static inline uint64_t totals_of(const struct totals *totals, enum counter counter) {
	return totals->named[PLANE_CONTROL][counter] + totals->named[PLANE_DATA][counter];
}

// The named pools and the wildcard.
static inline unsigned cache_pool_count(const struct cache *cache) {
	return (unsigned)cache_settings(cache)->plan.named_count + 1;
}
