// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A worker: a thread with an epoll loop, which serves its share of the connections and of the UDP
// sockets' datagrams. The main thread sends it new connections through a pipe.

#pragma once

#include "common/server/event_loop.h"
#include "server/server.h"
#include "server/suspended.h"

struct worker {
	alignas(CACHE_LINE_BYTES) struct server_thread
		thread; // first, so that its run() finds the rest
	// The main thread adds the connections to resume before the worker starts, and takes those
	// to save after it has ended.
	struct suspended_list suspended;

	// Writer: this worker.
	struct event_loop loop;
	struct udp_socket_path *udp;
};

// All of these are for the main thread. After worker_init(), a worker can be stopped and closed
// even if it was never opened.
void worker_init(struct worker *worker, struct server *server);
int worker_open(struct worker *worker, struct error *error);
// Asks the thread to end. Once every worker's thread has ended, worker_close() frees what is left.
void worker_stop(struct worker *worker);
void worker_close(struct worker *worker);
