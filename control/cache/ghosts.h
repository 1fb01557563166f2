// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// S3-FIFO's memory of evicted keys. store/ghost.h has the table.

#pragma once

#include "cache/state.h"

// For an item that is leaving the small or the main queue.
void ghost_remember(struct cache *cache, unsigned pool, uint64_t hash, const struct item *item);

// Whether less than the pool's size has been evicted since this key was. If so, it counts as a
// hit in the pool's balance. Forgets the key.
bool ghost_recall(struct cache *cache, unsigned pool, uint64_t hash, uint64_t item_bytes);

// Counts the ghosts that readers have missed as hits too, whether or not anybody stores them again.
// Eviction calls it after each step, holding no stripe and no slab's lock, and it acts now and
// then.
void ghost_collect_misses(struct cache *cache, unsigned number);

void ghost_prefetch(const struct cache *cache, uint64_t hash);
