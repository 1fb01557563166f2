// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The store file as its one writer uses it: opening it, the heartbeat, and the record of a run.

#pragma once

#include "common/config/cache_settings.h"
#include "common/store/verify.h"

// What store_open_for_writing() found.
struct startup {
	struct verification verification; // it has found no damage so far; the caller frees it
	bool adopted;
	bool may_rebuild_later; // the store is too large to be rebuilt before it is served
	uint64_t began_ms; // on the steady clock
	uint64_t outage_began_ms; // on the steady clock; it wraps if that was before the boot
};

// Adopts the store that an earlier control plane left, or makes a new one. A file that is refused
// is left as it was. An adopted store keeps its size. If a new one cannot have that of -m,
// `settings` are changed to match. The caller closes the store even after a failure.
int store_open_for_writing(struct store *store, struct cache_settings *settings,
			   struct startup *startup, struct error *error);

// Writes the store to its disk, if it has one, and records that the run ended cleanly.
int store_end_run(const struct store *store, struct error *error);

// Tells lcores that the control plane is alive, and the next one when this one was last alive.
void store_heartbeat(const struct store *store);

static inline bool outage_is_too_long(const struct cache_settings *settings, uint64_t outage_ms) {
	return settings->cold_after_s != 0 && outage_ms > settings->cold_after_s * 1000;
}

// Records a write from a stock client, which is one that does not replay its deletes after an
// outage. Call it before the write itself, so that a kill cannot leave the write unrecorded.
static inline void store_note_stock_write(const struct store *store) {
	_Atomic uint32_t *stock_writes = &store->header->run.stock_writes;
	if (UNLIKELY(atomic_load_explicit(stock_writes, memory_order_relaxed) != STOCK_WRITES_SEEN))
		*stock_writes = STOCK_WRITES_SEEN;
}
