// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/server.h"

#include "common/base/assertions.h"
#include "common/server/process.h"
#include "common/store/grace.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

bool thread_is_main(void) {
	return gettid() == getpid();
}

bool thread_is_working(const struct server_thread *thread) {
	return work_is_begun(&thread->work_lock);
}

void server_apply_settings(struct server *server) {
	ASSERT(thread_is_main());
	const struct control_settings *settings = server->settings;
	server->service.flush_disabled = settings->flush_disabled;
	server->service.dumps_disabled = settings->dumps_disabled;
	server->service.watch_disabled = settings->watch_disabled;
	server->service.udp_writes = settings->udp.writes;
	server->front.budget.limit_bytes = settings->serving.buffer_limit_bytes;
}

struct server_thread thread_of(struct server *server, int (*run)(struct server_thread *thread)) {
	return (struct server_thread){
		.server = server, .run = run, .work_lock = WORK_LOCK_INITIALIZER};
}

static void *thread_main(void *argument) {
	struct server_thread *thread = argument;
	int status = -ENOMEM;
	thread_begin_work(thread);
	thread->cache_worker = cache_worker_join(thread->server->service.cache);
	if (thread->cache_worker != NULL) {
		thread->counters = cache_worker_reader(thread->cache_worker)->counters;
		status = thread->run(thread);
		cache_worker_leave(thread->cache_worker);
	}
	thread_end_work(thread);
	if (status < 0) {
		log_error("a thread cannot go on: %s", strerror(-status));
		thread->server->failed = true;
		// The main thread takes the signal, and stops the other threads in order.
		kill(getpid(), SIGTERM);
	}
	return NULL;
}

int thread_start(struct server_thread *thread, const char *name, struct error *error) {
	int status = process_start_thread(&thread->id, thread_main, thread, name, error);
	thread->started = status == 0;
	return status;
}

void thread_join(struct server_thread *thread) {
	if (thread->started)
		pthread_join(thread->id, NULL);
}

void thread_end_work(struct server_thread *thread) {
	// A thread that slept while online would hold up every grace period.
	ASSERT(!thread_is_online());
	work_end(&thread->work_lock);
}

void thread_begin_work(struct server_thread *thread) {
	ASSERT(!thread_is_online());
	work_begin(&thread->work_lock);
}
