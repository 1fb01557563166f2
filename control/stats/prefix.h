// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reading a key's prefixes from its spelling. "shop:cart:8812" has two, "shop:" and "shop:cart:".

#pragma once

#include "common/base/span.h"

#define PREFIX_DEPTH 4
#define PREFIX_TEXT_BYTES 62

// The length of the key's next prefix after the one of `length` bytes, or 0 if there is none.
// Pass 0 for the first.
size_t prefix_extend(struct span key, size_t length);

// Whether `inner` is one of the prefixes that prefix_extend() can lead to from `outer`.
bool prefix_contains(struct span outer, struct span inner);

// What the prefix's words suggest that its keys are, when that is something an application cannot
// simply compute again: "sessions", "tokens", "locks", "counters" or "jobs". Otherwise NULL.
const char *prefix_role(struct span prefix);
