// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The cache as its one writer sees it: opening it, and the threads that work on it.

#pragma once

#include "common/config/cache_settings.h"
#include "common/store/reader.h"

static inline bool outage_is_too_long(const struct cache_settings *settings, uint64_t outage_ms) {
	return settings->cold_after_s != 0 && outage_ms > settings->cold_after_s * 1000;
}

struct cache;
struct cache_worker;

// Makes or adopts the store. Every thread that it starts has ended when it returns.
int cache_open(const struct cache_settings *settings, struct cache **opened, struct error *error);
// Every worker must have left.
void cache_close(struct cache *cache);

bool cache_was_adopted(const struct cache *cache);
const struct store *cache_store(const struct cache *cache);
const struct cache_settings *cache_settings(const struct cache *cache);

// Takes over the times and the pools' rules from settings with the same pools, but not their shares
// or when-full. No other thread may be using the cache.
void cache_retune(struct cache *cache, const struct cache_settings *fresh);

// Makes the calling thread a worker, and an RCU reader that is offline. NULL if memory is short.
// A thread is one worker at a time. Its counters outlive it.
struct cache_worker *cache_worker_join(struct cache *cache);
void cache_worker_leave(struct cache_worker *worker);

// Bracket each batch of lookups and operations, and never block between them: memory is not
// reused while a worker is online. cache_worker_begin() also refreshes the reader's clock.
void cache_worker_begin(struct cache_worker *worker);
void cache_worker_end(struct cache_worker *worker);

struct reader *cache_worker_reader(struct cache_worker *worker);
struct cache *cache_worker_cache(struct cache_worker *worker);

// Flushes everything because it may be stale, and logs the reason. The worker is offline.
void cache_empty(struct cache_worker *worker, const char *reason);

#define CACHE_TICK_MS 20

// A bounded step of the heartbeat, expiry and reclamation. One offline worker calls it every
// CACHE_TICK_MS, and again at once while it returns true.
bool cache_tick(struct cache_worker *worker);
