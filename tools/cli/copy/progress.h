// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// How far one stage of a copy has come: a bar on a terminal, and otherwise a line now and then.

#pragma once

#include <stdint.h>

struct progress {
	const char *stage;
	uint64_t total; // 0 if it is not known
	uint64_t done;
	uint64_t started_ms, shown_ms;
};

struct progress progress_begin(const char *stage, uint64_t total);
void progress_add(struct progress *progress, uint64_t count);
void progress_end(struct progress *progress);
