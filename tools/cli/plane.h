// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One supervised process. It reports in systemd's notify protocol: READY=1 once, and WATCHDOG=1 for
// as long as it is making progress.

#pragma once

#include "cli/kept.h"
#include "common/base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PLANE_WORD_LIMIT 512

struct plane {
	const char *name; // "control plane"
	char *words[PLANE_WORD_LIMIT + 1]; // its command line, each word from malloc()
	size_t word_count;
	bool words_lost;

	pid_t pid; // 0 while it is not running
	int lifeline; // when this closes, the kernel kills the process
	int reports; // a report raises SIGIO
	struct kept kept;
	bool ready;
	bool has_been_ready;
	uint64_t quiet_ms; // since its last sign of life, or since it ended
	uint64_t cpu_time_ns;
	uint64_t restart_delay_ms;
};

// Starts the command line with a program that lies beside this one.
int plane_init(struct plane *plane, const char *name, const char *program, struct error *error);
PRINTF_LIKE(2) void plane_add_word(struct plane *plane, const char *format, ...);
void plane_free(struct plane *plane);

int plane_start(struct plane *plane, uint64_t stall_limit_ms, struct error *error);

// Takes in its reports, and adds `elapsed_ms` to its quiet time if it has shown no life.
void plane_listen(struct plane *plane, uint64_t elapsed_ms);

// True if the process has ended, and then gives its status as waitpid() does.
bool plane_reap(struct plane *plane, int *status);

// Asks it to stop, and kills it if it has not after `patience_ms`.
void plane_stop(struct plane *plane, uint64_t patience_ms);
