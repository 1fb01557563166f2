// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/server.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

struct server_thread thread_of(struct server *server, int (*run)(struct server_thread *thread)) {
	return (struct server_thread){
		.server = server, .run = run, .turn_lock = PTHREAD_MUTEX_INITIALIZER};
}

static void *thread_main(void *argument) {
	struct server_thread *thread = argument;
	int status = -ENOMEM;
	thread_begin_turn(thread);
	thread->cache_worker = cache_worker_join(thread->server->service.cache);
	if (thread->cache_worker != NULL) {
		thread->counters = cache_worker_reader(thread->cache_worker)->counters;
		status = thread->run(thread);
		cache_worker_leave(thread->cache_worker);
	}
	thread_end_turn(thread);
	if (status < 0) {
		log_error("a thread cannot go on: %s", strerror(-status));
		thread->server->failed = true;
		kill(getpid(), SIGTERM);
	}
	return NULL;
}

int thread_start(struct server_thread *thread, const char *name, struct error *error) {
	int failure = pthread_create(&thread->id, NULL, thread_main, thread);
	if (failure != 0)
		return error_set(error, -failure, "cannot start a thread: %s; lower --threads",
				 strerror(failure));
	thread->started = true;
	pthread_setname_np(thread->id, name);
	return 0;
}

void thread_join(struct server_thread *thread) {
	if (thread->started)
		pthread_join(thread->id, NULL);
}

void thread_hold(struct server_thread *thread) {
	thread->held = true;
	pthread_mutex_lock(&thread->turn_lock);
}

void thread_release(struct server_thread *thread) {
	thread->held = false;
	pthread_mutex_unlock(&thread->turn_lock);
	futex_wake(&thread->held);
}
