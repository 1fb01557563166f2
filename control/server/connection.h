// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A client's stream. A turn is one read, a bounded run of its session and one write. It is not read
// while it has replies unsent or requests unrun, so a client that outruns us is held back by TCP.

#pragma once

#include "server/unsent.h"
#include "server/worker.h"

// Writer: its worker. Other workers read only `descriptor` and the atomic fields.
struct connection {
	struct worker *worker;
	struct session *session;
	int descriptor;
	enum session_status status; // of the session's last run
	size_t wanted_bytes; // the length of the unfinished request, or 0 if unknown
	struct backlog input;
	struct unsent output;
	struct holding holding;
	int queued_bytes; // in the socket's send queue, when that was last looked at
	_Atomic uint32_t events; // what it waits for: EPOLLIN, EPOLLOUT, or else memory
	_Atomic uint64_t active_ms; // when it last moved, on the store's clock
	LIST_ENTRY(connection) link;
	LIST_ENTRY(connection) holder_link;
	bool is_holder; // it is among the worker's holders
};

// The most that one connection may hold, of requests and again of replies.
size_t connection_limit_bytes(const struct control_settings *settings);

// Both take the descriptor over, and close it if memory is short.
void connection_open(struct worker *worker, int descriptor);
void connection_resume(struct worker *worker, struct suspended_connection *suspended);

void connection_close(struct connection *connection);
// Ends the connection in this process without closing its socket. NULL if memory was short, and it
// has been closed.
struct suspended_connection *connection_suspend(struct connection *connection);

// Each of these may close the connection.
// Call it when epoll reports the connection.
void connection_take_turn(struct connection *connection);
// Lets a connection that waits for memory go on, if it now can.
void connection_retry(struct connection *connection);
// Takes its memory from a connection that has stopped moving, if others need it.
void connection_check_stall(struct connection *connection);

uint64_t connection_idle_ms(const struct connection *connection);
