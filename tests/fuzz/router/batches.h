// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Takes the place of libmemlane's batches, so that a router's session runs with no socket. A result
// depends only on its request, and so is the same however the requests are divided into batches.

#pragma once

#include <memlane.h>

struct memlane_client {
	// Not 0: a batch has no space for the value of each read whose index is a multiple of it.
	size_t left_over_interval;
	uint64_t writes_hash; // of every write that was started, in order
	size_t batch_count; // that have not been freed
};
