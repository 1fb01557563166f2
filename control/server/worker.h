// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A thread that serves its share of the connections, and of the UDP sockets' datagrams.

#pragma once

#include "server/handover.h"
#include "server/server.h"

// A read takes this much, unless it is for the rest of a value.
#define WORKER_READ_BYTES (64 * KIBIBYTE)
#define WORKER_INPUT_BYTES (MEBIBYTE + 2 * WORKER_READ_BYTES)

struct connection;

struct worker {
	alignas(CACHE_LINE_BYTES) struct server_thread thread;
	int poller;
	int inbox[2]; // a pipe of new connections' descriptors, and of -1 for a mere wake-up
	// The connections to go on with, before the thread starts; those to hand over, once it
	// ends.
	struct suspended_list suspended;

	// Writer: this worker, under the lock. Others take it to read the list for `stats conns`.
	pthread_mutex_t connections_lock;
	LIST_HEAD(, connection) connections;

	// Those that hold memory between turns, or wait for it.
	LIST_HEAD(, connection) holders;
	bool has_waiters;
	uint64_t next_retry_ms;
	uint64_t next_sweep_ms;

	// Connections borrow these for a turn, and keep only what is left over. So one whose
	// requests arrive whole and whose replies are read allocates nothing.
	char *input;
	struct buffer output;
};

void worker_init(struct worker *worker, struct server *server);
int worker_open(struct worker *worker, struct error *error);
// Asks the thread to end. Once every worker's has, worker_close() frees what is left.
void worker_stop(struct worker *worker);
void worker_close(struct worker *worker);

// Makes the thread take a turn, from any thread.
void worker_wake(struct worker *worker);

// Gives the worker a connection to serve, from any thread. False if its inbox is full.
bool worker_deliver(struct worker *worker, int descriptor);
