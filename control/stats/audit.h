// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats audit`: what the cache holds and what it has evicted, by key prefix. What it holds is
// counted in a walk over all keys, and evictions are counted as they happen.
//
// In a full cache every write evicts, so one lock for the evictions would make all writers queue.
// Each CPU therefore counts in a shard, which has a lock of its own. A writer takes that lock with
// the cache's locks held, so no other lock may be taken under it.

#pragma once

#include "cache/inspect.h"
#include "common/server/stat_writer.h"
#include "stats/prefix_stats.h"

#include <pthread.h>

#define EVICTION_SHARDS 16

// Evictions of live values.
struct eviction_counts {
	struct eviction_shard {
		pthread_mutex_t lock;
		struct prefix_stats prefixes; // writer: the holder of `lock`
	} shards[EVICTION_SHARDS];
};

// The memory must be zero. An unused shard's counts are never written, and so take no memory.
void eviction_counts_init(struct eviction_counts *evictions);
void eviction_counts_add(struct eviction_counts *evictions, struct span key);
void eviction_counts_reset(struct eviction_counts *evictions);

// One audit in progress.
struct audit {
	uint64_t progress_due_ms;
	struct prefix_stats prefixes;
	struct prefix_summary summary;
};

// `audit` must be zero.
void audit_start(struct audit *audit, struct eviction_counts *evictions);
void audit_visit(void *context, const struct cache_walk_item *visited);
// Says now and then how far the walk has come, so that a client can tell it from a dead server.
void audit_print_progress(struct audit *audit, const struct stat_writer *writer);
void audit_print(struct audit *audit, const struct stat_writer *writer);
