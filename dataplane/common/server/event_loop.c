// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/event_loop.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"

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
// An epoll event carries a pointer to a connection, or else a number too small to be a pointer: one
// that event_loop_watch() was given, or this one for the pipe.
#define PIPE_EVENT WATCH_LIMIT

void event_loop_init(struct event_loop *loop, struct front_end *front, void *service,
		     struct work_lock *work_lock) {
	*loop = (struct event_loop){
		.pipe = {-1, -1},
		.connections = {front, service, work_lock, .epoll = -1},
	};
}

bool event_loop_watch(struct event_loop *loop, int descriptor, uint32_t events, size_t number) {
	ASSERT(number <= PIPE_EVENT);
	struct epoll_event event = {events, {.u64 = number}};
	return epoll_ctl(loop->connections.epoll, EPOLL_CTL_ADD, descriptor, &event) == 0;
}

bool event_loop_open(struct event_loop *loop) {
	return connection_set_open(&loop->connections) &&
	       pipe2(loop->pipe, O_NONBLOCK | O_CLOEXEC) == 0 &&
	       event_loop_watch(loop, loop->pipe[0], EPOLLIN, PIPE_EVENT);
}

void event_loop_close(struct event_loop *loop) {
	for (size_t i = 0; i < ARRAY_LENGTH(loop->pipe); i++)
		if (loop->pipe[i] >= 0)
			close(loop->pipe[i]);
	connection_set_close(&loop->connections);
}

bool event_loop_add_connection(struct event_loop *loop, int descriptor) {
	return write(loop->pipe[1], &descriptor, sizeof(descriptor)) == sizeof(descriptor);
}

// If the pipe is full, the worker is about to wake anyway.
void event_loop_wake(struct event_loop *loop) {
	event_loop_add_connection(loop, WAKE_UP);
}

bool event_loop_read_pipe(struct event_loop *loop) {
	int descriptors[EVENTS_PER_WAIT];
	ssize_t bytes = read(loop->pipe[0], descriptors, sizeof(descriptors));
	for (ssize_t i = 0; i < bytes / (ssize_t)sizeof(descriptors[0]); i++)
		if (descriptors[i] != WAKE_UP)
			connection_open(&loop->connections, descriptors[i]);
	return bytes > 0;
}

static void for_each_buffering(struct event_loop *loop,
			       void (*act)(struct connection *connection)) {
	for (struct connection *connection = LIST_FIRST(&loop->connections.buffering), *next;
	     connection != NULL; connection = next) {
		next = LIST_NEXT(connection, buffering_link);
		act(connection);
	}
}

static void close_idle(struct event_loop *loop) {
	uint64_t timeout_ms = loop->connections.front->settings->idle_timeout_s * 1000;
	for (struct connection *connection = LIST_FIRST(&loop->connections.all), *next;
	     connection != NULL; connection = next) {
		next = LIST_NEXT(connection, link);
		if (connection->status != SESSION_WAITING &&
		    connection_idle_ms(connection) > timeout_ms) {
			COUNT(loop->connections.counters, idle_kicks);
			connection->close_reason = CLOSE_IDLE_TIMEOUT;
			connection_close(connection);
		}
	}
}

// -1 while the worker has nothing to do without an event.
static int timer_interval_ms(const struct event_loop *loop) {
	if (loop->connections.has_waiters)
		return RETRY_MS;
	bool closes_idle = loop->connections.front->settings->idle_timeout_s != 0;
	return closes_idle || !LIST_EMPTY(&loop->connections.buffering) ? TIMEOUT_CHECK_MS : -1;
}

static void run_timers(struct event_loop *loop) {
	struct front_end *front = loop->connections.front;
	uint64_t now_ms = clock_steady_ms();
	if (loop->connections.has_waiters && now_ms >= loop->next_retry_ms) {
		loop->next_retry_ms = now_ms + RETRY_MS;
		loop->connections.has_waiters = false;
		budget_grant(&front->budget, front_end_copied_bytes(front));
		for_each_buffering(loop, connection_retry);
	}
	if (now_ms >= loop->next_timeout_check_ms) {
		loop->next_timeout_check_ms = now_ms + TIMEOUT_CHECK_MS;
		for_each_buffering(loop, connection_check_stall);
		if (front->settings->idle_timeout_s != 0)
			close_idle(loop);
	}
}

// No connection can starve the others: a turn is bounded, and epoll moves a level-triggered event
// that it has reported to the back of its list.
int event_loop_pass(struct event_loop *loop, int wait_ms, watch_handler *handle, void *context) {
	struct epoll_event events[EVENTS_PER_WAIT];
	int timer_ms = timer_interval_ms(loop);
	if (wait_ms < 0 || (timer_ms >= 0 && timer_ms < wait_ms))
		wait_ms = timer_ms;
	work_end(loop->connections.work_lock);
	int count = epoll_wait(loop->connections.epoll, events, EVENTS_PER_WAIT, wait_ms);
	int status = count < 0 && errno != EINTR ? -errno : 0;
	loop->connections.woke_ns = clock_steady_ns();
	work_begin(loop->connections.work_lock);
	if (status < 0)
		return status;
	for (int i = 0; i < count; i++) {
		epoll_data_t source = events[i].data;
		if (LIKELY(source.u64 > PIPE_EVENT))
			connection_take_turn(source.ptr);
		else if (source.u64 == PIPE_EVENT)
			event_loop_read_pipe(loop);
		else
			handle(context, source.u64);
	}
	if (timer_ms >= 0)
		run_timers(loop);
	return MAX(count, 0);
}
