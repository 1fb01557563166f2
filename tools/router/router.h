// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the router's threads share.
//
// The main thread starts and stops the others (main.c), and accepts connections. Each worker
// (worker.c) serves its connections through a libmemlane client of its own. One more thread each
// reloads the cluster file (reload.c) and serves HTTP.
//
// A worker holds its work_lock except while it sleeps. To read the clients' counters, a thread
// takes stats_lock and then one work_lock at a time. So a worker that serves `stats` first gives up
// its own.

#pragma once

#include "common/server/event_loop.h"
#include "router/protocol/service.h"
#include "router/routing.h"
#include "router/spool_directory.h"
#include "router/totals.h"

#include <semaphore.h>
#include <stdalign.h>

struct worker {
	// First, so that its functions find the rest.
	alignas(CACHE_LINE_BYTES) struct router_service service;
	// Writer: the main thread, before the worker runs.
	struct router *router;
	pthread_t id;
	bool started;

	// Writer: the worker.
	struct work_lock work_lock;
	struct event_loop loop;
	struct counters counters;
	bool client_is_readable;
};

// Writer: the main thread.
struct reloader {
	struct router *router;
	pthread_t id;
	sem_t requests;
	_Atomic bool stopping;
};

struct router {
	// These do not change once the threads run.
	const struct router_settings *settings;
	struct worker *workers; // one for each of the settings' threads
	struct spool_directory spool;
	uint64_t started_ms; // on the steady clock

	struct front_end front;
	pthread_mutex_t stats_lock;
	// Writer: the reloader, with stats_lock, while the workers wait at the barrier.
	struct routing routing;
	// What is added to the counters: those of closed clients, less all at the last `stats
	// reset`. Writer: the holder of stats_lock.
	struct totals carried;

	// Writer: the main thread.
	struct counters counters;
	_Atomic uint32_t stopping;
	struct reloader reloader;

	// Writer: the reloader.
	_Atomic bool reloading; // the workers are to finish their work, and come to the barrier
	pthread_barrier_t barrier; // of the workers and the reloader
};
