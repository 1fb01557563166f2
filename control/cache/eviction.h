// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Choosing what to lose: S3-FIFO over a whole pool, although each size class has its own queues.

#pragma once

#include "cache/state.h"

// Items that one request may requeue for having been read. After so many it evicts those with one
// read, after twice as many those with two, and after three times as many any.
#define REQUEUE_LIMIT 2048
// Items that one request may remove in the best order, which spreads them over the size classes.
// After that it stays with one class until it has a page.
#define SPREAD_LIMIT 4096

// One request's search for memory. Its counts bound how long the request waits.
struct eviction {
	struct cache_worker *worker;
	struct shelf *needy; // that wants the room; NULL if the reserve does
	uint64_t least_spare; // chunks that will do for it, once REQUEUE_LIMIT is reached
	uint64_t requeued;
	uint64_t removed;
	struct shelf *last_shelf; // that lost a live item for the page now sought
};

static inline bool eviction_should_stop(const struct eviction *eviction) {
	return eviction->requeued >= REQUEUE_LIMIT && eviction->needy != NULL &&
	       slab_spare_chunks(eviction->needy->slab) >= eviction->least_spare;
}

// Each takes one bounded step, and returns false if it found nothing to work on. The caller holds
// no stripe and no slab's lock.
bool eviction_step(struct eviction *eviction, unsigned pool);
// Removes deleted values, or dead items at the front of any queue up to `last_place`.
bool eviction_drop_dead(struct eviction *eviction, enum item_place last_place);
// Moves read items from the front of a small queue to the main queue before memory runs out, so
// that the write that needs it does not find more than REQUEUE_LIMIT of them in its way.
bool eviction_promote_early(struct cache_worker *worker, unsigned pool);

// For a main queue that gets its first item. The caller holds the slab's lock.
void eviction_start_main_queue(struct cache *cache, struct shelf *shelf);
