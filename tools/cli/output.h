// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the subcommands print.

#pragma once

#include "common/base/buffer.h"
#include "common/base/log.h"
#include "common/base/options.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

// Writes to standard output: escaped for a terminal, whose settings a value could otherwise change,
// and as it is for a pipe or a file.
static inline void output_bytes(struct span bytes) {
	struct buffer escaped = buffer_growing(SIZE_MAX);
	if (isatty(STDOUT_FILENO)) {
		buffer_append_escaped(&escaped, bytes);
		bytes = buffer_span(&escaped);
	}
	if (bytes.length > 0)
		fwrite(bytes.data, 1, bytes.length, stdout);
	buffer_free(&escaped);
}

// Flushes the output, logs a negative status's error, and returns the exit status.
static inline int command_exit_status(int status, struct error *error) {
	if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
		status = error_set(error, -EIO, "cannot write the output: %s", strerror(errno));
	if (status >= 0)
		return status;
	log_error("%s", error->text);
	return EXIT_USAGE;
}
