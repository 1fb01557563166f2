// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A miniature of the cache, which holds only sampled keys, in as small a part of the memory
// (Waldspurger and others, "Cache modeling and optimization using miniature simulations", ATC
// 2017). It follows eviction.c, ghosts.c and class_weight.c of control/cache, but as one pool, and
// with a size class for each power of two.

#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#define MINI_CLASS_COUNT 24

enum mini_queue {
	MINI_SMALL,
	MINI_MAIN,
	MINI_QUEUE_COUNT,
};

// One key in one miniature. It starts zeroed.
struct mini_item {
	TAILQ_ENTRY(mini_item) links;
	uint64_t time_bytes; // the cache's written_bytes, or for a ghost its evicted_bytes
	uint64_t due; // in a main queue, the virtual time at which it is to be examined
	uint32_t bytes;
	uint32_t deadline_s;
	uint8_t queue; // for a ghost, the queue that would have kept the key had it been larger
	uint8_t size_class;
	uint8_t reads;
	bool is_held;
	bool is_ghost;
	bool ghost_was_hit;
};

TAILQ_HEAD(mini_items, mini_item);

struct mini_class {
	struct mini_items main;
	uint32_t item_count; // in either queue
	uint64_t bytes;
	double recent_hits;
	double weight; // how many times as long as the average its main queue keeps an item
};

struct mini_cache {
	uint64_t capacity_bytes;
	uint64_t small_extra_bytes;
	uint64_t written_bytes; // ever
	uint64_t evicted_bytes; // ever
	uint64_t examined_bytes; // since the weights were set
	uint64_t main_time; // virtual time
	uint32_t item_count;
	struct mini_items small;
	struct mini_class classes[MINI_CLASS_COUNT];
	struct {
		uint64_t bytes;
		uint64_t ghost_bytes; // recently evicted, roughly
		uint64_t ghost_hit_at_bytes; // evicted_bytes, when one of its ghosts was last hit
	} queues[MINI_QUEUE_COUNT];
};

void mini_cache_init(struct mini_cache *cache);
// Evicts what no longer fits.
void mini_cache_set_capacity(struct mini_cache *cache, uint64_t capacity_bytes);
// For when half of the keys have left the sample.
void mini_cache_halve(struct mini_cache *cache);

// True for a hit.
bool mini_cache_read(struct mini_cache *cache, struct mini_item *item, uint32_t now_s);
void mini_cache_store(struct mini_cache *cache, struct mini_item *item, uint32_t bytes,
		      uint32_t deadline_s);
// These two do nothing if the item is not held.
void mini_cache_remove(struct mini_cache *cache, struct mini_item *item);
void mini_cache_remove_if_expired(struct mini_cache *cache, struct mini_item *item, uint32_t now_s);
