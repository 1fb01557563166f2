// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "router/worker.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"
#include "common/server/process.h"
#include "router/stats.h"

#include <errno.h>
#include <sys/epoll.h>

// The longest that complete_requests() sleeps with its work_lock, which `stats` may be waiting for.
#define COMPLETION_WAIT_MS 10
// How long a worker that is stopping goes on with the requests that have already arrived, and then
// with the deletes that are in the spool.
#define LAST_REQUESTS_MS 500
#define SETTLE_MS 200

static void note_readable(void *worker, size_t number UNUSED) {
	((struct worker *)worker)->client_is_readable = true;
}

// The client runs after the turns of all connections that had an event, so that their gets share
// datagrams. Returns the number of events.
static int run_pass(struct worker *worker, bool may_sleep) {
	struct memlane_client *client = worker->service.client;
	struct connection_set *connections = &worker->loop.connections;
	int wait_ms = may_sleep ? memlane_client_timeout_ms(client) : 0;
	int count = event_loop_pass(&worker->loop, wait_ms, note_readable, worker);
	ASSERT(count >= 0); // epoll_wait() fails only for a wrong argument
	// A turn may have woken another connection.
	connection_set_run_woken(connections);
	if (worker->client_is_readable || memlane_client_timeout_ms(client) == 0) {
		worker->client_is_readable = false;
		memlane_client_process(client, 0);
		connection_set_run_woken(connections);
	}
	return count;
}

// Starts no request, and returns once none is under way and every write has ended. The library's
// timeouts bound that, and no client can delay it.
static void complete_requests(struct worker *worker) {
	struct router_service *service = &worker->service;
	worker->loop.connections.starts_nothing = true;
	while (service->busy_sessions > 0 ||
	       memlane_client_counter(service->client, "writes_pending") > 0) {
		memlane_client_process(service->client, COMPLETION_WAIT_MS);
		connection_set_run_woken(&worker->loop.connections);
		work_end(&worker->work_lock);
		work_begin(&worker->work_lock);
	}
	worker->loop.connections.starts_nothing = false;
}

// The reloader replaces the client between the two waits.
static void wait_for_reload(struct worker *worker) {
	complete_requests(worker);
	work_end(&worker->work_lock);
	pthread_barrier_wait(&worker->router->barrier);
	pthread_barrier_wait(&worker->router->barrier);
	work_begin(&worker->work_lock);
}

// A client that sent a delete with noreply will not send it again, so what has arrived still runs.
static void finish(struct worker *worker) {
	uint64_t deadline_ms = clock_steady_ms() + LAST_REQUESTS_MS;
	for (bool is_quiet = false; !is_quiet && clock_steady_ms() < deadline_ms;) {
		complete_requests(worker);
		is_quiet = run_pass(worker, false) == 0 && worker->service.busy_sessions == 0;
	}
	complete_requests(worker);
	while (event_loop_read_pipe(&worker->loop))
		continue;
	while (!LIST_EMPTY(&worker->loop.connections.all))
		connection_close(LIST_FIRST(&worker->loop.connections.all));
	memlane_client_settle(worker->service.client, SETTLE_MS);
}

static void *run(void *argument) {
	struct worker *worker = argument;
	work_begin(&worker->work_lock);
	while (!worker->router->stopping) {
		if (UNLIKELY(worker->router->reloading))
			wait_for_reload(worker);
		else
			run_pass(worker, true);
	}
	finish(worker);
	work_end(&worker->work_lock);
	return NULL;
}

void worker_init(struct worker *worker, struct router *router) {
	const struct router_settings *settings = router->settings;
	*worker = (struct worker){.router = router, .work_lock = WORK_LOCK_INITIALIZER};
	worker->service = (struct router_service){
		.protocol = settings->serving.protocol,
		.flush_disabled = settings->flush_disabled,
		.value_limit_bytes = settings->value_limit_bytes,
		.lease_prefixes = &settings->lease_prefixes,
		.counters = &worker->counters,
		.security = router->front.security,
		.print_stats = stats_print_group,
		.reset_stats = stats_reset,
	};
	event_loop_init(&worker->loop, &router->front, &worker->service, &worker->work_lock);
	worker->loop.connections.counters = &worker->counters;
}

int worker_watch_client(struct worker *worker, struct memlane_client *client, struct error *error) {
	if (event_loop_watch(&worker->loop, memlane_client_descriptor(client), EPOLLIN, 0))
		return 0;
	return error_set(error, -errno, "cannot watch a client: %m");
}

int worker_open(struct worker *worker, struct memlane_client *client, struct error *error) {
	worker->service.client = client;
	if (!event_loop_open(&worker->loop))
		return error_set(error, -errno, "cannot set up a worker: %m; lower --threads");
	return worker_watch_client(worker, client, error);
}

int worker_start(struct worker *worker, struct error *error) {
	int status = process_start_thread(&worker->id, run, worker, "router-worker", error);
	worker->started = status == 0;
	return status;
}

void worker_join(struct worker *worker) {
	if (worker->started)
		pthread_join(worker->id, NULL);
}

void worker_close(struct worker *worker) {
	event_loop_close(&worker->loop);
}
