// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The threads that work on the store: a worker on each polling CPU, and the grace thread.
//
// A worker is an lcore that polls its queues and answers each burst before it takes the next. It
// takes no lock (invariant 3). It is an RCU reader of the store and of its ports' services: online
// while it polls, quiescent between two rounds of its queues, and offline while it sleeps. The
// grace thread waits for the workers on the control plane's behalf; see common/store/grace.h.
//
// Only the main thread calls these functions. Neither it nor the grace thread is an RCU reader.

#pragma once

#include "port/ports.h"
#include "rxtx.h"

#include <pthread.h>

// Writer: the main thread before the launch and the worker after it, unless another is named.
struct worker {
	alignas(CACHE_LINE_BYTES) struct responder responder;
	uint64_t idle_sleep_us; // the longest; 0 to spin
	uint64_t busy_cycles; // less than a microsecond's, not yet counted
	_Atomic bool stopping; // writer: the main thread
	size_t rxq_count;
	struct rxq rxqs[LANE_QUEUE_LIMIT];
	struct tx_buffer tx_buffer;
	struct lane probe_lane; // takes the counts of the health check's gets, and is never read
};

// Writer of all but the list's members: the main thread.
struct workers {
	struct worker list[CPU_LIST_LIMIT];
	size_t count;
	uint64_t rounds_seen[CPU_LIST_LIMIT];
	const struct ports *ports;
	struct udp_service *services; // one for each port
	const struct store *store; // NULL while no thread runs
	pthread_t grace_thread;
	_Atomic bool stopping; // tells the grace thread to end
};

// Gives the queues of the open ports to the workers, once.
int workers_init(struct workers *workers, struct ports *ports, struct error *error);

// Gives the workers new services, made from these settings and from the ports' present addresses
// and MTUs. Clients' rate limits start afresh unless `keep_throttle`. A failure changes nothing.
int workers_update_services(struct workers *workers, const struct udp_settings *udp,
			    uint64_t silence_limit_s, bool keep_throttle, struct error *error);

// Call port_stats_start() on the store first. Before workers_init(), this starts only the grace
// thread. Once workers_stop() returns, no thread reads the store.
int workers_start(struct workers *workers, const struct store *store, struct error *error);
void workers_stop(struct workers *workers);

// Whether every worker has gone round its queues since this last returned true.
bool workers_have_advanced(struct workers *workers);
