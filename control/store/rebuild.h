// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Giving the heap the pages that the page table names, at a start and after a change of pools. No
// other thread uses the heap meanwhile. `heirs` has the present number of each pool in that table.

#pragma once

#include "store/heap.h"

// It reads no page of items. cache/recovery.h finds out what is on them.
void heap_adopt_pages(struct heap *heap, const uint8_t heirs[POOL_LIMIT]);

// Hands the pages to new slabs, from heap_make_slabs(). The caller frees the old ones.
void heap_replace_slabs(struct heap *heap, struct slab *slabs, unsigned pool_count,
			const uint8_t heirs[POOL_LIMIT]);
