// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Whether the cache can take another size, or other pools, without losing what it must keep.

#pragma once

#include "cache/state.h"

// `wanted` has a sorted plan. The error has the figures. If keys would change pools, this reads a
// sample of the index, which takes some tens of milliseconds, and the worker must be offline.
int change_check(struct cache_worker *worker, const struct cache_settings *wanted,
		 struct error *error);

// Whether every key would stay with its pool's heir.
bool change_keeps_keys_in_place(const struct store *store, const struct pool_plan *plan,
				const uint8_t heirs[POOL_LIMIT]);
