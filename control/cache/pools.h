// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Pools: their shares, their rules, and their record in the store's header.

#pragma once

#include "cache/state.h"

void pools_init(struct cache *cache);
// Takes over the rules of a plan with the same pools. No other thread may be using the cache.
void pools_set_rules(struct cache *cache, const struct pool_plan *fresh);

// Maps the pool numbers in the page table to those of the present plan, by the pools' names. If any
// number changes, the header says that there are no pools until pools_publish(), so that a kill
// cannot leave pages under the wrong pool's name.
void pools_renumber(struct cache *cache, uint8_t pool_now[POOL_LIMIT]);
void pools_publish(struct cache *cache);

// Each returns the text of the rule that rejects the write, or NULL.
const char *pool_check_deadline(struct cache_worker *worker, unsigned number, uint32_t deadline_s);
const char *pool_check_value(struct cache_worker *worker, unsigned number, size_t value_bytes);

// --strict-pools lets nothing into the wildcard.
static inline bool pool_is_closed(const struct cache *cache, unsigned pool) {
	return pool == POOL_WILDCARD && cache->settings.plan.strict;
}

// Negative if the pool has less than its share.
static inline int64_t pool_pages_past_share(const struct cache *cache, unsigned pool) {
	return (int64_t)gauge_get(&cache->heap.pools[pool].count) -
	       (int64_t)heap_share_pages(&cache->heap, pool);
}

// The pool's share, or what it has if it has borrowed more.
static inline uint64_t pool_usable_pages(const struct cache *cache, unsigned pool) {
	return MAX(heap_share_pages(&cache->heap, pool), gauge_get(&cache->heap.pools[pool].count));
}
