// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the files of this folder share. Everything here is private to the control plane.

#pragma once

#include "cache/ages.h"
#include "cache/balance.h"
#include "cache/cache.h"
#include "cache/list.h"
#include "cache/value_ref.h"
#include "cache/worth.h"
#include "common/base/buffer.h"
#include "common/base/log.h"

#define TIMER_RING_SECONDS 64
#define RULE_TEXT_BYTES 128

struct queue {
	struct list list;
	gauge_t count;
	gauge_t bytes; // of its items' chunks
	gauge_t oldest_serial; // of the item at its front
};

// A slab with the items on it. Writer: the holder of the slab's lock, unless another is named.
struct shelf {
	struct slab *slab;
	struct queue queues[PLACE_LAST + 1]; // by enum item_place

	// When the main queue's front is due, in laps of the pool's main queues; see eviction.c.
	gauge_t main_turn;
	uint64_t lap_length;
	uint64_t lap_remaining;

	struct list timers[TIMER_RING_SECONDS];
	gauge_t timer_count;
	uint32_t timers_reaped_s; // no timer is due at or before this

	uint64_t values;
	uint64_t value_bytes;
	uint64_t guards;
	gauge_t holdoff_bytes; // of the guards that end when their hold-off does
	uint64_t stored;
	uint64_t evicted;
	uint64_t evicted_with_ttl;
	uint64_t evicted_age_s;
	uint64_t reclaimed;
	uint64_t out_of_memory;

	// One thread at a time makes room on a shelf. It is offline, and takes this lock first.
	struct fair_lock room_lock;
	unsigned thin_rounds; // writer: the holder of room_lock
};

enum pool_rule {
	RULE_STRICT,
	RULE_TTL_REQUIRED,
	RULE_TTL_LIMIT,
	RULE_VALUE_LIMIT,
	RULE_COUNT,
};

// Writer of the counts: any worker.
struct pool {
	const struct pool_settings *settings;
	bool evicts;
	char rule_texts[RULE_COUNT][RULE_TEXT_BYTES];
	struct log_limit warning_limit;
	_Atomic uint64_t rule_warnings;
	_Atomic uint64_t rule_rejections;
	_Atomic uint64_t ghost_clock_bytes; // all that it has evicted
	gauge_t misses_read_at_bytes; // the clock, when the readers' marks were last collected
	struct balance balance;
	gauge_t main_turn; // of the main queue that was last due
};

struct expiry {
	// For each page, no untimed item on it dies before this. Writer: as for the page.
	_Atomic uint32_t *page_due_s;
	_Atomic uint32_t any_page_due_s; // lowered by anyone, raised as a sweep starts
	_Atomic uint32_t queues_reaped_s;
	atomic_bool flushed; // set by a flush: the next sweep takes in every page
	atomic_bool sweeping;
	struct fair_lock lock; // taken before any slab's; its holder writes what follows
	uint32_t next_page;
	uint32_t next_position; // on that page
	bool sweeping_all;
};

struct cache {
	struct heap heap;
	struct store store;
	struct cache_settings settings;
	bool adopted;
	struct shelf *shelves; // one for each of the heap's slabs, in the same order
	struct pool pools[POOL_LIMIT];
	struct expiry expiry;
	struct value_refs value_refs;
	struct ages ages;
	struct worth worth;
	struct fair_lock move_lock; // one page is emptied at a time; taken after a room_lock
	pthread_mutex_t workers_lock;
	struct cache_worker *workers; // writer: the holder of workers_lock
	bool stall_logged; // writer: the thread that ticks

	alignas(CACHE_LINE_BYTES) _Atomic uint64_t next_serial; // writer: the holder of any stripe
	alignas(CACHE_LINE_BYTES) _Atomic int64_t entry_count; // less each worker's entry_change
};

// Chunks that a worker has taken for its next item, or wants.
struct hoard {
	struct shelf *shelf;
	struct chunk_stack chunks;
	uint32_t wanted;
	bool replaces_own; // the item will take the place of one on the same shelf
};

// Writer: its thread, except for `next` and `joined`, which workers_lock covers.
struct cache_worker {
	struct lane lane;
	struct reader reader;
	struct cache *cache;
	struct hoard hoard;
	int entry_change;
	struct cache_worker *next;
	bool joined;
};

static inline struct shelf *cache_shelf(const struct cache *cache, unsigned pool,
					unsigned class_number) {
	return &cache->shelves[heap_slab(&cache->heap, pool, class_number) - cache->heap.slabs];
}

static inline struct shelf *cache_shelf_of(const struct cache *cache, const struct item *item) {
	return &cache->shelves[heap_slab_of(&cache->heap, item) - cache->heap.slabs];
}

static inline struct pool *shelf_pool(struct cache *cache, const struct shelf *shelf) {
	return &cache->pools[shelf->slab->label.pool];
}

static inline uint64_t cache_pool_bytes(const struct cache *cache, unsigned pool) {
	return gauge_get(&cache->heap.pools[pool].count) * store_page_bytes(&cache->store);
}

// Whether a page that `pool` gives up could go to the shelf. NULL stands for the reserve.
static inline bool shelf_may_take_from(const struct cache *cache, const struct shelf *needy,
				       unsigned pool) {
	return needy == NULL || needy->slab->label.pool == pool ||
	       heap_pool_may_grow(&cache->heap, needy->slab->label.pool);
}

// Walks the shelves of one pool.
#define FOR_EACH_SHELF(shelf, cache, pool)                               \
	for (struct shelf * (shelf) = cache_shelf(cache, pool, 1),       \
			    *end_ = (shelf) + (cache)->heap.class_count; \
	     (shelf) < end_; (shelf)++)
