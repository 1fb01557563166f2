// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Taking the pages that a new layout has no room for out of use. They are the leaving pages. The
// thread that ticks takes these steps:
//
// 1. heap_set_target() counts them.
// 2. heap_withhold_pages() sets as many free pages aside, wherever those lie. The caller frees
//    pages by ordinary eviction until there are enough. So what is lost is what the policy chooses,
//    and no write has to wait for more memory than it needs itself.
// 3. heap_close_leaving_pages() takes the free ones out of use, and from then on each of the others
//    as it is freed.
// 4. heap_begin_evacuating() releases one withheld page, for the contents of one leaving page.

#pragma once

#include "store/heap.h"

// Undoes all the steps for any earlier target. Other threads are paused.
void heap_set_target(struct heap *heap, const struct store_geometry *target);

// True once every leaving page has a free one set aside.
bool heap_withhold_pages(struct heap *heap);
void heap_close_leaving_pages(struct heap *heap);

// For a leaving page that is in use. If it is a slab's, the caller holds that slab's lock, and the
// page hands out no more chunks. A second call does nothing.
void heap_begin_evacuating(struct heap *heap, uint32_t page);
