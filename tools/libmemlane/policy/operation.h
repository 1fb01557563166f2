// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One request on its way to a result.
//
// It is settled once: by an answer, or by its batch's deadline. It ends when no command of its own
// is left, which may be later. It is freed when it has ended and its batch has let go of it.

#pragma once

#include "libmemlane/policy/route.h"

struct operation;
typedef void operation_step(struct operation *operation);

struct reading {
	struct command command;
	struct route route;
	struct server *server; // the one that is being read, and is to be filled
	uint64_t asked_ms, wait_until_ms;
	uint64_t token; // of the lease, while we hold one
	uint32_t local_stamp;
	unsigned rereads;
	bool over_tcp, lost, deleted_outdated;
	struct memlane_load load;
	bool load_is_out; // the loader has it
	enum memlane_status load_status;
};

struct writing {
	struct delivery *deliveries; // one for each server
	size_t outstanding;
	enum memlane_status status;
};

struct operation {
	struct memlane_result result;
	struct memlane_request request; // its key and value are in `bytes`
	struct memlane_client *client;
	struct memlane_batch *batch; // while the batch waits for it
	bool owned, live, parked, is_last_write, is_late;
	TAILQ_ENTRY(operation) live_link;
	TAILQ_ENTRY(operation) link; // in whichever list it waits
	operation_step *resume;
	uint64_t wake_ms;
	struct keyset_entry entry;
	struct placed_key key;
	struct operation_list followers; // requests for the key that wait for this write
	char *value, *message, *marker; // on the heap
	struct reading reading;
	struct writing writing;
	char bytes[];
};

// NULL if memory is short.
struct operation *operation_new(struct memlane_client *client,
				const struct memlane_request *request);
void operation_free(struct operation *operation);
// The batch's part of freeing it.
void operation_release(struct operation *operation);

void operation_begin(struct operation *operation);
void operation_schedule(struct operation *operation, operation_step *step);
void operation_sleep(struct operation *operation, uint64_t duration_ms, operation_step *step);
// Runs the steps that are due.
void operations_run(struct memlane_client *client);

static inline bool operation_is_settled(const struct operation *operation) {
	return operation->result.status != MEMLANE_PENDING;
}

// These do nothing to an operation that is settled.
void operation_settle(struct operation *operation, enum memlane_status status);
void operation_blame(struct operation *operation, const struct server *server,
		     const struct answer *answer);

// Its batch waits no longer. It winds up by itself, and sends only what is still of use.
void operation_abandon(struct operation *operation, enum memlane_status status);

// Copies a value into operation->value. False if memory is short.
bool operation_keep_value(struct operation *operation, struct span value);
// The key's remote marker, kept in operation->marker. Empty if memory is short.
struct span operation_marker(struct operation *operation);

// The operation may be gone after these.
void operation_end(struct operation *operation);
void operation_finish(struct operation *operation, enum memlane_status status);

// write.c and delivery.c
void write_begin(struct operation *operation);
// Keeps back the value of a write that has timed out, where it has not left yet.
void write_withhold(struct operation *operation);
void write_free(struct operation *operation);
