// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/maintenance.h"

#include "common/base/futex.h"
#include "server/pause.h"
#include "stats/stats.h"

#include <systemd/sd-daemon.h>

#define OUTAGE_CHECK_MS 50

// The thread has ended its work.
static bool work_alone(struct server_thread *thread) {
	struct server *server = thread->server;
	pthread_mutex_lock(&server->change_lock);
	pause_threads(server);
	bool more = cache_use_pause(thread->cache_worker);
	unpause_threads(server);
	pthread_mutex_unlock(&server->change_lock);
	return more;
}

int maintenance_run(struct server_thread *thread) {
	uint64_t watchdog_us = 0;
	bool has_watchdog = sd_watchdog_enabled(false, &watchdog_us) > 0;
	uint64_t next_samples_ms = 0;
	uint64_t next_watchdog_ms = 0;
	uint64_t next_outage_check_ms = 0;
	while (!thread->stopping) {
		uint64_t now_ms = clock_steady_ms();
		if (now_ms >= next_outage_check_ms) {
			outage_watch_check(&thread->server->outage_watch, thread->cache_worker);
			next_outage_check_ms = now_ms + OUTAGE_CHECK_MS;
		}
		bool more = cache_tick(thread->cache_worker);
		if (now_ms >= next_samples_ms) {
			stats_tick(thread->server->service.stats);
			next_samples_ms = now_ms + CACHE_TICK_MS;
		}
		if (has_watchdog && now_ms >= next_watchdog_ms) {
			sd_notify(false, "WATCHDOG=1");
			next_watchdog_ms = now_ms + watchdog_us / 1000 / 4;
		}
		bool needs_pause = cache_needs_pause(thread->server->service.cache);
		thread_end_work(thread);
		if (needs_pause)
			more = work_alone(thread);
		if (!more)
			futex_wait(&thread->stopping, false, CACHE_TICK_MS);
		thread_begin_work(thread);
	}
	return 0;
}
