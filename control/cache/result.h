// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What an operation on a key returns.

#pragma once

#include "common/store/item.h"

enum cache_status {
	CACHE_OK,
	CACHE_NOT_FOUND,
	CACHE_NOT_STORED,
	CACHE_EXISTS, // the CAS did not match
	CACHE_NOT_NUMERIC,
	CACHE_TOO_LARGE,
	CACHE_NO_MEMORY,
	CACHE_REJECTED, // by a pool's rule
};

// An argument that a request may leave out.
struct optional {
	bool given;
	uint64_t value;
};

struct cache_result {
	enum cache_status status;
	const struct item *item; // the value found or written, until the next operation
	uint64_t cas; // of what was written
	uint64_t number; // cache_incr_decr()'s result
	const char *rule; // with CACHE_REJECTED: a line that names the pool and the rule
	// The rest are from cache_fetch(), and the first two also from cache_incr_decr().
	uint32_t previous_deadline_s; // before any change that it made
	bool created;
	bool fetched_before;
	bool stale; // meta X
	bool won; // meta W
	bool already_won; // meta Z
};

static inline struct cache_result result_of(enum cache_status status) {
	return (struct cache_result){.status = status};
}
