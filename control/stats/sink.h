// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Statistics on their way to a client.

#pragma once

#include "common/base/macros.h"
#include "common/base/span.h"

// Receives one statistic, to put in the words of a protocol.
struct stat_sink {
	void (*emit)(void *context, struct span name, struct span value);
	void *context;
};

// A sink that puts a prefix, such as "items:3:", before each name and passes it on.
struct stat_scope {
	struct stat_sink sink;
	const struct stat_sink *outer;
	char prefix[64];
};

// The sink that it returns lives as long as `scope`.
PRINTF_LIKE(3)
const struct stat_sink *stat_scope_open(struct stat_scope *scope, const struct stat_sink *outer,
					const char *format, ...);

void stat_number(const struct stat_sink *sink, const char *name, uint64_t value);
void stat_text(const struct stat_sink *sink, const char *name, const char *value);
PRINTF_LIKE(3)
void stat_format(const struct stat_sink *sink, const char *name, const char *format, ...);

// For a key or a part of one, which may hold any byte.
void stat_escaped(const struct stat_sink *sink, const char *name, struct span bytes);
