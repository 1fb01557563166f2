// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The sums of every thread's counters.
//
// `stats reset` cannot clear a counter, since only its own thread may write it, and that may be an
// lcore. So a reset records the sums as a baseline, which later readings subtract. The baseline's
// lock is held from a reading to its subtraction, or a reset in between could make the result
// negative. The cache's locks are taken under it.

#pragma once

#include "cache/inspect.h"
#include "common/server/stat_writer.h"

#include <pthread.h>

enum plane {
	PLANE_CONTROL,
	PLANE_DATA,
	PLANE_COUNT,
};

static inline const char *plane_name(enum plane plane) {
	return plane == PLANE_DATA ? "dataplane" : "control";
}

// The rows of all counter tables, in the order that `stats` prints them.
extern const struct counter_row {
	struct metric metric;
	enum counter counter;
} counter_rows[];
extern const size_t counter_row_count;

struct totals {
	uint64_t named[PLANE_COUNT][COUNTER_LIMIT];
	uint64_t class_hits[CLASS_LIMIT];
	uint64_t pool_hits[POOL_LIMIT];
	uint64_t pool_misses[POOL_LIMIT];
};

// Writer: the holder of `lock`.
struct baseline {
	pthread_mutex_t lock;
	struct totals totals;
	struct class_report classes[CLASS_LIMIT];
	struct pool_report pools[POOL_LIMIT];
};

// Leaves out what lcores counted for an earlier control plane, which an adopted store still holds.
void baseline_start(struct baseline *baseline, struct cache *cache);
void baseline_reset(struct baseline *baseline, struct cache_worker *worker);
void baseline_reset_pools(struct baseline *baseline, struct cache *cache);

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
