// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Dead items are those that have expired or been flushed. Readers see at once that an item is dead.
// This module carries out flushes, and frees the dead items that no write comes across.

#pragma once

#include "cache/state.h"

// Work is measured in effort. Looking at a chunk or a page is 1, and removing an item about this.
#define REMOVAL_EFFORT 8

struct expiry_step {
	uint64_t removed; // items
	int64_t effort; // that it spent
	bool unfinished;
};

// Removes dead items until it has spent about `effort`.
struct expiry_step expiry_run(struct cache_worker *worker, int64_t effort);

// For a store that is to have `count` pages. Other threads are paused. False if memory is short.
bool expiry_fit_pages(struct expiry *expiry, uint32_t old_count, uint32_t count);

// Ends everything stored before the deadline, once it comes. Replaces any flush still to come.
void flush_at(struct cache_worker *worker, uint32_t deadline_s);

// Carries out a delayed flush whose time has come. From that time until this call, readers take
// every item for dead, even a new one, so the call must precede any write.
void flush_if_due(struct cache_worker *worker);

// Takes a stripe in order to write one of its keys. No flush takes effect until it is released.
void stripe_lock_for_write(struct cache_worker *worker, struct lock *stripe);
