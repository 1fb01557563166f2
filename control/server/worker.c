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
#define IDLE_SWEEP_MS 500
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

static void wake_for_evictions(struct budget_account *account) {
	worker_wake((struct worker *)((char *)account - offsetof(struct worker, account)));
}

static void read_inbox(struct worker *worker) {
	int descriptors[EVENTS_PER_WAIT];
	ssize_t bytes = read(worker->inbox[0], descriptors, sizeof(descriptors));
	for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(descriptors[0]); i++)
		if (descriptors[i] != WAKE_UP)
			connection_open(worker, descriptors[i]);
}

static void dispatch(struct worker *worker, struct responder *responder, epoll_data_t source) {
	struct server *server = worker->thread.server;
	if (LIKELY(source.u64 > INBOX_EVENT))
		connection_take_turn(source.ptr);
	else if (source.u64 == INBOX_EVENT)
		read_inbox(worker);
	else
		responder_serve_socket(responder, &server->listeners.sockets[source.u64]);
	for (struct holding *holding;
	     (holding = budget_take_evicted(&server->budget, &worker->account)) != NULL;)
		connection_evict(connection_of_holding(holding));
}

static void sweep_idle(struct worker *worker, uint64_t *next_sweep_ms) {
	uint64_t now_ms = clock_steady_ms();
	if (now_ms < *next_sweep_ms)
		return;
	*next_sweep_ms = now_ms + IDLE_SWEEP_MS;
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

// Events are level-triggered and a turn is bounded, so epoll's own rotation keeps the turns fair.
static int serve(struct worker *worker, struct responder *responder) {
	const struct control_settings *settings = worker->thread.server->settings;
	uint64_t next_sweep_ms = 0;
	while (!worker->thread.stopping) {
		struct epoll_event events[EVENTS_PER_WAIT];
		int timeout_ms = settings->idle_timeout_s != 0 ? IDLE_SWEEP_MS : -1;
		thread_end_turn(&worker->thread);
		int count = epoll_wait(worker->poller, events, EVENTS_PER_WAIT, timeout_ms);
		int status = count < 0 && errno != EINTR ? -errno : 0;
		thread_begin_turn(&worker->thread);
		if (status < 0)
			return status;
		for (int i = 0; i < count; i++)
			dispatch(worker, responder, events[i].data);
		if (settings->idle_timeout_s != 0)
			sweep_idle(worker, &next_sweep_ms);
	}
	return 0;
}

static int run(struct server_thread *thread) {
	struct worker *worker = (struct worker *)thread;
	struct responder *responder = responder_create(thread, ORIGIN_SOCKET);
	if (responder == NULL)
		return -ENOMEM;
	int status = serve(worker, responder);
	while (!LIST_EMPTY(&worker->connections))
		connection_close(LIST_FIRST(&worker->connections));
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
	budget_account_init(&worker->account, wake_for_evictions);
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
	free(worker->input);
	buffer_free(&worker->output);
}
