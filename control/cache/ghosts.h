// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// S3-FIFO's memory of evicted keys. It is a table of fingerprints in the
// store, where a lost or mistaken entry only sends one item to the wrong queue.

#pragma once

#include "cache/state.h"

void ghost_remember(struct cache *cache, unsigned pool, uint64_t hash, uint64_t item_bytes);

// Whether less than the pool's size has been evicted since this key was. Forgets the key.
bool ghost_recall(struct cache *cache, unsigned pool, uint64_t hash);

void ghost_prefetch(const struct cache *cache, uint64_t hash);
