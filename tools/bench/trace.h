// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Recorded cache requests, read as a stream in constant memory.

#pragma once

#include "bench/pipeline.h"

#include <stdio.h>

#define TRACE_FORMAT_CHOICES "twitter|be32"
enum trace_format {
	TRACE_TWITTER, // CSV: time, key, key size, value size, client, operation, TTL
	TRACE_BE32, // reads of big-endian 32-bit keys, with no sizes
};

struct trace {
	const char *name;
	FILE *file;
	enum trace_format format;
	const struct dataset *dataset; // gives the sizes that a format lacks
	uint64_t size_bytes; // 0 for a pipe
	uint64_t read_bytes, lines, requests;
	char line_end;
	struct span unread; // in `block`
	char block[64 * KIBIBYTE];
};

// A `path` of NULL or "-" is standard input.
int trace_open(struct trace *trace, const char *path, enum trace_format format,
	       const struct dataset *dataset, struct error *error);
void trace_close(struct trace *trace);

// Returns 1 with the next request, or 0 at the end.
int trace_next(struct trace *trace, struct step *step, struct error *error);
