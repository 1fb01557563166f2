// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Every counter, from four tables of X(name, help) rows. Each thread has a set of its own, and the
// control plane adds the sets up when asked.

#pragma once

#include "common/store/bounds.h"
#include "common/store/counters/cache.h"
#include "common/store/counters/commands.h"
#include "common/store/counters/connections.h"
#include "common/store/counters/udp.h"

#include <stdatomic.h>
#include <stdint.h>

#define ALL_COUNTERS(X) CACHE_COUNTERS(X) UDP_COUNTERS(X) COMMAND_COUNTERS(X) CONNECTION_COUNTERS(X)

// Each table has a fixed range, so that a new row in one does not move the rows of another.
#define COUNTER_TABLE_ROWS 48
#define COUNTER_LIMIT (4 * COUNTER_TABLE_ROWS)

// clang-format off
#define COUNTER_ENUMERATOR(name, help) COUNTER_##name,
enum counter {
	CACHE_COUNTERS(COUNTER_ENUMERATOR) CACHE_COUNTERS_END,
	UDP_COUNTERS_START = COUNTER_TABLE_ROWS - 1,
	UDP_COUNTERS(COUNTER_ENUMERATOR) UDP_COUNTERS_END,
	COMMAND_COUNTERS_START = 2 * COUNTER_TABLE_ROWS - 1,
	COMMAND_COUNTERS(COUNTER_ENUMERATOR) COMMAND_COUNTERS_END,
	CONNECTION_COUNTERS_START = 3 * COUNTER_TABLE_ROWS - 1,
	CONNECTION_COUNTERS(COUNTER_ENUMERATOR) CONNECTION_COUNTERS_END,
};
// clang-format on

_Static_assert(CACHE_COUNTERS_END <= COUNTER_TABLE_ROWS &&
		       UDP_COUNTERS_END <= 2 * COUNTER_TABLE_ROWS &&
		       COMMAND_COUNTERS_END <= 3 * COUNTER_TABLE_ROWS &&
		       CONNECTION_COUNTERS_END <= COUNTER_LIMIT,
	       "a counter table has outgrown its range");

// Writer: the thread that owns the set. Nothing ever resets it.
struct counters {
	_Atomic uint64_t named[COUNTER_LIMIT];
	_Atomic uint64_t class_hits[CLASS_LIMIT];
	_Atomic uint64_t pool_hits[POOL_LIMIT];
	_Atomic uint64_t pool_misses[POOL_LIMIT];
};

// With one writer, a load and a store do the work of a locked add.
static inline void counter_add(_Atomic uint64_t *counter, uint64_t amount) {
	uint64_t sum = atomic_load_explicit(counter, memory_order_relaxed) + amount;
	atomic_store_explicit(counter, sum, memory_order_relaxed);
}

#define COUNT_MANY(counters, name, amount) counter_add(&(counters)->named[COUNTER_##name], amount)
#define COUNT(counters, name) COUNT_MANY(counters, name, 1)
