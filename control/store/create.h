// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Making a new, empty store, and placing its memory on NUMA nodes.

#pragma once

#include "common/config/cache_settings.h"
#include "common/store/store.h"

// Fails unless this process may place memory as --store-node asks.
int store_check_placement(const struct store_placement *placement, struct error *error);

// Makes and maps a store that has no name yet, so that a kill leaves no half-made file behind.
int store_create(struct store *store, const struct cache_settings *settings, struct error *error);
// An `owner_id` of 0 leaves the file to this process's user.
int store_give_name(const struct store *store, const char *path, uid_t owner_id,
		    struct error *error);

// Fails unless a new store would fit in place of the file that `old` has open.
int store_check_space(const struct store *old, const struct cache_settings *settings,
		      struct error *error);

// Keeps the kernel from moving the store's pages to other nodes. With `move`, it also fetches those
// that are on other nodes now.
int store_bind_memory(const struct store_placement *placement, const struct store *store, bool move,
		      struct error *error);

// Fills `chunk_bytes`, from position 1, with the size classes that -m, -n and -f give.
void store_plan_classes(const struct cache_settings *settings, uint32_t chunk_bytes[CLASS_LIMIT]);
