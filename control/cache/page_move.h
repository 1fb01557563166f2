// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Taking a page from one size class so that another can have it, while lcores read its items.

#pragma once

#include "cache/state.h"

// A class of the pool, other than `requester`, with a page's worth of spare chunks, or NULL.
struct size_class *page_move_find_source(struct cache *cache, unsigned pool,
					 const struct size_class *requester);

// Empties one page of such a class and gives it back to the heap. It does nothing if other writes
// have used up the spare chunks. The caller is offline.
void page_move_free_page(struct cache_worker *worker, struct size_class *source);

// Moves the items of a leaving page to other pages, as far as memory allows. The page goes after
// the next grace period. The caller is offline.
void page_move_evacuate(struct cache_worker *worker, uint32_t page);
