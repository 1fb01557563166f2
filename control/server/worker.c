// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/worker.h"

#include "server/connection.h"
#include "server/responder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENTS_PER_WAIT 64
#define SWEEP_MS 500
// How often the connections that wait for memory are looked at.
#define RETRY_MS 10
#define WAKE_UP (-1)
// An event carries a connection's address, or else a number too small to be one: a listener's
// position, or this.
#define INBOX_EVENT LISTENER_LIMIT

bool worker_deliver(struct worker *worker, int descriptor) {
	return write(worker->inbox[1], &descriptor, sizeof(descriptor)) == sizeof(descriptor);
}

// If the inbox is full, the worker is about to wake anyway.
void worker_wake(struct worker *worker) {
	worker_deliver(worker, WAKE_UP);
}

// False if it was empty.
static bool read_inbox(struct worker *worker) {
	int descriptors[EVENTS_PER_WAIT];
	ssize_t bytes = read(worker->inbox[0], descriptors, sizeof(descriptors));
	for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(descriptors[0]); i++)
		if (descriptors[i] != WAKE_UP)
			connection_open(worker, descriptors[i]);
	return bytes > 0;
}

static void dispatch(struct worker *worker, struct responder *responder, epoll_data_t source) {
	struct server *server = worker->thread.server;
	if (LIKELY(source.u64 > INBOX_EVENT))
		connection_take_turn(source.ptr);
	else if (source.u64 == INBOX_EVENT)
		read_inbox(worker);
	else
		responder_serve_socket(responder, &server->listeners.sockets[source.u64]);
}

static void for_each_holder(struct worker *worker, void (*act)(struct connection *connection)) {
	for (struct connection *connection = LIST_FIRST(&worker->holders), *next;
	     connection != NULL; connection = next) {
		next = LIST_NEXT(connection, holder_link);
		act(connection);
	}
}

static void close_idle(struct worker *worker) {
	uint64_t timeout_ms = worker->thread.server->settings->idle_timeout_s * 1000;
	for (struct connection *connection = LIST_FIRST(&worker->connections), *next;
	     connection != NULL; connection = next) {
		next = LIST_NEXT(connection, link);
		if (connection_idle_ms(connection) > timeout_ms) {
			COUNT(worker->thread.counters, idle_kicks);
			connection_close(connection);
		}
	}
}

// -1 while the worker has nothing to do without an event.
static int timer_interval_ms(const struct worker *worker) {
	if (worker->has_waiters)
		return RETRY_MS;
	bool closes_idle = worker->thread.server->settings->idle_timeout_s != 0;
	return closes_idle || !LIST_EMPTY(&worker->holders) ? SWEEP_MS : -1;
}

static void run_timers(struct worker *worker) {
	struct server *server = worker->thread.server;
	uint64_t now_ms = clock_steady_ms();
	if (worker->has_waiters && now_ms >= worker->next_retry_ms) {
		worker->next_retry_ms = now_ms + RETRY_MS;
		worker->has_waiters = false;
		budget_grant(&server->budget, value_refs_copied_bytes(server->service.cache));
		for_each_holder(worker, connection_retry);
	}
	if (now_ms >= worker->next_sweep_ms) {
		worker->next_sweep_ms = now_ms + SWEEP_MS;
		for_each_holder(worker, connection_check_stall);
		if (server->settings->idle_timeout_s != 0)
			close_idle(worker);
	}
}

// Events are level-triggered and a turn is bounded, so epoll's own rotation keeps the turns fair.
static int serve(struct worker *worker, struct responder *responder) {
	while (!worker->thread.stopping) {
		struct epoll_event events[EVENTS_PER_WAIT];
		int timeout_ms = timer_interval_ms(worker);
		thread_end_turn(&worker->thread);
		int count = epoll_wait(worker->poller, events, EVENTS_PER_WAIT, timeout_ms);
		int status = count < 0 && errno != EINTR ? -errno : 0;
		thread_begin_turn(&worker->thread);
		if (status < 0)
			return status;
		for (int i = 0; i < count; i++)
			dispatch(worker, responder, events[i].data);
		if (timeout_ms >= 0)
			run_timers(worker);
	}
	return 0;
}

static void resume_connections(struct worker *worker) {
	for (struct suspended_connection *next; (next = suspended_pop(&worker->suspended));) {
		connection_resume(worker, next);
		suspended_destroy(next);
	}
}

static void suspend_connections(struct worker *worker) {
	while (read_inbox(worker))
		continue;
	while (!LIST_EMPTY(&worker->connections)) {
		struct suspended_connection *suspended =
			connection_suspend(LIST_FIRST(&worker->connections));
		if (suspended != NULL)
			SLIST_INSERT_HEAD(&worker->suspended, suspended, link);
		else
			worker->thread.server->failed = true;
	}
}

static int run(struct server_thread *thread) {
	struct worker *worker = (struct worker *)thread;
	struct responder *responder = responder_create(thread, ORIGIN_SOCKET);
	if (responder == NULL)
		return -ENOMEM;
	resume_connections(worker);
	int status = serve(worker, responder);
	suspend_connections(worker);
	responder_destroy(responder);
	return status;
}

void worker_init(struct worker *worker, struct server *server) {
	*worker = (struct worker){
		.thread = thread_of(server, run),
		.poller = -1,
		.inbox = {-1, -1},
		.connections_lock = PTHREAD_MUTEX_INITIALIZER,
		.output = buffer_growing(connection_limit_bytes(server->settings)),
	};
}

static bool watch(const struct worker *worker, int descriptor, uint64_t number) {
	// A datagram wakes one worker, not all.
	struct epoll_event event = {EPOLLIN | EPOLLEXCLUSIVE, {.u64 = number}};
	return epoll_ctl(worker->poller, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

int worker_open(struct worker *worker, struct error *error) {
	const struct listeners *listeners = &worker->thread.server->listeners;
	worker->input = malloc(WORKER_INPUT_BYTES);
	worker->poller = epoll_create1(EPOLL_CLOEXEC);
	bool ready = worker->input != NULL && worker->poller >= 0 &&
		     pipe2(worker->inbox, O_NONBLOCK | O_CLOEXEC) == 0 &&
		     watch(worker, worker->inbox[0], INBOX_EVENT);
	for (size_t i = 0; i < listeners->count && ready; i++)
		if (listeners->sockets[i].type == SOCK_DGRAM)
			ready = watch(worker, listeners->sockets[i].descriptor, i);
	return ready ? 0 : error_set(error, -errno, "cannot set up a worker: %m; lower --threads");
}

void worker_stop(struct worker *worker) {
	worker->thread.stopping = true;
	if (worker->thread.started)
		worker_wake(worker);
}

void worker_close(struct worker *worker) {
	const int descriptors[] = {worker->poller, worker->inbox[0], worker->inbox[1]};
	for (size_t i = 0; i < ARRAY_LENGTH(descriptors); i++)
		if (descriptors[i] >= 0)
			close(descriptors[i]);
	suspended_list_clear(&worker->suspended);
	free(worker->input);
	buffer_free(&worker->output);
}
