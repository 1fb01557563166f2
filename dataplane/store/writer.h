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

// Opens the store at the plan's path and changes nothing. -ENODATA if the file is empty or was
// being discarded, -EUCLEAN if it cannot be used. After those two the file is still held, for
// store_discard(). Call store_close() after any failure.
int store_adopt(struct store *store, const struct store_plan *plan, struct error *error);

// Tells readers to let go of the file, and removes it.
int store_discard(struct store *store, const char *path, struct error *error);

// Fills `chunk_bytes` with the size classes of a plan, from position 1.
void store_plan_classes(const struct store_plan *plan, uint32_t chunk_bytes[CLASS_LIMIT]);

// How long an adopted store has had no control plane, even across a reboot.
uint64_t store_outage_ms(const struct store *store);
// Makes an adopted store's clock carry on after a reboot, keeps other users out of the file, and
// drops the requests that were handed off during the outage.
int store_resume(struct store *store, struct error *error);

void store_beat(const struct store *store);
