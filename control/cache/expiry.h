// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Freeing dead items that nobody reads. A short-lived item is on its shelf's ring of one-second
// lists. Any other only lowers its page's due time, and a sweep visits the pages that are due.

#pragma once

#include "cache/state.h"

// Whether a new item should pay for timer links.
static inline bool deadline_is_short(uint32_t deadline_s, uint32_t now_s) {
	return deadline_s - now_s <= TIMER_RING_SECONDS - 4;
}

// The caller holds the slab's lock and the item's stripe.
void expiry_watch(struct cache *cache, struct shelf *shelf, struct item *item, uint32_t now_s);
void expiry_forget(struct shelf *shelf, struct item *item);

// Looking at a chunk or a page is an effort of 1. Removing an item costs about this much.
#define REMOVAL_EFFORT 8

struct expiry_step {
	uint64_t retired; // items
	int64_t effort; // that it spent
	bool unfinished;
};

// Retires dead items until it has spent about `effort`. The caller holds no stripe and
// no slab's lock.
struct expiry_step expiry_reap(struct cache_worker *worker, int64_t effort);
