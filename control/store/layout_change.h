// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Giving the store another layout while lcores read it. A resize is a series of layouts, in each of
// which a part that moves goes to pages that the one before does not use for it.

#pragma once

#include "store/heap.h"

// The layout that a resize ends with, but for the place of the tables.
struct store_layout layout_for_resize(const struct store *store, uint64_t size_bytes);

// Gives the next layout on the way to that size, and keeps the data plane from claiming lanes that
// it lacks. False if the store has arrived.
bool layout_plan(const struct store *store, uint64_t size_bytes, struct store_layout *next);

// Puts the heap's target in force, with one store to the header. No page is still leaving, readers
// have the whole of it mapped, and other threads are paused. The pages that it adds are retired, as
// lcores may use the old layout until a grace period has passed. False if memory is short.
bool layout_publish(struct heap *heap, struct store *store, const struct store_layout *layout);
