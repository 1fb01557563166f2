// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// `stats detail`: memcached's counts by prefix, where a prefix ends at a key's first delimiter.
// While it is on, the control plane counts every request under one lock, as memcached does, and
// adds the lcores' samples by their weights.

#pragma once

#include "common/base/buffer.h"
#include "common/store/lane.h"

#include <pthread.h>

// Any further prefixes share one row.
#define DETAIL_PREFIX_LIMIT 4096
#define DETAIL_SLOTS (2 * DETAIL_PREFIX_LIMIT)

struct detail_row {
	uint64_t gets, hits, sets, deletes;
	uint8_t prefix_bytes;
	char prefix[KEY_LIMIT_BYTES];
};

struct detail {
	_Atomic bool is_on; // writer: any worker
	char delimiter; // it does not change once a session runs
	pthread_mutex_t lock; // no other is taken under it

	// Writer: the holder of `lock`.
	size_t row_count;
	struct detail_row other;
	uint16_t slots[DETAIL_SLOTS]; // a hash table of row numbers, from 1
	struct detail_row rows[DETAIL_PREFIX_LIMIT];
};

// The memory must be zero.
void detail_init(struct detail *detail);

static inline bool detail_is_on(const struct detail *detail) {
	return atomic_load_explicit(&detail->is_on, memory_order_relaxed);
}

// Does nothing while it is off, or for a key without the delimiter.
void detail_add(struct detail *detail, const struct key_sample *request);
void detail_reset(struct detail *detail);
// Appends a line for each prefix, and END.
void detail_dump(struct detail *detail, struct buffer *lines);
