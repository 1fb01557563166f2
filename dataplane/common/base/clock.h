// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#pragma once

#include <stdint.h>
#include <time.h>

static inline uint64_t clock_read_ns(clockid_t clock) {
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

// Time since boot: every process reads the same value, and setting the date does not move it.
static inline uint64_t clock_steady_ns(void) {
	return clock_read_ns(CLOCK_BOOTTIME);
}

static inline uint64_t clock_steady_ms(void) {
	return clock_steady_ns() / 1000000;
}

static inline uint64_t clock_wall_ms(void) {
	return clock_read_ns(CLOCK_REALTIME) / 1000000;
}
