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

#include "common/base/peer.h"
#include "common/server/admission.h"
#include "common/server/front_end.h"
#include "common/server/send_queue.h"
#include "common/server/work_lock.h"
#include "common/store/counters.h"

// What a connection may buffer beside a value: enough for a get of 30,000 of the longest keys.
#define LONG_LINE_BYTES (8 * MEBIBYTE)
// A session starts no further reply once its turn has this much output.
#define TURN_OUTPUT_BYTES (64 * KIBIBYTE)

// One worker's connections, and what they share. Writer: that worker.
struct connection_set {
	// The program sets these four before the first connection.
	struct front_end *front;
	void *service; // for the sessions' create()
	struct work_lock *work_lock;
	struct counters *counters;
	bool starts_nothing; // sessions finish what is under way, and start nothing

	int epoll;
	uint64_t woke_ns; // when epoll last returned, on the steady clock
	pthread_mutex_t lock;
	LIST_HEAD(, connection) all;
	// Those that keep memory between turns, wait for it, or have yet to be admitted.
	LIST_HEAD(, connection) buffering;
	bool has_waiters; // some of those wait
	TAILQ_HEAD(, connection) woken;
	// A connection borrows these for its turn, and keeps only what is left over. So one whose
	// requests arrive whole and whose replies are read at once allocates nothing.
	char *input;
	struct buffer output;
};

// Writer: its worker. Other workers read only `link`, `descriptor` and the atomic fields.
struct connection {
	struct connection_set *set;
	void *session;
	int descriptor;
	struct admission admission;
	enum session_status status; // of the session's last run
	size_t wanted_bytes; // the length of the unfinished request, or 0 if unknown
	uint64_t noticed_ns; // when the worker woke for the input that the session is running
	enum close_reason close_reason;
	struct byte_queue input; // has no memory while it is empty
	struct send_queue output;
	struct budget_account account;
	size_t discarded_bytes; // of replies, since the client went
	int queued_bytes; // in the kernel's send queue, at the last check for a stall
	_Atomic uint32_t events; // what it waits for: EPOLLIN, EPOLLOUT, or else memory or a wake
	_Atomic uint64_t active_ms; // when it last made progress, on the steady clock
	LIST_ENTRY(connection) link;
	LIST_ENTRY(connection) buffering_link;
	TAILQ_ENTRY(connection) woken_link;
	bool is_buffering, is_woken; // it is on those lists
	bool awaits_whole_value; // its socket's low-water mark is raised; see await_whole_value()
};

// False, with errno set, on failure. End with connection_set_close() in either case.
bool connection_set_open(struct connection_set *set);
void connection_set_close(struct connection_set *set);
// Runs the sessions that connection_wake() was called for. It may close their connections, so no
// event from epoll may be left to handle.
void connection_set_run_woken(struct connection_set *set);

// Takes the descriptor over. If memory is short it closes it, and returns NULL.
struct connection *connection_open(struct connection_set *set, int descriptor);
// Goes on with the input and the output that the caller has put into a new connection, or closes
// it.
void connection_resume(struct connection *connection);

void connection_close(struct connection *connection);
// The same, but leaves the socket open.
void connection_detach(struct connection *connection);

// Each of the next three may close the connection. Call the first when epoll reports it.
void connection_take_turn(struct connection *connection);
// Lets a connection that waits for memory go on, if it now can.
void connection_retry(struct connection *connection);
// Takes its memory from a connection that has made no progress for a while, if others need it, and
// closes one that is late with its handshake or login. Call it regularly for all that are
// buffering.
void connection_check_stall(struct connection *connection);

uint64_t connection_idle_ms(const struct connection *connection);
