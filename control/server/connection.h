// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A client's stream. A turn is one read, a bounded run of its session and one write. It is not read
// while it has replies unsent or requests unrun, so a client that outruns us is held back by TCP.

#pragma once

#include "server/backlog.h"
#include "server/worker.h"

// Writer: its worker. Other workers read only `descriptor` and the atomic fields.
struct connection {
	struct holding holding; // first, for connection_of_holding()
	struct worker *worker;
	struct session *session;
	int descriptor;
	enum session_status status; // of the session's last run
	size_t wanted_bytes; // the length of the unfinished request, or 0 if unknown
	struct backlog input;
	struct backlog output;
	_Atomic uint32_t events; // what it waits for: EPOLLIN or EPOLLOUT
	_Atomic uint64_t active_ms; // of its last turn, on the store's clock
	LIST_ENTRY(connection) link;
};

// The most that one connection may hold, of requests and again of replies.
size_t connection_limit_bytes(const struct control_settings *settings);

// Takes the descriptor over, and closes it if memory is short.
void connection_open(struct worker *worker, int descriptor);
void connection_close(struct connection *connection);

// Call it when epoll reports the connection, which it may close.
void connection_take_turn(struct connection *connection);

// Frees what the connection holds. It never closes it, since an event for it may be on its way.
void connection_evict(struct connection *connection);

uint64_t connection_idle_ms(const struct connection *connection);

static inline struct connection *connection_of_holding(struct holding *holding) {
	return (struct connection *)holding;
}
