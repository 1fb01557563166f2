// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The threads that work on one store: an lcore for each queue, and the grace thread.

#pragma once

#include "lcore.h"
#include "port/port.h"
#include "settings.h"

#include <pthread.h>

// Writer of every field but the lcores: the main thread.
struct crew {
	struct lcore lcores[CPU_LIST_LIMIT];
	uint64_t turns_seen[CPU_LIST_LIMIT];
	size_t lcore_count;
	const struct store *store;
	pthread_t grace_thread;
	_Atomic bool stopping;
};

// Prepares the lcores for their queues, once.
int crew_init(struct crew *crew, const struct dataplane_settings *settings,
	      struct udp_service *service, const struct port *port, struct error *error);

// The store has a lane for each lcore. Once crew_stop() returns, no thread reads it.
int crew_start(struct crew *crew, const struct store *store, struct error *error);
void crew_stop(struct crew *crew);

// Whether every lcore has gone round its loop since this last returned true.
bool crew_has_advanced(struct crew *crew);
