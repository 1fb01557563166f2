// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// flush_all moves one number, below which every serial is dead. The sweep frees the memory later.

#pragma once

#include "cache/state.h"

// Carries out a delayed flush whose time has come. Readers see everything as dead from then until
// this is done, so it must precede any write. The caller holds no stripe.
void flush_if_due(struct cache_worker *worker);
