// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Reads the flags that a memcached is started with, from Debian's /etc/memcached.conf or from
// /etc/sysconfig/memcached. Each line says by itself which of the two it is.

#pragma once

#include "common/base/buffer.h"
#include "common/base/options.h"

#include <wordexp.h>

// Zero it to start, and end it with memcached_file_free(), also after a failure.
struct memcached_file {
	const char *path;
	struct command_line flags; // as rows of control_options
	unsigned lines[COMMAND_LINE_LIMIT]; // of each flag
	struct buffer dropped; // a comment line for each thing that is not carried over
	size_t split_count;
	wordexp_t splits[COMMAND_LINE_LIMIT]; // they own the flags' texts
};

int memcached_file_read(struct memcached_file *file, const char *path, struct error *error);
void memcached_file_free(struct memcached_file *file);

void memcached_file_drop(struct memcached_file *file, const char *what, const char *reason);
// Puts the file and the line in front of the error's text, and returns -EINVAL.
int memcached_file_blame(const struct memcached_file *file, unsigned line, struct error *error);
