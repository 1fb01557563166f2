// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What an item costs, and how much room a store of another size would have for items. Both follow
// from the store as it is now.

#pragma once

#include "cache/worker.h"
#include "stats/sampled_keys.h"

uint64_t store_model_size_bytes(const struct cache *cache, enum store_scale scale);
// Leaves out the pools that evict nothing, which are taken to stay as they are.
void store_model_set_capacities(struct cache *cache, struct sampled_keys *keys);
struct sampled_value store_model_value(const struct cache *cache, const struct key_access *access);
