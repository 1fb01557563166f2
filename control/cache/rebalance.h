// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Moving pages between size classes and pools, while lcores read them.

#pragma once

#include "cache/state.h"

// A shelf of the pool, other than `needy`, with a page's worth of spare chunks. NULL if none has.
struct shelf *rebalance_find_donor(struct cache *cache, unsigned pool, const struct shelf *needy);

// Empties one of the donor's pages by copying its items to the donor's other pages, so that a move
// loses only what eviction had already chosen. The caller is offline.
void rebalance_free_page(struct cache_worker *worker, struct shelf *donor);
