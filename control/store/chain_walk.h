// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Prefetching for a walk over the chunks of large values. Each chunk names the next, so the walk
// would wait for one cache miss after another. But they mostly lie side by side, so we guess.

#pragma once

#include "common/store/store.h"

#define CHAIN_PREFETCH_CHUNKS 8

struct chain_walk {
	uintptr_t stride_bytes; // wraps around for a walk that runs down
	uintptr_t expected; // the next chunk, if the guess holds
};

// For a chain, or for chunks as a slab hands them out.
static inline struct chain_walk chain_walk_up(const struct store *store) {
	return (struct chain_walk){store->geometry.link_bytes, 0};
}

// For a stack of such chunks.
static inline struct chain_walk chain_walk_down(const struct store *store) {
	return (struct chain_walk){-(uintptr_t)store->geometry.link_bytes, 0};
}

// Call it at each chunk, with an address in the cache line that the walk uses.
static inline void chain_walk_prefetch(struct chain_walk *walk, const void *chunk) {
	uintptr_t address = (uintptr_t)chunk;
	for (uintptr_t ahead = address == walk->expected ? CHAIN_PREFETCH_CHUNKS : 1;
	     ahead <= CHAIN_PREFETCH_CHUNKS; ahead++)
		// NOLINTNEXTLINE(performance-no-int-to-ptr): a guess may lie outside the store
		prefetch((const void *)(address + ahead * walk->stride_bytes));
	walk->expected = address + walk->stride_bytes;
}
