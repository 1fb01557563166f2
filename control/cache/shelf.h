// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keeping an item's queue, timer and counts in step with the index. The caller holds the slab's
// lock and the item's stripe.

#pragma once

#include "cache/state.h"

// The chunks that an item of this size takes on the slab.
uint32_t slab_chunks_for(const struct slab *slab, size_t total_bytes);

// For an item that has just entered the index.
void shelf_add(struct cache *cache, struct shelf *shelf, struct item *item, enum item_place place,
	       uint32_t now_s);
// For one that has just left it.
void shelf_drop(struct cache *cache, struct shelf *shelf, struct item *item);

// Sends an item to the back of a queue.
void shelf_requeue(struct cache *cache, struct shelf *shelf, struct item *item,
		   enum item_place place);
void shelf_set_deadline(struct cache *cache, struct shelf *shelf, struct item *item,
			uint32_t deadline_s, uint32_t now_s);
// Hides a value from all but lease-get, until the deadline at the latest.
void shelf_hide(struct cache *cache, struct shelf *shelf, struct item *item, uint32_t deadline_s);

// Marks the later chunks of a chained item as belonging to it.
void item_own_links(const struct store *store, const struct item *item);

// An item found through its shelf, whose stripe is now held as well.
struct claim {
	struct item *item;
	union slot *slot;
	uint64_t hash;
};

// The caller holds only the slab's lock. If the stripe is busy, this lets go of the slab's lock
// until it is free and returns false: the item may be gone, so look at the shelf afresh.
bool shelf_claim(struct cache *cache, struct shelf *shelf, struct item *item, struct claim *claim);
void claim_release(struct cache *cache, const struct claim *claim);
// Takes a claimed item out of the cache, and releases the claim.
void claim_remove(struct cache_worker *worker, struct shelf *shelf, const struct claim *claim);
// The same for an item that was found dead or deleted, which it counts.
void claim_reclaim(struct cache_worker *worker, struct shelf *shelf, const struct claim *claim);

// Counts the end of an item that was found dead.
void shelf_count_reclaimed(struct cache_worker *worker, struct shelf *shelf,
			   const struct item *item, uint8_t mark);
