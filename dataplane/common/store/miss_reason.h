// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Why a read missed, and the table of recent removals from which a reader can often tell.
//
// The control plane judges misses by a sample of the keys. That suits evictions, which befall many
// cold keys. But a few hot keys that are deleted or expire can cause most of the misses, and a
// sample would seldom include them. So the latest such removals are recorded for all keys.
//
// No lock guards the table, and any content is valid: only a statistic depends on it.

#pragma once

#include <stdatomic.h>
#include <stdint.h>

enum miss_reason {
	MISS_UNKNOWN,
	MISS_EXPIRED,
	MISS_DELETED,
	MISS_FLUSHED,
	MISS_EVICTED, // the table does not hold these two
	MISS_NEVER_SET,
	MISS_REASON_COUNT,
};

// Few enough to stay in a CPU's cache.
#define REMOVAL_SLOTS 8192
#define REMOVAL_REASON_MASK 3U

// A slot has a fingerprint of a key, and a reason in its lowest bits. A later removal overwrites
// it.
struct removals {
	_Atomic uint32_t slots[REMOVAL_SLOTS]; // writer: the holder of the key's stripe
};

static inline uint32_t removal_fingerprint(uint64_t hash) {
	return (uint32_t)(hash >> 16) & ~REMOVAL_REASON_MASK;
}

static inline enum miss_reason removals_find(const struct removals *removals, uint64_t hash) {
	uint32_t difference =
		atomic_load_explicit(&removals->slots[hash % REMOVAL_SLOTS], memory_order_relaxed) ^
		removal_fingerprint(hash);
	return difference <= REMOVAL_REASON_MASK ? (enum miss_reason)difference : MISS_UNKNOWN;
}

static inline void removals_add(struct removals *removals, uint64_t hash, enum miss_reason reason) {
	atomic_store_explicit(&removals->slots[hash % REMOVAL_SLOTS],
			      removal_fingerprint(hash) | reason, memory_order_relaxed);
}

static inline void removals_forget(struct removals *removals, uint64_t hash) {
	if (removals_find(removals, hash) != MISS_UNKNOWN)
		removals_add(removals, hash, MISS_UNKNOWN);
}
