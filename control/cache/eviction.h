// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Choosing what to lose: S3-FIFO over a whole pool, although each size class has its own queues.

#pragma once

#include "cache/state.h"

// Each takes one bounded step, and returns false if it found nothing to work on. The caller holds
// no stripe and no slab's lock. `needy`, which may be NULL, is the shelf that wants the room.
bool eviction_drop_deleted(struct cache_worker *worker, struct shelf *needy);
bool eviction_step(struct cache_worker *worker, unsigned pool, struct shelf *needy);

// For a main queue that gets its first item. The caller holds the slab's lock.
void eviction_start_main_queue(struct cache *cache, struct shelf *shelf);
