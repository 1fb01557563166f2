// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One request on its way to a result. It runs as a chain of steps, each started by an answer or
// from the client's `runnable` list.
//
// It gets its result once: from an answer, or from its batch's deadline. It ends when it has no
// command under way, which may be later. It is freed when it has ended and its batch has been
// cleared.

#pragma once

#include "libmemlane/policy/route.h"

struct operation;
typedef void operation_step(struct operation *operation);

// The state of a get, a fetch or a lease, for read.c.
struct reading {
	struct command command; // it has one under way at a time
	struct route route;
	struct server *server; // the one that is being read, and is to be filled
	struct server *sent_to; // the one that has `command`
	uint64_t asked_ms; // when the last get was submitted
	uint64_t wait_until_ms; // for another client's fill; 0 until we start to wait
	uint64_t token; // of the lease, while we hold one
	uint32_t write_stamp; // local_cache_stamp() as the read began
	unsigned rereads;
	bool over_tcp;
	bool lost; // a datagram of some get was lost
	bool asked_first_replica; // after a miss at another
	bool deleted_outdated; // we have deleted a value whose version was too low
	struct memlane_load load;
	bool awaits_loader;
	enum memlane_status load_status;
};

// The state of any other request, for write.c, write_plan.c, delivery.c and mirror.c.
struct writing {
	struct delivery *deliveries; // one for each server
	size_t outstanding; // those without an answer
	operation_step *after_answers; // runs when that comes to 0
	enum memlane_status status; // the worst answer so far
	// The server pool whose replicas are to be compared, if that is yet to be done.
	const struct server_pool *replicated;
	bool replicas_differ;
	bool is_mirroring; // the plan is done, and mirror.c has taken over
	uint8_t mirror_attempts;
	struct mirror_copy *mirror_copy; // while one is under way
	bool only_queues; // every server gets a queued delete, and nothing is sent
	bool then_queues; // a later write of the key was not admitted, so it ends with that
	// The writes of its key that are under way beside it, before and after. It ends after the
	// first.
	struct operation *follows, *follower;
	bool awaits_end; // it has all its answers, and `follows` has not ended
	bool is_last; // it is in the client's last_writes
	bool is_late;
	struct operation_list waiters; // later requests for the key
};

struct operation {
	struct memlane_result result;
	struct memlane_request request; // its key, value and meta are in `bytes`
	struct memlane_client *client;
	struct memlane_batch *batch; // while the batch waits for it
	bool owned; // its batch has not been cleared yet
	bool live; // it has begun and not ended
	bool allows_loads; // it no longer counts in the batch's delaying_loads
	TAILQ_ENTRY(operation) live_link;
	TAILQ_ENTRY(operation) link; // in whichever list it waits
	struct operation *waits_for; // the write in whose `waiters` it is
	operation_step *resume; // its next step
	uint64_t wake_ms;
	struct keyset_entry entry;
	struct hashed_key key;
	char *value, *message, *reply, *marker; // on the heap
	struct reading reading;
	struct writing writing;
	char bytes[];
};

// NULL if memory is short.
struct operation *operation_new(struct memlane_client *client,
				const struct memlane_request *request);
void operation_free(struct operation *operation);
// For its batch, which is being cleared. It is freed now, or else when it ends.
void operation_release(struct operation *operation);

void operation_schedule(struct operation *operation, operation_step *step);
void operation_sleep(struct operation *operation, uint64_t duration_ms, operation_step *step);
// Runs the steps that are due.
void operations_run(struct memlane_client *client);

static inline bool operation_has_result(const struct operation *operation) {
	return operation->result.status != MEMLANE_PENDING;
}

static inline struct client_counters *counters_of(const struct operation *operation) {
	return &operation->client->transport.counters;
}

// NULL unless the request names its server.
static inline struct server *named_server(const struct operation *operation) {
	const struct memlane_server *server = operation->request.server;
	return server != NULL ? client_server(operation->client, endpoint_of(server)) : NULL;
}

// Does nothing if it has a result already.
void operation_set_result(struct operation *operation, enum memlane_status status);
// Records which server answered and, for a failure, the message that the result will carry.
void operation_note_answer(struct operation *operation, const struct server *server,
			   const struct answer *answer);

// Puts the batch in the client's `ready` list if its round is over, or its loader is due.
void batch_check_ready(struct memlane_batch *batch);

// The loader is called once for all keys of a round, so the batch delays that call while more keys
// may come. This tells it not to wait for this operation.
void operation_stop_delaying_loads(struct operation *operation);

// Copies a value into operation->value. False if memory is short.
bool operation_keep_value(struct operation *operation, struct span value);
// Whether its batch has a value_limit_bytes, and whether that leaves space for its value. The third
// also takes the space.
bool operation_limits_values(const struct operation *operation);
bool operation_has_space(const struct operation *operation);
bool operation_admit_value(struct operation *operation, struct span value);
// Describes operation->value, which is a copy of the answer's, in the result.
void operation_note_value(struct operation *operation, const struct answer *answer,
			  enum memlane_source source);
// The key's remote marker, kept in operation->marker. Empty if memory is short.
struct span operation_marker(struct operation *operation);

// The operation may have been freed after these. The second sets the result first.
void operation_end(struct operation *operation);
void operation_finish(struct operation *operation, enum memlane_status status);
