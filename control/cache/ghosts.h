// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The ghosts of evicted keys, and what their hits say about the best size for the small queues.

#pragma once

#include "cache/state.h"
#include "common/store/ghost.h"

// Leaves a ghost for a value that is being evicted.
void ghost_add(const struct size_class *size_class, uint64_t hash, const struct item *item);

// For a key that is being stored anew: removes its ghost, and says whether it had a recent one.
bool ghost_take(const struct size_class *size_class, uint64_t hash, uint64_t item_bytes);

// Counts the ghosts that readers have missed, once a period. Eviction calls it after each step.
void ghosts_collect_misses(struct cache *cache, struct pool *pool);

// For an item that eviction has found to have been read more than once.
void ghosts_note_popular_item(const struct size_class *size_class, uint64_t item_bytes);

static inline void ghost_prefetch(const struct cache *cache, uint64_t hash) {
	prefetch((const void *)ghost_set(&cache->store, hash));
}
