// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Signs of life on standard error: a line that rewrites itself on a terminal, and elsewhere a line
// every few seconds.

#pragma once

#include "common/base/macros.h"

#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_HEADING_BYTES 64

struct progress {
	uint64_t due_ms;
	bool on_terminal;
	char heading[PROGRESS_HEADING_BYTES]; // starts each line
};

struct progress progress_start(void);
PRINTF_LIKE(2) void progress_show(struct progress *progress, const char *format, ...);

// Leaves the terminal's line empty for other output.
void progress_clear(const struct progress *progress);
