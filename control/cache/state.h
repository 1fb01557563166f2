// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The structures that the files of this folder share. All are private to the control plane, and are
// rebuilt at every start (invariant 4). store/lock.h gives the order of the locks.

#pragma once

#include "common/base/log.h"
#include "common/config/cache_settings.h"
#include "common/store/reader.h"
#include "common/store/verify.h"
#include "store/heap.h"

#include <sys/queue.h>

#define TIMER_RING_SECONDS 64
#define RULE_TEXT_BYTES 128
#define AGE_SAMPLES 1024
#define VALUE_REF_BUCKETS 256

// A first-in, first-out list of one slab's items, linked through the items by their chunk ids.
struct list {
	uint32_t front; // the oldest
	uint32_t back;
};

struct queue {
	struct list list;
	gauge_t count;
	gauge_t bytes; // of its items' chunks
	gauge_t oldest_serial; // of the item at its front
};

// One size class of one pool: a slab, and the items in its chunks. Writer: the holder of the slab's
// lock, unless another is named.
struct size_class {
	struct cache *cache;
	struct pool *pool;
	struct slab *slab;
	struct queue queues[PLACE_PROTECTED + 1]; // by enum item_place

	// The main queue's progress; see "Which class" in eviction.c.
	gauge_t main_due; // the virtual time at which its front is to be examined
	uint64_t pass_items;
	uint64_t pass_items_left;

	// Short-lived items, by the second of their deadline.
	struct list timers[TIMER_RING_SECONDS];
	gauge_t timer_count;
	uint32_t timers_done_s; // no timer is due at or before this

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

	gauge_t swept_below_page; // it has no unswept page before this one; writer: any worker

	struct lock alloc_lock;
	unsigned short_batches; // in a row; see alloc.c. Writer: the holder of alloc_lock
};

// Which queues would have kept an evicted item, had they been given more memory.
enum ghost_kind {
	GHOST_OF_SMALL,
	GHOST_OF_MAIN,
	GHOST_KIND_COUNT,
};

// What a pool has learnt from its ghosts; see ghosts.c. Writer: any worker, without a lock. A lost
// update only makes an estimate less exact.
struct ghost_stats {
	gauge_t small_extra_bytes; // the outcome: what the small queues may hold beyond a tenth
	_Atomic uint64_t evicted_bytes; // ever; the clock by which ghosts age
	gauge_t period_start_bytes; // that clock, when the present period began
	struct {
		gauge_t recent_bytes; // of the items that its ghosts stand for, roughly
		gauge_t mean_item_bytes;
		gauge_t period_hit_bytes; // of its ghosts that were hit in this period
		gauge_t idle_bytes; // evicted from the pool since it last had more than chance hits
	} kinds[GHOST_KIND_COUNT];
	gauge_t scan_cut_bytes; // taken off small_extra_bytes because a scan was suspected
	atomic_bool scan_cut_failed; // that caused misses, and no main ghosts have been hit since
};

enum pool_rule {
	RULE_STRICT,
	RULE_TTL_REQUIRED,
	RULE_TTL_LIMIT,
	RULE_VALUE_LIMIT,
	RULE_COUNT,
};

// Writer of the fields from warning_limit on: any worker.
struct pool {
	unsigned number;
	const struct pool_settings *settings;
	bool evicts; // rather than refuse writes when it is full
	char rule_texts[RULE_COUNT][RULE_TEXT_BYTES];
	struct log_limit warning_limit;
	_Atomic uint64_t rule_warnings;
	_Atomic uint64_t rule_rejections;
	struct ghost_stats ghosts;
	// Virtual time: the main_due of the class that was last due. Writer: any evicting thread.
	gauge_t main_time;
};

// By class number, over all pools; see class_weight.c.
struct class_weights {
	gauge_t weights[CLASS_LIMIT]; // writer: the holder of `lock`
	_Atomic uint64_t ghost_hits[CLASS_LIMIT]; // writer: any worker
	_Atomic uint64_t examined_bytes; // by eviction, since the last update; writer: any worker
	struct lock lock; // its holder writes what follows
	uint64_t hits_seen[CLASS_LIMIT];
	double recent_hits[CLASS_LIMIT];
};

// The sweep for dead items; see expiry.c.
struct expiry {
	// For each page, no item on it that lacks a timer dies before this. Anyone lowers these
	// two, and the holder of `lock` raises them.
	_Atomic uint32_t *page_due_s;
	_Atomic uint32_t any_page_due_s;
	// The next sweep takes in every page. A flush sets it, and the sweep clears it.
	atomic_bool flushed;
	struct lock lock; // its holder writes what follows
	_Atomic uint32_t timers_done_s; // in every class
	atomic_bool sweeping;
	bool sweeping_all;
	uint32_t next_page;
	uint32_t next_position; // on that page
};

// The serial that was next at past times; see cache_age_s(). Writer: the thread that ticks.
struct serial_history {
	_Atomic uint32_t count; // of all samples ever taken
	struct {
		_Atomic uint64_t next_serial;
		_Atomic uint32_t time_s;
	} samples[AGE_SAMPLES];
};

enum recovery_stage {
	RECOVERY_MAPPING,
	RECOVERY_CHECKING,
	RECOVERY_SWEEPING,
	RECOVERY_AWAITING_READERS,
	RECOVERY_ENDING,
	RECOVERY_OVER,
};

