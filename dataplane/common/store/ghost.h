// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The table of ghosts: fingerprints of evicted keys, in sets of four. The control plane adds them,
// and a reader that misses a key flags its ghost, which tells eviction that more memory would have
// made a hit. No lock guards the table, and any content is valid: a lost or mistaken entry costs
// eviction a little accuracy and nothing more.

#pragma once

#include "common/store/store.h"

// From its lowest bit, an entry has a stamp that dates the eviction, three flags, the pool's number
// plus one, and a fingerprint of the key. The last two, which identify it, are its "name".
#define GHOST_WAYS 4
#define GHOST_STAMP_BITS 11
#define GHOST_FROM_MAIN (1U << GHOST_STAMP_BITS)
#define GHOST_MISSED (2U << GHOST_STAMP_BITS) // writer: any reader
#define GHOST_COUNTED (4U << GHOST_STAMP_BITS) // the control plane has acted on the miss
#define GHOST_NAME_SHIFT (GHOST_STAMP_BITS + 3)
#define GHOST_POOL_BITS 5
// Readers flag only this many sets, at the table's start. They are a fair sample of all keys, and
// small enough to stay in a CPU's cache and for the control plane to read often.
#define GHOST_SAMPLED_SETS 32768

static inline uint32_t ghost_set_count(const struct store *store) {
	return store->geometry.ghost_count / GHOST_WAYS;
}

static inline uint32_t ghost_set_number(const struct store *store, uint64_t hash) {
	return (uint32_t)((hash & UINT32_MAX) * ghost_set_count(store) >> 32);
}

static inline _Atomic uint32_t *ghost_set(const struct store *store, uint64_t hash) {
	return &store->ghosts[(size_t)ghost_set_number(store, hash) * GHOST_WAYS];
}

static inline uint32_t ghost_load(const _Atomic uint32_t *ghost) {
	return atomic_load_explicit(ghost, memory_order_relaxed);
}

static inline void ghost_store(_Atomic uint32_t *ghost, uint32_t entry) {
	atomic_store_explicit(ghost, entry, memory_order_relaxed);
}

// Never 0, which is an empty entry.
static inline uint32_t ghost_name(unsigned pool, uint64_t hash) {
	return (uint32_t)(hash >> (32 + GHOST_NAME_SHIFT + GHOST_POOL_BITS)) << GHOST_POOL_BITS |
	       (pool + 1);
}

// NULL if the key has no ghost.
static inline _Atomic uint32_t *ghost_find(const struct store *store, unsigned pool,
					   uint64_t hash) {
	_Atomic uint32_t *set = ghost_set(store, hash);
	for (unsigned way = 0; way < GHOST_WAYS; way++)
		if (ghost_load(&set[way]) >> GHOST_NAME_SHIFT == ghost_name(pool, hash))
			return &set[way];
	return NULL;
}

// A ghost is flagged once, so a key that is missed again and again causes no more writes.
static inline void ghost_note_miss(const struct store *store, unsigned pool, uint64_t hash) {
	if (ghost_set_number(store, hash) >= GHOST_SAMPLED_SETS)
		return;
	_Atomic uint32_t *ghost = ghost_find(store, pool, hash);
	if (ghost != NULL && !(ghost_load(ghost) & GHOST_MISSED))
		ghost_store(ghost, ghost_load(ghost) | GHOST_MISSED);
}
