// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/pause.h"

#include "server/worker.h"

static void for_each_thread(struct server *server, void (*act)(struct work_lock *lock)) {
	for (size_t i = 0; i < server->settings->serving.threads; i++)
		act(&server->workers[i].thread.work_lock);
	act(&server->handoffs->work_lock);
	act(&server->monitoring->work_lock);
	// This thread is paused last, since a write may be waiting for memory that it reclaims.
	act(&server->maintenance->work_lock);
}

void pause_threads(struct server *server) {
	for_each_thread(server, work_pause);
}

void unpause_threads(struct server *server) {
	for_each_thread(server, work_unpause);
}
