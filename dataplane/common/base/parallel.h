// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Sharing a range of work among threads.

#pragma once

#include <stdint.h>

// Calls `work` on pieces of [0, count), each at most `piece` long, from the calling thread and up
// to `thread_count` - 1 others. Returns when all are done.
void parallel_for(unsigned thread_count, uint64_t count, uint64_t piece,
		  void (*work)(void *context, uint64_t first, uint64_t end), void *context);
