// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Work that no request asks for: growing the index, and the tick.

#pragma once

#include "cache/state.h"

#include <stdlib.h>

// Entries that a worker may add or remove before it tells the others.
#define ENTRY_CHANGE_LIMIT 32

// Frees the chunks that adoption retired. There may be many millions, and after the start a write
// would have to wait for them all.
void upkeep_start(struct cache *cache);

// Writers pay for the index's growth and for early promotion, so both keep pace with any rate of
// writes. The worker is
// online and holds no lock, and may go offline meanwhile.
void upkeep_after_changes(struct cache_worker *worker);

static inline void upkeep_before_write(struct cache_worker *worker) {
	if (UNLIKELY(abs(worker->entry_change) >= ENTRY_CHANGE_LIMIT))
		upkeep_after_changes(worker);
}

// Adds the worker's entries to the cache's count, and returns that.
int64_t upkeep_settle_entries(struct cache_worker *worker);
