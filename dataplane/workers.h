// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The threads that work on one store: an lcore for each polling CPU, and the grace thread.

#pragma once

#include "ports.h"
#include "worker.h"

#include <pthread.h>

// Writer of every field but the lcores: the main thread.
struct crew {
	struct lcore lcores[CPU_LIST_LIMIT];
	uint64_t turns_seen[CPU_LIST_LIMIT];
	size_t lcore_count;
	struct udp_service *services; // one for each port
	const struct store *store;
	pthread_t grace_thread;
	_Atomic bool stopping;
};

// Prepares the lcores for their queues, once.
int crew_init(struct crew *crew, const struct polling_settings *settings,
	      const struct harbor *harbor, struct error *error);

// Takes over the services, and frees the last ones once no lcore can be reading them.
void crew_set_services(struct crew *crew, struct udp_service *services);

// The store has a lane for each lcore. Before crew_init() there are none, and only the grace thread
// runs. Once crew_stop() returns, no thread reads it.
int crew_start(struct crew *crew, const struct store *store, struct error *error);
void crew_stop(struct crew *crew);

// Whether every lcore has gone round its loop since this last returned true.
bool crew_has_advanced(struct crew *crew);
