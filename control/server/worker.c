// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/worker.h"

#include "server/udp_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

#define EVENTS_PER_WAIT 64
// How often connections are checked for stalls and for --idle-timeout.
#define TIMEOUT_CHECK_MS 500
// How often the connections that wait for memory are looked at.
#define RETRY_MS 10
#define WAKE_UP (-1)
// An epoll event carries a pointer to a connection, or else a number too small to be a pointer: the
// index of a UDP listener, or this one for the pipe.
#define PIPE_EVENT LISTENER_LIMIT

bool worker_add_connection(struct worker *worker, int descriptor) {
	return write(worker->pipe[1], &descriptor, sizeof(descriptor)) == sizeof(descriptor);
}

// If the pipe is full, the worker is about to wake anyway.
void worker_wake(struct worker *worker) {
	worker_add_connection(worker, WAKE_UP);
}

// False if it was empty.
static bool read_pipe(struct worker *worker) {
	int descriptors[EVENTS_PER_WAIT];
	ssize_t bytes = read(worker->pipe[0], descriptors, sizeof(descriptors));
	for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(descriptors[0]); i++)
		if (descriptors[i] != WAKE_UP)
			connection_open(&worker->connections, descriptors[i]);
	return bytes > 0;
}

static void dispatch(struct worker *worker, struct udp_socket_path *udp, epoll_data_t source) {
	struct server *server = worker->thread.server;
	if (LIKELY(source.u64 > PIPE_EVENT))
		connection_take_turn(source.ptr);
	else if (source.u64 == PIPE_EVENT)
		read_pipe(worker);
	else
		udp_socket_serve(udp, &server->listeners.sockets[source.u64]);
}

static void for_each_buffering(struct worker *worker, void (*act)(struct connection *connection)) {
	for (struct connection *connection = LIST_FIRST(&worker->connections.buffering), *next;
	     connection != NULL; connection = next) {
		next = LIST_NEXT(connection, buffering_link);
		act(connection);
	}
}

static void close_idle(struct worker *worker) {
	uint64_t timeout_ms = worker->thread.server->settings->idle_timeout_s * 1000;
	for (struct connection *connection = LIST_FIRST(&worker->connections.all), *next;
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
	if (worker->connections.has_waiters)
		return RETRY_MS;
	bool closes_idle = worker->thread.server->settings->idle_timeout_s != 0;
	return closes_idle || !LIST_EMPTY(&worker->connections.buffering) ? TIMEOUT_CHECK_MS : -1;
}

static void run_timers(struct worker *worker) {
	struct server *server = worker->thread.server;
	uint64_t now_ms = clock_steady_ms();
	if (worker->connections.has_waiters && now_ms >= worker->next_retry_ms) {
		worker->next_retry_ms = now_ms + RETRY_MS;
		worker->connections.has_waiters = false;
		budget_grant(&server->budget, value_refs_copied_bytes(server->service.cache));
		for_each_buffering(worker, connection_retry);
	}
	if (now_ms >= worker->next_timeout_check_ms) {
		worker->next_timeout_check_ms = now_ms + TIMEOUT_CHECK_MS;
		for_each_buffering(worker, connection_check_stall);
		if (server->settings->idle_timeout_s != 0)
			close_idle(worker);
	}
}

// No connection can starve the others: a turn is bounded, and epoll moves a level-triggered event
// that it has reported to the back of its list.
static int serve(struct worker *worker, struct udp_socket_path *udp) {
	while (!worker->thread.stopping) {
		struct epoll_event events[EVENTS_PER_WAIT];
		int timeout_ms = timer_interval_ms(worker);
		thread_end_work(&worker->thread);
		int count =
			epoll_wait(worker->connections.epoll, events, EVENTS_PER_WAIT, timeout_ms);
		int status = count < 0 && errno != EINTR ? -errno : 0;
		thread_begin_work(&worker->thread);
		if (status < 0)
			return status;
		for (int i = 0; i < count; i++)
			dispatch(worker, udp, events[i].data);
		if (timeout_ms >= 0)
			run_timers(worker);
	}
	return 0;
}

static void resume_connections(struct worker *worker) {
	for (struct suspended_connection *next; (next = suspended_list_pop(&worker->suspended));) {
		connection_resume(&worker->connections, next);
		suspended_destroy(next);
	}
}

static void suspend_connections(struct worker *worker) {
	while (read_pipe(worker))
		continue;
	while (!LIST_EMPTY(&worker->connections.all)) {
		struct suspended_connection *suspended =
			connection_suspend(LIST_FIRST(&worker->connections.all));
		if (suspended != NULL)
			SLIST_INSERT_HEAD(&worker->suspended, suspended, link);
		else
			worker->thread.server->failed = true;
	}
}

static int run(struct server_thread *thread) {
	struct worker *worker = (struct worker *)thread;
	struct udp_socket_path *udp = udp_socket_path_create(thread);
	if (udp == NULL)
		return -ENOMEM;
	resume_connections(worker);
	int status = serve(worker, udp);
	suspend_connections(worker);
	udp_socket_path_destroy(udp);
	return status;
}

void worker_init(struct worker *worker, struct server *server) {
	*worker = (struct worker){
		.thread = thread_of(server, run),
		.pipe = {-1, -1},
		.connections.epoll = -1,
	};
}

static bool add_to_epoll(const struct worker *worker, int descriptor, uint64_t number) {
	// Every worker polls every UDP socket. With EPOLLEXCLUSIVE a datagram wakes only one of
	// them.
	struct epoll_event event = {EPOLLIN | EPOLLEXCLUSIVE, {.u64 = number}};
	return epoll_ctl(worker->connections.epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

int worker_open(struct worker *worker, struct error *error) {
	const struct listeners *listeners = &worker->thread.server->listeners;
	bool ready = connection_set_open(&worker->connections, &worker->thread) &&
		     pipe2(worker->pipe, O_NONBLOCK | O_CLOEXEC) == 0 &&
		     add_to_epoll(worker, worker->pipe[0], PIPE_EVENT);
	for (size_t i = 0; i < listeners->count && ready; i++)
		if (listeners->sockets[i].type == SOCK_DGRAM)
			ready = add_to_epoll(worker, listeners->sockets[i].descriptor, i);
	return ready ? 0 : error_set(error, -errno, "cannot set up a worker: %m; lower --threads");
}

void worker_stop(struct worker *worker) {
	worker->thread.stopping = true;
	if (worker->thread.started)
		worker_wake(worker);
}

void worker_close(struct worker *worker) {
	for (size_t i = 0; i < ARRAY_LENGTH(worker->pipe); i++)
		if (worker->pipe[i] >= 0)
			close(worker->pipe[i]);
	suspended_list_clear(&worker->suspended);
	connection_set_close(&worker->connections);
}
