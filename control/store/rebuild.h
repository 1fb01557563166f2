// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Rebuilding the heap from the chunks that verify_run() reached through the index. Every start, of
// a new store or an old one, learns what is in use by this one path (invariant 4).

#pragma once

#include "common/store/verify.h"
#include "store/heap.h"

struct rebuild {
	const struct verification *verification; // it found no damage
	unsigned thread_count;
	uint8_t pool_now[POOL_LIMIT]; // the present number of each pool that the page table names
	// Called once for each item, from several threads, with its slab's lock held.
	void (*add_item)(void *context, struct item *item);
	void *context;
};

// Chunks that the index does not reach are retired rather than freed, because an lcore may still be
// reading one that the last control plane unlinked.
void heap_rebuild(struct heap *heap, const struct rebuild *rebuild);
