// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The threads that use the cache. Each is a worker, which makes it an RCU reader: online while it
// may hold pointers to items, and offline otherwise.

#pragma once

#include "common/config/cache_settings.h"
#include "common/store/reader.h"

struct cache;
struct cache_worker;

bool cache_was_adopted(const struct cache *cache);
const struct store *cache_store(const struct cache *cache);
const struct cache_settings *cache_settings(const struct cache *cache);

// Makes the calling thread a worker that is offline. NULL if memory is short. A thread is one
// worker at a time. Its counters outlive it.
struct cache_worker *cache_worker_join(struct cache *cache);
void cache_worker_leave(struct cache_worker *worker);

// These go online and offline, around each batch of lookups and operations. Never block between
// them, because no memory is reused meanwhile. Going online also refreshes the reader's clock.
void cache_worker_begin(struct cache_worker *worker);
void cache_worker_end(struct cache_worker *worker);

struct reader *cache_worker_reader(struct cache_worker *worker);
struct cache *cache_worker_cache(struct cache_worker *worker);

// Adds the worker's item_count_change to the cache's count of items, and returns that count.
int64_t cache_worker_sync_item_count(struct cache_worker *worker);

// Calls `visit` on the lane of every worker, past or present, then on every lane of the store.
// `visit` may take no lock of the cache's.
void cache_visit_lanes(struct cache *cache,
		       void (*visit)(void *context, struct lane *lane, bool is_data_plane),
		       void *context);
