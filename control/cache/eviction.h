// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Choosing which live items to lose. eviction.c explains the policy. The caller of these functions
// holds no stripe and no slab's lock.

#pragma once

#include "cache/state.h"

// In a cache where everything has been read, a write could requeue every item before it found a
// victim. So after this many requeues it evicts items with one read, after twice as many those with
// two, and after three times as many any.
#define REQUEUE_LIMIT 2048
// Evicting in the best order spreads the free chunks over all classes, and could take nearly a page
// from each before any had a whole one to give. So after this many removals a write stays with one
// class until that has a page.
#define SPREAD_LIMIT 4096

// One write's search for memory. Its counts bound how long the write waits.
struct eviction {
	struct cache_worker *worker;
	struct size_class *requester; // the class that needs chunks, or NULL for free pages
	bool for_resize; // it wants a page beyond the reserve, and no write is waiting
	uint64_t enough_chunks; // for the requester, once REQUEUE_LIMIT is reached
	uint64_t requeued;
	uint64_t removed;
	uint64_t swept_chunks; // during recovery
	unsigned last_resorts; // sweeps in this round that were made because nothing could be
			       // removed
	struct size_class *last_victim_class;
	int64_t expiry_effort; // what is left for finding dead items, in expiry.c's units
};

// Past REQUEUE_LIMIT the victims are items that have been read, so as few as possible are taken.
static inline bool eviction_should_stop(const struct eviction *eviction) {
	return eviction->requeued >= REQUEUE_LIMIT &&
	       (eviction->for_resize ||
		(eviction->requester != NULL &&
		 slab_spare_chunks(eviction->requester->slab) >= eviction->enough_chunks));
}

// Whether a page that `pool` gave up could go to the requester.
static inline bool may_take_page_from(const struct cache *cache, const struct size_class *requester,
				      unsigned pool) {
	return requester == NULL || requester->pool->number == pool ||
	       heap_pool_may_grow(&cache->heap, requester->pool->number);
}

// Each of these takes one bounded step, and returns false if it found nothing to work on.

// Examines items at the front of one queue, and evicts or requeues each.
bool eviction_step(struct eviction *eviction);
// Removes dead and deleted items from the front of a queue, from PLACE_DELETED up to `last_place`.
bool eviction_remove_dead(struct eviction *eviction, enum item_place last_place);
// Moves read items from the front of a small queue to the main queue before memory runs out, so
// that the first write to need memory does not find more than REQUEUE_LIMIT of them in its way.
bool eviction_promote_early(struct cache_worker *worker, unsigned pool);
