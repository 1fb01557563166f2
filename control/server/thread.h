// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A thread that is a worker of the cache for as long as it runs.

#pragma once

#include "cache/cache.h"
#include "common/base/futex.h"

#include <pthread.h>

struct server;

struct server_thread {
	struct server *server;
	// Returns 0 once `stopping` is set, or a negative errno if it cannot go on.
	int (*run)(struct server_thread *thread);
	struct cache_worker *cache_worker;
	struct counters *counters;
	_Atomic uint32_t stopping; // a futex; writer: the main thread
	_Atomic uint32_t held; // likewise
	pthread_mutex_t turn_lock; // the thread has it except while it sleeps or yields
	pthread_t id;
	bool started;
};

struct server_thread thread_of(struct server *server, int (*run)(struct server_thread *thread));
int thread_start(struct server_thread *thread, const char *name, struct error *error);
void thread_join(struct server_thread *thread);

// The main thread may change the settings while it holds every other thread.
void thread_hold(struct server_thread *thread);
void thread_release(struct server_thread *thread);

// A thread brackets each sleep with these two, and passes through them at every turn even if it
// does not sleep. It is offline and has no other lock.
static inline void thread_end_turn(struct server_thread *thread) {
	pthread_mutex_unlock(&thread->turn_lock);
}

static inline void thread_begin_turn(struct server_thread *thread) {
	// A mutex is not fair: without this, a busy thread would take it back every time.
	while (UNLIKELY(thread->held))
		futex_wait(&thread->held, true, CACHE_TICK_MS);
	pthread_mutex_lock(&thread->turn_lock);
}
