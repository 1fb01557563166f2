// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Suspended connections: those that a control plane saves as it stops, for the next one to resume.
//
// They wait in the queue of a Unix socket, which the supervisor keeps open. Loading them takes them
// out of that queue. So a start that fails before then leaves them for the next start, and no start
// can find the connections of any run but the last.

#pragma once

#include "common/server/send_queue.h"
#include "protocol/session.h"

#include <sys/queue.h>

// A connection that no worker is serving.
struct suspended_connection {
	int descriptor; // -1 once a worker has resumed it, or if it had to be closed
	struct session_state session;
	// The requests that have not run are `input_start` and then `input`. The unsent replies are
	// `output` and then `output_end`. A loaded connection has only `input` and `output`.
	struct buffer input_start;
	struct byte_queue input;
	struct send_queue output;
	struct buffer output_end;
	bool was_blocked; // for restart.c: a full receive buffer was holding its client back
	SLIST_ENTRY(suspended_connection) link;
};

SLIST_HEAD(suspended_list, suspended_connection);

// Whether closing it may lose a delete that its client is about to send, or has sent.
static inline bool suspended_may_lose_delete(const struct suspended_connection *connection) {
	return !connection->session.replays_deletes && !connection->session.was_watching;
}

// NULL if memory is short.
struct suspended_connection *suspended_create(int descriptor);
// Closes its socket too.
void suspended_destroy(struct suspended_connection *connection);
// NULL if the list is empty.
struct suspended_connection *suspended_list_pop(struct suspended_list *list);
void suspended_list_clear(struct suspended_list *list);

// The store and the listening sockets of the run that saved the connections.
struct suspended_ids {
	uint64_t store; // its hash seed
	uint64_t listeners; // from listeners_id()
};

// Gives the supervisor all of the connections, or none. A stock client's that had to be closed
// makes the next suspended_list_load() report a loss.
int suspended_list_save(struct suspended_list *connections, struct suspended_ids ids,
			struct error *error);

// The ids that were saved with the connections, or zeroes if nothing is saved.
struct suspended_ids suspended_list_peek_ids(void);
// Adds the saved connections to the list. False if some of them were lost.
bool suspended_list_load(struct suspended_list *connections);
