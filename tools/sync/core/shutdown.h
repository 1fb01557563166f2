// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How any thread stops the daemon. Every thread polls `requested`.

#pragma once

#include "common/base/clock.h"
#include "common/base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#define SHUTDOWN_POLL_MS 50

struct shutdown {
	_Atomic bool requested;
	_Atomic int status; // of the first failure; only the thread that sets it writes `error`
	struct error error; // read once all threads are joined
};

// `status` is 0 for a clean stop, which needs no `error`.
static inline void shutdown_request(struct shutdown *stop, int status, const struct error *error) {
	if (status != 0 && atomic_compare_exchange_strong(&stop->status, &(int){0}, status))
		stop->error = *error;
	stop->requested = true;
}

// Sleeps, but returns false early if the daemon is stopping.
static inline bool sleep_unless_shutdown(const struct shutdown *stop, uint64_t duration_ms) {
	uint64_t end_ms = clock_steady_ms() + duration_ms;
	for (uint64_t now_ms; !stop->requested && (now_ms = clock_steady_ms()) < end_ms;)
		usleep((useconds_t)MIN(end_ms - now_ms, SHUTDOWN_POLL_MS) * 1000);
	return !stop->requested;
}
