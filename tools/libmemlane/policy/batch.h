// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Requests that run together, in rounds, under one deadline.

#pragma once

#include "libmemlane/policy/operation.h"

struct memlane_batch {
	struct memlane_client *client;
	struct memlane_batch_options options;
	size_t count, capacity;
	struct operation **operations;
	size_t round_start, round_end; // of the operations
	size_t rounds;
	size_t pending; // of this round, that have not ended
	size_t working; // of those, the ones that may yet want the loader soon
	struct operation_list loads;
	size_t load_count;
	bool running, blocking, noticed;
	uint64_t deadline_ms;
	TAILQ_ENTRY(memlane_batch) running_link, noticed_link;
};

// The operation is waiting for something slow, and the loader is not to wait for it.
void batch_park(struct operation *operation);
void batch_queue_load(struct operation *operation);
void batch_note_end(struct operation *operation);

void batches_expire(struct memlane_client *client);
// Runs the callbacks that are due. No other code calls the application.
void batches_attend(struct memlane_client *client);
