// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Rebuilding the heap from what a verification reached: the one path by which every start, of a new
// store or an old one, learns what is in use (invariant 4).

#pragma once

#include "common/store/verify.h"
#include "store/heap.h"

struct rebuild {
	const struct verification *verification; // it found no damage
	unsigned thread_count;
	uint8_t pool_now[POOL_LIMIT]; // the present number of each pool that the page table names
	// Called once for each item, from several threads, with its slab's lock held.
	void (*shelve)(void *context, struct item *item);
	void *context;
};

// Chunks that the verification did not reach are retired rather than freed. An lcore may still be
// reading one that the last control plane unlinked.
void heap_rebuild(struct heap *heap, const struct rebuild *rebuild);
