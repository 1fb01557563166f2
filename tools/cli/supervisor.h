// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keeps the control plane and the data plane running for `memlane up`, as systemd does for their
// units. So it speaks systemd's protocols: a child reports READY=1 once and WATCHDOG=1 for as long
// as it makes progress, and may leave descriptors in a store for its next run
// (common/base/fd_store.h).

#pragma once

#include "common/base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define PROGRAM_ARGUMENT_LIMIT 512

// A child's command line. Each argument is from malloc().
struct program {
	char *argv[PROGRAM_ARGUMENT_LIMIT + 1];
	size_t argc;
	bool is_incomplete; // an argument could not be added
};

struct supervisor {
	struct program control;
	struct program data;
	bool has_files; // that SIGHUP has the planes read again
	uint64_t stall_limit_ms;
	char announcement[128]; // printed once both planes are ready
};

// Starts the command line with the program of that name in this one's directory.
int program_init(struct program *program, const char *name, struct error *error);
PRINTF_LIKE(2) void program_add_argument(struct program *program, const char *format, ...);
void program_free(struct program *program);

// A child's stored descriptors take the numbers from 3 up, so any other that it is to inherit must
// be moved above them. Returns the new number, or -1. `command` is F_DUPFD or F_DUPFD_CLOEXEC.
int descriptor_move_up(int descriptor, int command);

// Call it before making anything that needs undoing. A stop signal then waits for supervisor_run().
void supervisor_block_signals(void);

// Returns 0 after SIGINT or SIGTERM, and an error if a plane fails at its first start. That is
// -ECANCELED if the plane has logged the reason itself. Both planes have ended by then.
int supervisor_run(const struct supervisor *supervisor, struct error *error);
