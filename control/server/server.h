// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the control plane's threads share.
//
// The main thread accepts connections and deals them out to the workers, which also answer the UDP
// sockets. One more thread keeps the cache in order, and another answers what lcores hand off.

#pragma once

#include "commands/session.h"
#include "server/budget.h"
#include "server/listeners.h"
#include "udp/gate.h"

struct worker;

struct server {
	// These do not change once the threads run.
	const struct control_settings *settings;
	struct listeners listeners;
	struct service service;
	struct worker *workers; // one for each of the settings' threads
	uint64_t connection_limit;

	struct udp_gate gate;
	struct budget budget;
	_Atomic uint64_t connection_count; // writers: the main thread adds, workers take away
	_Atomic bool accepting; // writer: the main thread
	_Atomic bool failed; // writer: any thread that cannot go on
};

// A thread that is a worker of the cache for as long as it runs.
struct server_thread {
	struct server *server;
	// Returns 0 once `stopping` is set, or a negative errno if it cannot go on.
	int (*run)(struct server_thread *thread);
	struct cache_worker *cache_worker;
	struct counters *counters;
	_Atomic uint32_t stopping; // a futex; writer: the main thread
	pthread_t id;
	bool started;
};

// Serves until a signal says to stop.
int server_run(const struct control_settings *settings, struct error *error);

// Each part's entry point.
int acceptor_run(struct server *server, int signals, struct error *error);
int maintenance_run(struct server_thread *thread);
int handoffs_run(struct server_thread *thread);
void facts_start_reports(struct server *server);
