// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One line on standard error for each event, with control bytes escaped.

#pragma once

#include "common/base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

PRINTF_LIKE(2) void log_line(const char *severity, const char *format, ...);

// From here on each line begins with the time in UTC, unless standard error is systemd's journal,
// which has its own. A daemon calls it when it has read its settings, before it starts a thread.
void log_add_times(void);

#define log_error(...) log_line("error: ", __VA_ARGS__)
#define log_warning(...) log_line("warning: ", __VA_ARGS__)
#define log_info(...) log_line("", __VA_ARGS__)

// Spaces out a message that traffic can cause. Zero it to start; any thread may use it.
struct log_limit {
	_Atomic uint64_t quiet_until_ms;
};

// True at most once in five seconds. False while the log's reader has stalled, so that no client
// can make a thread wait for it.
bool log_limit_allows(struct log_limit *limit);

// The same for a message that may come `count` times in those five seconds.
static inline bool log_limits_allow(struct log_limit *limits, size_t count) {
	for (size_t i = 0; i < count; i++)
		if (log_limit_allows(&limits[i]))
			return true;
	return false;
}
