// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Which NUMA nodes the store's memory is on.

#pragma once

#include "common/config/cache_settings.h"
#include "common/store/store.h"

// Fails unless this process may place memory so.
int placement_check(const struct store_placement *placement, struct error *error);

// fallocate() for a whole new file, whose pages are `block_bytes` long. Sets errno.
int placement_allocate(const struct store_placement *placement, int descriptor, uint64_t size_bytes,
		       uint64_t block_bytes);

// Keeps the kernel from moving pages elsewhere, and with `move` fetches those that are.
int placement_bind(const struct store_placement *placement, const struct store *store, bool move,
		   struct error *error);
