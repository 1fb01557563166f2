// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The memory behind the store's file: claiming it, placing it on NUMA nodes, and giving it back.

#pragma once

#include "common/config/cache_settings.h"
#include "common/store/store.h"

// Fails unless this process may place memory as --store-node asks.
int store_check_placement(const struct store_placement *placement, struct error *error);

// Claims the memory of a new file in `place`, so that a shortage is an error here and not a SIGBUS
// later. `freed_bytes` are left out, because an old store will give them back.
int store_allocate(int descriptor, const struct cache_settings *settings, uint64_t freed_bytes,
		   const char *place, struct error *error);

// Maps new memory between two offsets, in huge pages if it can. True if it could.
bool store_populate(const struct store *store, uint64_t start, uint64_t end);

// Keeps the kernel from moving the store's pages to other nodes. With `move`, it also fetches those
// that are on other nodes now.
int store_bind_memory(const struct store_placement *placement, const struct store *store, bool move,
		      struct error *error);

// Fails if the file could not have this size now.
int store_check_size(const struct store *store, uint64_t size_bytes, struct error *error);

// These two take a few milliseconds' step. The header must say that the store is resizing.

// Adds memory to what readers map, up to `size_bytes`. Returns 1 if that is in huge pages.
int store_extend(const struct store *store, const struct cache_settings *settings,
		 uint64_t size_bytes, struct error *error);
// Gives back memory that readers no longer map. Returns 1 if more is left, or a negative errno.
int store_truncate(const struct store *store);

// Tells readers to map no more than the layout uses. A grace period must pass before the rest is
// truncated.
void store_unmap_unused(const struct store *store);
