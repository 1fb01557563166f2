// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How a pool is divided between its small queues and its main queues. Misses on recently evicted
// keys decide, as in ARC. With all of it given to the small queues, a pool evicts much as LRU does.

#pragma once

#include "store/heap.h"

// Which queues would have kept an evicted item, given more memory.
enum side {
	SIDE_SMALL,
	SIDE_MAIN,
	SIDE_COUNT,
};

// Writer: any worker. A lost update does no harm.
struct balance {
	gauge_t small_extra_bytes; // what the small queues have won beyond their least share
	struct {
		gauge_t recent_bytes; // of its ghosts
		gauge_t usual_item_bytes; // their mean size
		gauge_t period_hit_bytes; // of those hit in this period
		gauge_t quiet_bytes; // evicted from the pool since it had more than stray hits
	} sides[SIDE_COUNT];
	gauge_t yielded_bytes; // what the small queues gave to popular items while quiet
	atomic_bool yielding_failed; // it caused misses, and the main side has been quiet since
};

void balance_note_eviction(struct balance *balance, uint64_t pool_bytes, enum side side,
			   uint64_t item_bytes);
// For `count` ghost hits on items of about this size.
void balance_note_hits(struct balance *balance, uint64_t pool_bytes, enum side side, uint64_t count,
		       uint64_t item_bytes);
// For an item that eviction has found read more than once.
void balance_note_popular(struct balance *balance, uint64_t pool_bytes, uint64_t item_bytes);

// A period is the eviction of this part of a pool.
#define BALANCE_PERIOD_DIVISOR 64

void balance_start_period(struct balance *balance);
