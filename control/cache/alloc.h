// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Finding memory for a write. The write names the chunks that it needs in its worker's reservation.

#pragma once

#include "cache/state.h"

// Takes the chunks that the reservation still wants, if they are free now. It never waits for
// readers, so the caller may hold a stripe.
bool reservation_fill(struct cache_worker *worker, enum alloc_source source);
// Gives back the chunks that were not used.
void reservation_release(struct cache_worker *worker);

// Whether a delete in this pool may take a reserve page.
bool reserve_is_open_to(const struct cache *cache, unsigned pool);

// The three below free memory. Their caller is offline, and holds no lock and no chunk. They fail
// if the data plane is stalled, and evict nothing then: that would empty the cache and free no
// memory.

// Frees memory until the reservation is filled.
bool alloc_for_reservation(struct cache_worker *worker);
// Frees about one page, if the reserve is short. False if it did nothing.
bool alloc_for_reserve(struct cache_worker *worker);
// Works towards a page beyond the reserve, for a resize. False if nothing could be removed.
bool alloc_for_resize(struct cache_worker *worker);
