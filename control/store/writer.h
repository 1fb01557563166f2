// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The store's life in the hands of its one writer: made, adopted, kept alive, discarded.

#pragma once

#include "store/placement.h"

struct store_plan {
	const char *path; // NULL for a store that ends with the process
	uint64_t size_bytes;
	uint64_t smallest_chunk_bytes;
	double growth_factor;
	struct store_placement placement;
	uid_t owner_id; // for store_check_owner()
};

// Makes an empty store. Its name appears only once it is whole, so a kill leaves nothing.
int store_create(struct store *store, const struct store_plan *plan, struct error *error);

// Whether the plan's store would fit in place of the file that `old` holds.
int store_check_room(const struct store *old, const struct store_plan *plan, struct error *error);

// Opens the store at the plan's path, whatever its size, and changes nothing. -ENODATA if the file
// is empty or was being discarded, -EUCLEAN if it cannot be used. After those two the file is still
// held, for store_discard(). Call store_close() after any failure.
int store_adopt(struct store *store, const struct store_plan *plan, struct error *error);

// Tells readers to let go of the file, and removes it.
int store_discard(struct store *store, const char *path, struct error *error);

// Fills `chunk_bytes` with the size classes of a plan, from position 1.
void store_plan_classes(const struct store_plan *plan, uint32_t chunk_bytes[CLASS_LIMIT]);

// How long an adopted store has had no control plane, even across a reboot.
uint64_t store_outage_ms(const struct store *store);
// Whether the machine has restarted with a run unfinished, so that only some pages reached the
// disk.
bool store_may_be_torn(const struct store *store);

// These bracket a run's writes. store_create() and store_resume() call the first.
int store_begin_run(const struct store *store, struct error *error);
int store_end_run(const struct store *store, struct error *error);

// Call it before the write itself.
static inline void store_note_stock_write(const struct store *store) {
	_Atomic uint32_t *stock_writes = &store->header->run.stock_writes;
	if (UNLIKELY(atomic_load_explicit(stock_writes, memory_order_relaxed) != STOCK_WRITES_SEEN))
		*stock_writes = STOCK_WRITES_SEEN;
}

// Makes an adopted store's clock carry on after a reboot, keeps other users out of the file, and
// drops the requests that were handed off during the outage.
int store_resume(struct store *store, struct error *error);

void store_beat(const struct store *store);
