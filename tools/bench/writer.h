// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A thread that sends pipelined sets over TCP, as fast as it may.

#pragma once

#include "bench/pipeline.h"
#include "bench/popularity.h"

#include <pthread.h>
#include <stdatomic.h>

struct writer {
	// The owner sets these before writer_start().
	const char *server;
	const struct dataset *dataset;
	struct popularity popularity;
	uint64_t random;
	// How many sets the writer should have sent by now. NULL for no limit.
	uint64_t (*quota)(const void *context);
	const void *context;

	pthread_t thread;
	_Atomic bool stopping; // set by writer_stop()
	struct pipeline pipeline; // its tally is the owner's to read after writer_stop()
	struct error error;
	int status;
};

int writer_start(struct writer *writer, struct error *error);

// Fails if the writer did.
int writer_stop(struct writer *writer, struct error *error);
