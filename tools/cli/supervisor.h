// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keeps both planes running.

#pragma once

#include "cli/plane.h"

#include <signal.h>

struct supervisor {
	struct plane control;
	struct plane data;
	bool has_config;
	uint64_t stall_limit_ms;
	const char *announcement; // printed once both planes are ready
	sigset_t signals;
};

// Call it before making anything that needs undoing: a stop signal then waits for supervisor_run().
void supervisor_hold_signals(struct supervisor *supervisor);

// Returns 0 after SIGINT or SIGTERM, and an error if a plane fails at its first start. Both planes
// have ended by then.
int supervisor_run(struct supervisor *supervisor, struct error *error);
