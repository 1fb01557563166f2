// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads the logs of all lanes as one, in the order of time. A miss on an lcore must come before the
// write that it causes on a worker. One thread at a time may use it.

#pragma once

#include "cache/worker.h"

// More busy lanes than this are read at a later merge.
#define MERGE_LANE_LIMIT 1024

struct access_merge {
	uint32_t until_us; // later accesses stay in their logs, since another lane's may precede
			   // them
	size_t accesses_left; // so that busy lanes cannot keep a merge going
	size_t log_count;
	struct access_log *logs[MERGE_LANE_LIMIT]; // those that may have more
};

void access_merge_start(struct access_merge *merge);
// Returns how many accesses wait in the log.
uint32_t access_merge_add(struct access_merge *merge, struct access_log *log);
// False at the end.
bool access_merge_next(struct access_merge *merge, struct key_access *access);

// Only the lane's own thread, or the one that merges, gets an exact answer.
static inline uint32_t access_log_length(const struct access_log *log) {
	return atomic_load_explicit(&log->produced, memory_order_acquire) -
	       atomic_load_explicit(&log->consumed, memory_order_relaxed);
}

static inline bool access_log_is_filling(const struct access_log *log) {
	return access_log_length(log) >= ACCESS_LOG_SLOTS / 4;
}

void access_log_discard(struct access_log *log);
