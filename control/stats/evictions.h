// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Evictions of live values, by key prefix. In a full cache every write evicts, so each CPU counts
// in a census of its own, and an audit merges them.

#pragma once

#include "common/base/macros.h"
#include "stats/census.h"

#include <pthread.h>

#define EVICTION_STRIPES 16

struct evictions {
	struct eviction_stripe {
		pthread_mutex_t lock; // taken with the cache's locks held, so never before them
		struct census census;
	} stripes[EVICTION_STRIPES];
};

// The memory must be zero. Only the pages of the prefixes in use are ever touched.
void evictions_init(struct evictions *evictions);
void evictions_note(struct evictions *evictions, struct span key);
void evictions_merge_into(struct evictions *evictions, struct census *census);
void evictions_reset(struct evictions *evictions);
