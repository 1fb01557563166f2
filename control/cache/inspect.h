// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the cache holds and has done, for stats, dumps and audits.

#pragma once

#include "cache/worker.h"

// The fields from `stored` on are totals since the start. The others describe the present.
struct class_report {
	uint32_t chunk_bytes;
	uint32_t chunks_per_page;
	bool chained; // the last class: each item takes as many chunks as it needs
	uint64_t pages;
	uint64_t free_chunks;
	uint64_t values; // not deleted; dead ones count until they are freed
	uint64_t value_bytes; // with headers and keys
	uint64_t deleted_values;
	uint64_t guards;
	uint64_t oldest_age_s;
	uint64_t stored;
	uint64_t evicted;
	uint64_t evicted_with_ttl;
	uint64_t evicted_age_s; // of a recent victim
	uint64_t reclaimed;
	uint64_t out_of_memory;
};

struct pool_report {
	uint64_t share_bytes;
	uint64_t page_bytes; // of all the pages that it has now
	uint64_t values;
	uint64_t value_bytes;
	uint64_t evicted;
	uint64_t out_of_memory;
	uint64_t rule_warnings;
	uint64_t rule_rejections;
};

struct memory_report {
	uint64_t index_bytes;
	uint64_t free_page_bytes;
	uint64_t retired_bytes; // waiting for a grace period
	bool readers_stalled;
	bool huge_pages;
	uint64_t wanted_bytes; // the size that the store has, or is on its way to
	bool resizing;
	bool resize_failed; // the latest one
	bool rebuilding; // counts of items and of free memory are too low until it ends
	bool moving_items; // to their keys' pools
};

// Classes are numbered from 1 to this.
unsigned cache_class_count(const struct cache *cache);
// Adds up one class over all pools.
struct class_report cache_class_report(struct cache_worker *worker, unsigned class_number);
struct pool_report cache_pool_report(struct cache *cache, unsigned pool);
struct memory_report cache_memory_report(struct cache *cache);

// An estimate of the seconds since the item was written. Reads record no time. An item from
// before the start, or from over twelve days ago, is given the oldest age on record.
uint32_t cache_age_s(struct cache_worker *worker, const struct item *item);

// Records the time, for cache_age_s(). Only the thread that ticks calls it.
void cache_record_time(struct cache *cache, uint32_t now_s);

// A walk over the live values. Zero it to start. A key that stays throughout is seen exactly once.
struct cache_cursor {
	uint32_t position;
	bool finished;
	bool visits_all; // guards too, and deleted and dead values; a key may then be seen twice
};

struct cache_walk_item {
	const struct item *item;
	unsigned class_number;
	unsigned pool;
	bool fetched;
};

typedef void cache_visitor(void *context, const struct cache_walk_item *visited);

// Visits the few values of the next bucket, with its stripe held: `visit` must not call operations.
// The worker is online, and may go offline between steps.
void cache_walk_step(struct cache_worker *worker, struct cache_cursor *cursor, cache_visitor *visit,
		     void *context);
