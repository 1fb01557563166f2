// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Freeing retired chunks. A chunk is reused only when no reader of either process can still hold it
// (invariant 1). tests/model checks this protocol.

#pragma once

#include "store/heap.h"

// Waits for a grace period in both processes, and frees every chunk and page that was retired
// before it. The caller is offline. False if the data plane is stalled: the first such call takes a
// second, and later ones fail at once until the data plane answers.
bool heap_reclaim(struct heap *heap, struct counters *counters);
// The same, with a grace period even if nothing is retired.
bool heap_synchronize(struct heap *heap, struct counters *counters);
