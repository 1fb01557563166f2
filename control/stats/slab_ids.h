// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The numbers under which clients see the size classes. Tools that list keys ask for memcached's
// slab ids, 1 to 63, and a store may have three times as many classes. So the smallest classes keep
// their numbers, and neighbours among the others share an id.

#pragma once

#include "cache/inspect.h"

#define LAST_SLAB_ID 63
#define UNSHARED_SLAB_IDS 32

// Ids rise with class numbers, and leave no gaps.
static inline unsigned slab_id_of(const struct cache *cache, unsigned class_number) {
	unsigned class_count = cache_class_count(cache);
	if (class_count <= LAST_SLAB_ID || class_number <= UNSHARED_SLAB_IDS)
		return class_number;
	return UNSHARED_SLAB_IDS +
	       howmany((class_number - UNSHARED_SLAB_IDS) * (LAST_SLAB_ID - UNSHARED_SLAB_IDS),
		       class_count - UNSHARED_SLAB_IDS);
}
