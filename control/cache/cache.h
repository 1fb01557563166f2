// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The cache as a whole: opening it, closing it, and its periodic work.
//
// The modules of this folder, each of which uses only those below it:
//   cache         start, changes, the tick
//   resize        growing and shrinking the store
//   pool_change   other pools, and moving values to theirs
//   change_check  whether a size and pools leave room for what must be kept
//   operations    what each command does to a key
//   guard         leases, hold-offs and versions
//   locked_key    locking a key, and building, publishing and removing its items
//   alloc         finding memory for a write
//   page_move     moving a page between size classes
//   eviction      the eviction policy, which ghosts and class_weight tune
//   expiry        flush_all, and freeing dead items
//   inspect       reports, ages, and the walk over all keys
//   recovery      rebuilding the queues and free lists after a start
//   size_class    a class's queues, timers and counts
//   pools, ghosts, class_weight, value_ref, worker
// state.h has the structures that they share.

#pragma once

#include "cache/worker.h"

// Makes or adopts the store. Every thread that it starts has ended when it returns.
int cache_open(const struct cache_settings *settings, struct cache **opened, struct error *error);
// Every worker must have left.
void cache_close(struct cache *cache);

// Whether the cache can take these settings: a copy of cache_settings(), with another size, other
// pools, and new values in the fields that can be reloaded. The worker is offline.
int cache_check_change(struct cache_worker *worker, const struct cache_settings *settings,
		       struct error *error);
// Takes settings that have passed that check. Other threads are paused. The ticks then resize the
// store, and move values to their pools. Returns 1 if the pools have other numbers now.
int cache_change(struct cache *cache, const struct cache_settings *settings, struct error *error);

// Checks a new size, and has the ticks go there. Any worker may call it.
int cache_resize(struct cache_worker *worker, uint64_t size_bytes, struct error *error);

// Flushes everything because it may be stale, and logs the reason. The worker is offline.
void cache_empty(struct cache_worker *worker, const char *reason);

#define CACHE_TICK_MS 20

// A bounded step of the heartbeat, expiry, reclamation, recovery and any change. One offline worker
// calls it every CACHE_TICK_MS, and again at once while it returns true.
bool cache_tick(struct cache_worker *worker);

// After each tick, if the first returns true, that worker calls the second while all other threads
// that use the cache are offline and paused. It takes some milliseconds, and its result replaces
// the tick's.
bool cache_needs_pause(const struct cache *cache);
bool cache_use_pause(struct cache_worker *worker);
