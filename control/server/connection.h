// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Clients' TCP and Unix connections.
//
// A connection is served in turns: one read, a bounded run of its session, and one write. It is not
// read while it has replies unsent or requests not yet run, so a client that sends faster than we
// answer is held back by TCP's flow control. What it keeps between turns is charged to the budget.
//
// A connection belongs to one worker. The set's lock guards only the list of all its connections,
// which other workers read for `stats conns`. No lock is taken under it.

#pragma once

#include "server/server.h"
#include "server/suspended.h"

// One worker's connections, and what they share. Writer: that worker.
struct connection_set {
	struct server_thread *thread;
	int epoll;
	pthread_mutex_t lock;
	LIST_HEAD(, connection) all;
	LIST_HEAD(, connection) buffering; // those that keep memory between turns, or wait for it
	bool has_waiters; // some of those wait
	// A connection borrows these for its turn, and keeps only what is left over. So one whose
	// requests arrive whole and whose replies are read at once allocates nothing.
	char *input;
	struct buffer output;
};

// Writer: its worker. Other workers read only `link`, `descriptor` and the atomic fields.
struct connection {
	struct connection_set *set;
	struct session *session;
	int descriptor;
	enum session_status status; // of the session's last run
	size_t wanted_bytes; // the length of the unfinished request, or 0 if unknown
	struct byte_queue input; // has no memory while it is empty
	struct send_queue output;
	struct budget_account account;
	int queued_bytes; // in the kernel's send queue, at the last check for a stall
	_Atomic uint32_t events; // what it waits for: EPOLLIN, EPOLLOUT, or else memory
	_Atomic uint64_t active_ms; // when it last made progress, on the store's clock
	LIST_ENTRY(connection) link;
	LIST_ENTRY(connection) buffering_link;
	bool is_buffering; // it is on that list
};

// False, with errno set, on failure. End with connection_set_close() in either case.
bool connection_set_open(struct connection_set *set, struct server_thread *thread);
void connection_set_close(struct connection_set *set);

// Both take the descriptor over. If memory is short they close it, and the first returns NULL.
struct connection *connection_open(struct connection_set *set, int descriptor);
void connection_resume(struct connection_set *set, struct suspended_connection *suspended);

void connection_close(struct connection *connection);
// Ends the connection in this process without closing its socket. NULL if memory was short, and it
// has been closed.
struct suspended_connection *connection_suspend(struct connection *connection);

// Each of the next three may close the connection. Call the first when epoll reports it.
void connection_take_turn(struct connection *connection);
// Lets a connection that waits for memory go on, if it now can.
void connection_retry(struct connection *connection);
// Takes its memory from a connection that has made no progress for a while, if others need it.
void connection_check_stall(struct connection *connection);

uint64_t connection_idle_ms(const struct connection *connection);
