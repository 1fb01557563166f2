// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The cache as a whole: opening it, closing it, and its periodic work.
//
// The modules of this folder, each of which uses only those below it:
//   cache         start, recovery, the tick
//   operations    what each command does to a key
//   guard         leases, hold-offs and versions
//   locked_key    locking a key, and building, publishing and removing its items
//   alloc         finding memory for a write
//   page_move     moving a page between size classes
//   eviction      the eviction policy, which ghosts and class_weight tune
//   expiry        flush_all, and freeing dead items
//   inspect       reports, ages, and the walk over all keys
//   size_class    a class's queues, timers and counts
//   pools, ghosts, class_weight, value_ref, worker
// state.h has the structures that they share.

#pragma once

#include "cache/worker.h"

// Makes or adopts the store. Every thread that it starts has ended when it returns.
int cache_open(const struct cache_settings *settings, struct cache **opened, struct error *error);
// Every worker must have left.
void cache_close(struct cache *cache);

// For a reload. `settings` are a copy of cache_settings(), with new values in the fields that can
// be reloaded. `rules` has the same pools, whose rules are taken over, but not their shares or
// when-full. No other thread may be using the cache.
void cache_retune(struct cache *cache, const struct cache_settings *settings,
		  const struct pool_plan *rules);

// Flushes everything because it may be stale, and logs the reason. The worker is offline.
void cache_empty(struct cache_worker *worker, const char *reason);

#define CACHE_TICK_MS 20

// A bounded step of the heartbeat, expiry and reclamation. One offline worker calls it every
// CACHE_TICK_MS, and again at once while it returns true.
bool cache_tick(struct cache_worker *worker);
