// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The two estimates of docs/sizing.md: why reads miss, and the miss ratio at other sizes of store.
// Any thread that may use the cache may call these, with none of the cache's locks held.

#pragma once

#include "common/server/stat_writer.h"
#include "stats/access_merge.h"

struct sizing;

// NULL if memory is short.
struct sizing *sizing_create(void);
void sizing_start(struct sizing *sizing, struct cache *cache);
// `sizing` may be NULL.
void sizing_destroy(struct sizing *sizing);

// Call it every CACHE_TICK_MS.
void sizing_tick(struct sizing *sizing);
// Empties all lanes' logs, unless another thread is doing that. A worker whose log is filling calls
// it between requests, since a burst can fill a log well within a tick.
void sizing_try_collect(struct sizing *sizing);

// `stats reset`. What is known of the sampled keys stays.
void sizing_reset(struct sizing *sizing);

// The miss_* lines of `stats`.
void sizing_print_misses(struct sizing *sizing, const struct stat_writer *writer);
// `stats sizing`.
void sizing_print(struct sizing *sizing, const struct stat_writer *writer);
void sizing_print_metrics(struct sizing *sizing, struct buffer *page);
