// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The part of a lane through which its thread tells the control plane what happens to sampled keys,
// and why its reads miss. A key is sampled or not by its hash, so all threads choose the same keys.
// access.h fills the log, and control/stats/sizing.c empties it.

#pragma once

#include "common/base/macros.h"
#include "common/store/miss_reason.h"

#include <stdalign.h>
#include <stdbool.h>

#define ACCESS_LOG_SLOTS 256
#define ACCESS_REPEAT_SLOTS 64

enum access_kind {
	ACCESS_KIND_HIT,
	ACCESS_KIND_MISS, // for a reason that the reader could not tell
	ACCESS_KIND_EXPLAINED_MISS,
	ACCESS_KIND_STORE,
	ACCESS_KIND_TOUCH,
	ACCESS_KIND_DELETE,
};

struct key_access {
	uint64_t hash;
	uint32_t time_us; // the low bits of the steady clock, which order the accesses of all lanes
	uint32_t item_bytes; // this, the deadline and the pool are 0 for a miss or a delete
	uint32_t deadline_s;
	uint16_t flush_mark; // changes with each flush
	uint8_t pool;
	uint8_t kind : 7;
	bool has_ghost : 1; // for ACCESS_KIND_MISS
};

// Both positions only rise, and wrap at 32 bits. Each is stored with release once the slots that it
// covers have been written or read, and the other side loads it with acquire.
struct access_log {
	// Writer: the lane's thread.
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t produced;
	_Atomic uint64_t misses[MISS_REASON_COUNT]; // of all keys, by what the reader could tell
	uint32_t repeats[ACCESS_REPEAT_SLOTS]; // see is_repeat() in access.c
	struct key_access slots[ACCESS_LOG_SLOTS];

	// Writer: the control plane. Every get reads the mask, so it has a cache line to itself.
	alignas(CACHE_LINE_BYTES) _Atomic uint64_t
		sample_mask; // a sampled hash has none of its bits
	alignas(CACHE_LINE_BYTES) _Atomic uint32_t consumed;
	uint64_t collected_hits;
	uint64_t collected_misses[MISS_REASON_COUNT];
};
