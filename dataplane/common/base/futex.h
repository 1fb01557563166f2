// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Sleeping on a word of memory, which may be shared with another process.

#pragma once

#include <limits.h>
#include <linux/futex.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Returns on a wake, a signal or the timeout, or at once if the word is not `expected`.
static inline void futex_wait(_Atomic uint32_t *word, uint32_t expected, uint32_t timeout_ms) {
	struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
	syscall(SYS_futex, word, FUTEX_WAIT, expected, &timeout, NULL, 0);
}

static inline void futex_wake(_Atomic uint32_t *word) {
	syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}
