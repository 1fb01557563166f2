// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Passing open connections from a control plane that stops to the one that starts next.
//
// They wait in the queue of a Unix socket, which the supervisor keeps. Reading them takes them out
// of it. So a start that fails leaves them for the next, and none finds those of a run before the
// last.

#pragma once

#include "protocol/session.h"
#include "server/unsent.h"

// A connection that no worker is serving.
struct suspended_connection {
	int descriptor; // -1 once it has been taken over
	struct session_state session;
	// The requests that have not run are these two together, and the unsent replies the next
	// two. A connection that has been received has only `input` and `output`.
	struct buffer input_start;
	struct backlog input;
	struct unsent output;
	struct buffer output_end;
	bool was_blocked; // for outage.c: its client could not send all that it had
	SLIST_ENTRY(suspended_connection) link;
};

SLIST_HEAD(suspended_list, suspended_connection);

// NULL if memory is short.
struct suspended_connection *suspended_create(int descriptor);
// Closes its socket too.
void suspended_destroy(struct suspended_connection *connection);
// NULL if the list is empty.
struct suspended_connection *suspended_pop(struct suspended_list *list);
void suspended_list_clear(struct suspended_list *list);

// What the connections belong with.
struct handover_ids {
	uint64_t store; // its hash seed
	uint64_t listeners; // from listeners_id()
};

// Gives the supervisor all of the connections, or none.
int handover_send(struct suspended_list *connections, struct handover_ids ids, struct error *error);

// Those of the connections that are waiting, or zeroes if none are.
struct handover_ids handover_peek(void);
// Adds the waiting connections to the list. False if some of them were lost.
bool handover_receive(struct suspended_list *connections);
