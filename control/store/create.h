// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Making a new, empty store.

#pragma once

#include "common/config/cache_settings.h"
#include "common/store/store.h"

// A serial is also a lease's token, where 0 and 1 have meanings of their own.
#define FIRST_SERIAL 2

// Makes and maps a store that has no name yet, so that a kill leaves no half-made file behind.
int store_create(struct store *store, const struct cache_settings *settings, struct error *error);
// An `owner_id` of 0 leaves the file to this process's user.
int store_give_name(const struct store *store, const char *path, uid_t owner_id,
		    struct error *error);

// Fails unless a new store would fit in place of the file that `old` has open.
int store_check_space(const struct store *old, const struct cache_settings *settings,
		      struct error *error);

// Fills `chunk_bytes`, from position 1, with the size classes that -n and -f give in this store.
void store_plan_classes(const struct store *store, const struct cache_settings *settings,
			uint32_t chunk_bytes[CLASS_LIMIT]);