// See recovery.c.
struct recovery {
	bool is_open; // it changes only while other threads are paused
	uint64_t first_serial; // of this run
	struct verification verification;
	struct line_set adopted; // buckets and chunks; writer: the holder of the stripe or the slab
	_Atomic enum recovery_stage stage; // writer of this and the rest: the thread that ticks
	uint64_t position; // within the stage
	uint64_t began_ms; // on the steady clock
};

enum resize_stage {
	RESIZE_IDLE,
	RESIZE_PLANNING,
	RESIZE_EXTENDING,
	RESIZE_OUTLASTING_SPLITS,
	RESIZE_WITHHOLDING,
	RESIZE_PACKING_OVERFLOW,
	RESIZE_MOVING_ITEMS,
	RESIZE_MOVING_OVERFLOW,
	RESIZE_MOVING_SEGMENTS,
	RESIZE_PUBLISHING,
	RESIZE_AWAITING_READERS,
	RESIZE_CLEARING_GHOSTS,
	RESIZE_TRUNCATING,
};

// See resize.c. Writer: the thread that ticks, unless another is named.
struct resize {
	_Atomic uint64_t wanted_bytes; // writer: any worker
	struct log_limit log_limit; // writer: any worker
	atomic_bool has_failed; // the latest did not reach its size
	enum resize_stage stage;
	uint64_t position; // within the stage
	uint64_t began_ms; // on the steady clock
	uint64_t began_bytes;
	uint64_t planned_bytes; // wanted_bytes, as it was when `next` was chosen
	struct store_layout next;
	uint64_t progress_ms; // when it last came nearer to `next`
	uint64_t leaving_pages; // as they were then
	bool moves_overflow; // some of those hold overflow buckets
	bool ghosts_have_moved;
	bool is_abandoned; // it ends with the layout that the store has
};

// See pool_change.c. Writer: the thread that ticks, or one that has paused the others.
struct pool_move {
	atomic_bool is_open; // recovery sets it too, in any thread
	uint32_t position; // of a struct cache_cursor
	uint64_t moved; // in all walks
	uint64_t moved_before; // this walk
	uint64_t left; // by this walk
};

struct value_ref_bucket {
	struct lock lock;
	LIST_HEAD(, referenced_value) values; // writer: the holder of `lock`
};

struct cache {
	struct heap heap;
	struct store store;
	struct cache_settings settings; // its size is the one that the pools' shares are of
	bool adopted;
	struct size_class *classes; // one for each of the heap's slabs, in the same order
	struct lock flush_lock;
	atomic_bool flushing; // writer: the holder of flush_lock
	struct pool pools[POOL_LIMIT];
	struct expiry expiry;
	struct recovery recovery;
	struct resize resize;
	struct pool_move pool_move;
	atomic_bool has_small_pages; // rather than only huge ones; writer: the thread that ticks
	struct value_ref_bucket value_refs[VALUE_REF_BUCKETS]; // by the item's address
	_Atomic size_t value_copy_bytes; // writer: the holder of any of those buckets' locks
	struct serial_history fine_history; // to the second, for a quarter of an hour
	struct serial_history coarse_history; // to a quarter of an hour, for twelve days
	struct class_weights weights;
	struct lock page_move_lock;
	struct lock workers_lock;
	struct cache_worker *workers; // writer: the holder of workers_lock
	bool stall_logged; // writer: the thread that ticks

	alignas(CACHE_LINE_BYTES) _Atomic uint64_t next_serial; // writer: the holder of any stripe
	// Items in the index, but for each worker's item_count_change. Writer: any worker.
	alignas(CACHE_LINE_BYTES) _Atomic int64_t item_count;
};

// The chunks that a worker needs for the item that it is about to write, and those that it has.
struct reservation {
	struct size_class *size_class;
	struct chunk_stack chunks;
	uint32_t wanted;
	bool replaces_in_class; // the item will take the place of one in the same size class
};

// Writer: its thread, except for `next` and `joined`, which workers_lock covers.
struct cache_worker {
	struct lane lane;
	struct reader reader;
	struct cache *cache;
	struct reservation reservation;
	int item_count_change; // kept here so that writes do not all share one cache line
	struct cache_worker *next;
	bool joined;
};

static inline struct size_class *cache_class(const struct cache *cache, unsigned pool,
					     unsigned class_number) {
	return &cache->classes[heap_slab(&cache->heap, pool, class_number) - cache->heap.slabs];
}

static inline struct size_class *cache_class_of(const struct cache *cache,
						const struct item *item) {
	return &cache->classes[heap_slab_of(&cache->heap, item) - cache->heap.slabs];
}

#define FOR_EACH_CLASS(size_class, cache, pool)                                    \
	for (struct size_class * (size_class) = cache_class(cache, pool, 1),       \
				 *end_ = (size_class) + (cache)->heap.class_count; \
	     (size_class) < end_; (size_class)++)

static inline uint64_t queue_length(const struct size_class *size_class, enum item_place place) {
	return gauge_get(&size_class->queues[place].count);
}

// The size of the pages that a pool has now.
static inline uint64_t cache_pool_bytes(const struct cache *cache, unsigned pool) {
	return gauge_get(&cache->heap.pools[pool].count) * store_page_bytes(&cache->store);
}
