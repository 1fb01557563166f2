// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// S3-FIFO's memory of evicted keys. It is a table of fingerprints in the
// store, where a lost or mistaken entry only sends one item to the wrong queue.

#pragma once

#include "cache/state.h"

// For an item that is leaving the small or the main queue.
void ghost_remember(struct cache *cache, unsigned pool, uint64_t hash, const struct item *item);

// Whether less than the pool's size has been evicted since this key was. If so, the queue that
// evicted it wins memory from the other. Forgets the key.
bool ghost_recall(struct cache *cache, unsigned pool, uint64_t hash, uint64_t item_bytes);

// For an item that eviction has found read more than once. While the small queues' ghosts get no
// hits, it wins room from them. Otherwise a scan that found them grown would evict the working set.
void ghost_note_popular(struct cache *cache, unsigned number, uint64_t item_bytes);

void ghost_prefetch(const struct cache *cache, uint64_t hash);
