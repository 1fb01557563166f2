// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Giving a running cache other pools, and moving values to the pools that their keys now belong to.

#pragma once

#include "cache/state.h"

// Takes over settings with a sorted plan. Other threads are paused. Returns 1 if pools have been
// added, removed or renumbered, and -ENOMEM with nothing changed.
int pool_change_apply(struct cache *cache, const struct cache_settings *settings);

// A bounded step of an open move, for the thread that ticks. Recovery is over.
void pool_move_step(struct cache_worker *worker);
