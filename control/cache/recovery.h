// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Rebuilding the free lists and the queues from the index, after a start (invariant 4). The cache
// is served meanwhile. Callers test `cache->recovery.is_open` before they call anything here.

#pragma once

#include "cache/state.h"

// Takes the verification over. The heap has its pages. False if memory is short.
bool recovery_open(struct cache *cache, struct verification *verification);
// Call it once, before any write and any step.
void recovery_clear_leftovers(struct cache_worker *worker);
void recovery_close(struct cache *cache);

// A bounded step, for the thread that ticks. False if it waits for a stalled data plane, or has
// reached RECOVERY_ENDING, when it is to be closed.
bool recovery_step(struct cache_worker *worker);

// The caller of these two holds the stripe. The first must precede a walk of the hash's chain, and
// the second any change to the key.
void recovery_adopt_bucket(struct cache_worker *worker, uint64_t hash);
void recovery_adopt_key(struct cache_worker *worker, struct span key, uint64_t hash);

// These put a page's items on their queues, and retire its other chunks. The caller holds no stripe
// and no slab's lock. The second takes any of the class's pages, and is false if none is left.
void recovery_sweep_page(struct cache_worker *worker, uint32_t page);
bool recovery_sweep_class(struct cache_worker *worker, struct size_class *size_class);
// The same for any class of the pool. Returns that class, or NULL.
struct size_class *recovery_sweep_pool(struct cache_worker *worker, unsigned pool);
