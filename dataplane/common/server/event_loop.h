// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A worker's epoll loop: its connections, their timers, and the pipe through which the main thread
// sends it new ones.

#pragma once

#include "common/server/connection.h"

#define WATCH_LIMIT LISTENER_LIMIT

struct event_loop {
	int pipe[2]; // carries new connections' descriptors, and -1 for a mere wake-up
	// Writer: the worker.
	struct connection_set connections;
	uint64_t next_retry_ms;
	uint64_t next_timeout_check_ms;
};

// After this, the loop can be closed even if it was never opened.
void event_loop_init(struct event_loop *loop, struct front_end *front, void *service,
		     struct work_lock *work_lock);
// These two return false with errno set. `number` is below WATCH_LIMIT, and comes back to the
// handler whenever the descriptor has one of epoll's `events`.
bool event_loop_open(struct event_loop *loop);
bool event_loop_watch(struct event_loop *loop, int descriptor, uint32_t events, size_t number);
// No connection is left.
void event_loop_close(struct event_loop *loop);

// These two are for other threads. The first makes the worker go round its loop once.
void event_loop_wake(struct event_loop *loop);
// False if the pipe is full.
bool event_loop_add_connection(struct event_loop *loop, int descriptor);

typedef void watch_handler(void *context, size_t number);

// Sleeps without the work lock for at most `wait_ms`, or -1 for no limit, and handles what has
// happened. Returns the number of events, or a negative errno.
int event_loop_pass(struct event_loop *loop, int wait_ms, watch_handler *handle, void *context);
// Opens some of the connections that are in the pipe. False if it was empty.
bool event_loop_read_pipe(struct event_loop *loop);
