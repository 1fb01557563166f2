// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The threads that work on the store: a worker (worker.h) on each polling CPU, and the grace
// thread, which waits for the workers on the control plane's behalf (common/store/grace.h). This
// file starts and stops them, and gives the workers their queues and their ports' services.
//
// Only the main thread calls these functions. Neither it nor the grace thread is an RCU reader.

#pragma once

#include "port/ports.h"
#include "worker.h"

#include <pthread.h>

// A worker's place in the list is also that of its lane in the store.
struct worker_thread {
	struct worker worker;
	bool is_running;
	unsigned cpu;
	pthread_t handle;
	uint64_t rounds_seen;
};

// Writer of all but the workers and the queues: the main thread.
struct workers {
	struct worker_thread list[CPU_LIST_LIMIT];
	struct rxq_table rxqs;
	struct ports *ports;
	cpu_set_t allowed_cpus; // the process's, at its start
	struct udp_service *services; // one for each port
	struct store *store; // NULL while no thread runs
	pthread_t grace_thread;
	_Atomic bool stopping; // tells the grace thread to end
};

// Takes the queues of the open ports, once.
void workers_init(struct workers *workers, struct ports *ports);

void workers_set_idle_sleep(struct workers *workers, const struct dataplane_settings *settings);

// Gives the workers new services, made from these settings and from the ports' present addresses
// and MTUs. Clients' rate limits start afresh unless `keep_throttle`. A failure changes nothing.
int workers_update_services(struct workers *workers, const struct udp_settings *udp,
			    uint64_t silence_limit_s, bool keep_throttle, struct error *error);

// Call port_stats_start() on the store first. Before workers_init(), this starts only the grace
// thread. Once workers_stop() returns, no thread reads the store.
int workers_start(struct workers *workers, struct store *store, struct error *error);
void workers_stop(struct workers *workers);

// Has a worker run on each of these CPUs, of which there must be no more than lanes. It moves the
// workers of other CPUs there before it starts any. Call workers_assign() next, also after a
// failure.
int workers_pin(struct workers *workers, const struct cpu_list *cpus, struct error *error);

// Gives each queue to the worker on its CPU in the ports' map, and ends the other workers. Once it
// returns, no worker uses a port that is recovering.
void workers_assign(struct workers *workers);

// Whether every worker has gone round its queues since this last returned true.
bool workers_have_advanced(struct workers *workers);
