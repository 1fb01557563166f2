// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#pragma once

#include "common/base/buffer.h"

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
