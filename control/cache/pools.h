// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Pools: their shares, their rules, and their place in the store's header.

#pragma once

#include "cache/state.h"

void pools_init(struct cache *cache);

// Gives each pool that the page table names its number in the present plan, by name. If any number
// changes, the table's pools mean nothing until pools_publish().
void pools_renumber(struct cache *cache, uint8_t pool_now[POOL_LIMIT]);
void pools_publish(struct cache *cache);

// Moves each item that a changed plan has left in the wrong pool.
void pools_rehome(struct cache_worker *worker);

// Each returns the text of the rule that rejects the write, or NULL.
const char *pool_check_deadline(struct cache_worker *worker, unsigned number, uint32_t deadline_s);
const char *pool_check_value(struct cache_worker *worker, unsigned number, size_t value_bytes);

// A strict plan lets nothing into the wildcard.
static inline bool pool_is_closed(const struct cache *cache, unsigned pool) {
	return pool == POOL_WILDCARD && cache->settings.plan.strict;
}
