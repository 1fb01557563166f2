// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Growing and shrinking the store while it is served, to `cache->resize.wanted_bytes`. Only the
// thread that ticks calls these, and only once recovery is over.

#pragma once

#include "cache/state.h"

// Whether the next step must be taken while all other threads are paused.
bool resize_needs_pause(const struct cache *cache);

// Takes one bounded step, unless that needs a pause and there is none. False if there is nothing to
// do before the next tick.
bool resize_step(struct cache_worker *worker, bool others_are_paused);
