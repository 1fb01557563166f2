// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/worker.h"

#include "common/base/assertions.h"
#include "common/store/grace.h"
#include "server/client_session.h"
#include "server/udp_socket.h"

#include <errno.h>
#include <sys/epoll.h>

static void serve_udp(void *argument, size_t number) {
	struct worker *worker = argument;
	udp_socket_serve(worker->udp, &worker->thread.server->front.listeners.sockets[number]);
}

static void wake_watcher(void *connection) {
	connection_resume(connection);
}

static int serve(struct worker *worker) {
	int status = 0;
	int wait_ms = -1;
	while (!worker->thread.stopping && status >= 0) {
		// A thread that slept while online would hold up every grace period.
		ASSERT(!thread_is_online());
		status = event_loop_pass(&worker->loop, wait_ms, serve_udp, worker);
		wait_ms = sessions_wake_watchers(&worker->thread.server->service,
						 worker->thread.cache_worker, wake_watcher);
	}
	return MIN(status, 0);
}

static void resume_connections(struct worker *worker) {
	for (struct suspended_connection *next; (next = suspended_list_pop(&worker->suspended));) {
		client_session_resume(&worker->loop.connections, next);
		suspended_destroy(next);
	}
}

static void suspend_connections(struct worker *worker) {
	while (event_loop_read_pipe(&worker->loop))
		continue;
	while (!LIST_EMPTY(&worker->loop.connections.all)) {
		struct suspended_connection *suspended =
			client_session_suspend(LIST_FIRST(&worker->loop.connections.all));
		if (suspended != NULL)
			SLIST_INSERT_HEAD(&worker->suspended, suspended, link);
		else
			worker->thread.server->failed = true;
	}
}

static int run(struct server_thread *thread) {
	struct worker *worker = (struct worker *)thread;
	worker->loop.connections.counters = thread->counters;
	worker->udp = udp_socket_path_create(thread);
	if (worker->udp == NULL)
		return -ENOMEM;
	resume_connections(worker);
	int status = serve(worker);
	suspend_connections(worker);
	udp_socket_path_destroy(worker->udp);
	return status;
}

void worker_init(struct worker *worker, struct server *server) {
	*worker = (struct worker){.thread = thread_of(server, run)};
	event_loop_init(&worker->loop, &server->front, &worker->thread, &worker->thread.work_lock);
}

int worker_open(struct worker *worker, struct error *error) {
	const struct listeners *listeners = &worker->thread.server->front.listeners;
	bool ready = event_loop_open(&worker->loop);
	// Every worker polls every UDP socket. With EPOLLEXCLUSIVE a datagram wakes only one of
	// them.
	for (size_t i = 0; i < listeners->count && ready; i++)
		if (listeners->sockets[i].type == SOCK_DGRAM)
			ready = event_loop_watch(&worker->loop, listeners->sockets[i].descriptor,
						 EPOLLIN | EPOLLEXCLUSIVE, i);
	return ready ? 0 : error_set(error, -errno, "cannot set up a worker: %m; lower --threads");
}

void worker_stop(struct worker *worker) {
	worker->thread.stopping = true;
	if (worker->thread.started)
		event_loop_wake(&worker->loop);
}

void worker_close(struct worker *worker) {
	suspended_list_clear(&worker->suspended);
	event_loop_close(&worker->loop);
}
