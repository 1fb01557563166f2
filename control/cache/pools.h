// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Pools: their shares, their rules, and their record in the store's header.

#pragma once

#include "cache/state.h"

// Takes up the plan and the size in the cache's settings. No other thread is using the cache.
void pools_configure(struct cache *cache);

// Puts the prefixes in the order that prefixes_match() needs.
void pool_plan_sort(struct pool_plan *plan);

// Finds for each pool of the store's header the one of a sorted plan that takes over its pages:
// that of the same name, or else that of its longest prefix. True if any number changes.
bool pools_find_heirs(const struct store *store, const struct pool_plan *plan,
		      uint8_t heirs[POOL_LIMIT]);
// Call the first before pools are renumbered in the page table. The header then says that there are
// no pools until the second, so that a kill cannot leave pages under the wrong pool's name.
void pools_withdraw(struct cache *cache);
void pools_publish(struct cache *cache);

static inline bool pool_refuses(const struct cache_settings *settings, unsigned pool) {
	return settings->refuse_when_full || settings->plan.pools[pool].refuse_when_full;
}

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
