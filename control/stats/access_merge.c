// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/access_merge.h"

// An access that seems to be further in the future than this is so old that its time has wrapped.
#define FUTURE_LIMIT_US 1000000

static void consume(struct access_log *log, uint32_t count) {
	uint32_t consumed = atomic_load_explicit(&log->consumed, memory_order_relaxed);
	atomic_store_explicit(&log->consumed, consumed + count, memory_order_release);
}

void access_log_discard(struct access_log *log) {
	consume(log, access_log_length(log));
}

void access_merge_start(struct access_merge *merge) {
	merge->until_us = (uint32_t)(clock_steady_ns() / 1000);
	merge->log_count = merge->accesses_left = 0;
}

uint32_t access_merge_add(struct access_merge *merge, struct access_log *log) {
	// Only damage makes a log longer than it can be.
	if (access_log_length(log) > ACCESS_LOG_SLOTS)
		access_log_discard(log);
	uint32_t length = access_log_length(log);
	if (length > 0 && merge->log_count < MERGE_LANE_LIMIT)
		merge->logs[merge->log_count++] = log;
	merge->accesses_left += length;
	return length;
}

// The log's oldest access, or NULL if it has none for this merge.
static const struct key_access *peek(const struct access_merge *merge,
				     const struct access_log *log) {
	if (access_log_length(log) == 0)
		return NULL;
	uint32_t consumed = atomic_load_explicit(&log->consumed, memory_order_relaxed);
	const struct key_access *access = &log->slots[consumed % ACCESS_LOG_SLOTS];
	return access->time_us - merge->until_us - 1 < FUTURE_LIMIT_US ? NULL : access;
}

bool access_merge_next(struct access_merge *merge, struct key_access *access) {
	if (merge->accesses_left == 0)
		return false;
	merge->accesses_left--;
	struct access_log *oldest = NULL;
	for (size_t i = 0; i < merge->log_count;) {
		const struct key_access *first = peek(merge, merge->logs[i]);
		if (first == NULL) {
			merge->logs[i] = merge->logs[--merge->log_count];
			continue;
		}
		if (oldest == NULL || (int32_t)(first->time_us - access->time_us) < 0) {
			oldest = merge->logs[i];
			*access = *first;
		}
		i++;
	}
	if (oldest != NULL)
		consume(oldest, 1);
	return oldest != NULL;
}
