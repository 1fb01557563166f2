// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The steps of a get and of a fetch. Each sends one command, whose answer leads to the next.
//
//   read.c   the in-process cache; then each server on the route, until one answers
//   warm.c   on a miss in a cold cluster: the warm one, and an add
//   fetch.c  on a miss that a fetch is left with: the lease, the marker, the loader, the fill

#pragma once

#include "libmemlane/policy/operation.h"

static inline struct operation *reader_of(struct command *command) {
	return CONTAINER_OF(command, struct operation, reading.command);
}

static inline struct client_counters *counters_of(const struct operation *operation) {
	return &operation->client->transport.counters;
}

static inline bool read_wants_details(const struct operation *operation) {
	return (operation->request.options & MEMLANE_WITH_DETAILS) ||
	       operation->request.version != 0;
}

// Sends `command`, for the operation's key unless it names another.
void read_send(struct operation *operation, struct server *server, struct command command);
bool read_may_use_udp(const struct operation *operation, const struct pool *pool);

void read_begin(struct operation *operation);
// Asks reading.server again, over TCP.
void read_again(struct operation *operation);
// Moves on to the next server of the route.
void read_elsewhere(struct operation *operation);
// Settles with a value that is in operation->value.
void read_settle(struct operation *operation, const struct answer *answer,
		 enum memlane_source source);
// Copies the value, settles and ends.
void read_finish(struct operation *operation, const struct answer *answer,
		 enum memlane_source source);
// The server has no value, and there is nowhere else to look.
void read_missed(struct operation *operation);

void warm_begin(struct operation *operation, const struct pool *warm_pool);

void fetch_missed(struct operation *operation);
// The server holds a lower version than the request accepts.
void fetch_outdated(struct operation *operation);
// No server has said that the key is absent, so nothing may be filled.
void fetch_without_cache(struct operation *operation, enum memlane_status status);
