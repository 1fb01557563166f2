// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Bounds the memory of late writes: those that carry on after their batch has stopped waiting.
//
// A write that has begun is never dropped or diverted for this, which could lose or reorder it.
// New ones are refused instead.

#pragma once

#include "libmemlane/policy/operation.h"

// Does nothing to a write that has ended, or is late already.
void late_add(struct operation *write);
// Does nothing to an operation that is not late.
void late_remove(struct operation *operation);

bool late_admits(struct operation *write);
// The only step of a write that was not admitted.
void late_refuse(struct operation *write);
