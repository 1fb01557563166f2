// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that keeps the heartbeat going and frees what has expired.

#include "server/server.h"

#include "server/outage.h"
#include "stats/reports.h"

#include <systemd/sd-daemon.h>

#define OUTAGE_CHECK_MS 50

int maintenance_run(struct server_thread *thread) {
	uint64_t watchdog_us = 0;
	bool watched = sd_watchdog_enabled(false, &watchdog_us) > 0;
	uint64_t next_report_ms = 0;
	uint64_t next_watchdog_ms = 0;
	uint64_t next_outage_check_ms = 0;
	while (!thread->stopping) {
		uint64_t now_ms = clock_steady_ms();
		if (now_ms >= next_outage_check_ms) {
			outage_check(thread->server, thread->cache_worker);
			next_outage_check_ms = now_ms + OUTAGE_CHECK_MS;
		}
		bool more = cache_tick(thread->cache_worker);
		if (now_ms >= next_report_ms) {
			reports_tick(thread->server->service.reports);
			next_report_ms = now_ms + CACHE_TICK_MS;
		}
		if (watched && now_ms >= next_watchdog_ms) {
			sd_notify(false, "WATCHDOG=1");
			next_watchdog_ms = now_ms + watchdog_us / 1000 / 4;
		}
		thread_end_turn(thread);
		if (!more)
			futex_wait(&thread->stopping, false, CACHE_TICK_MS);
		thread_begin_turn(thread);
	}
	return 0;
}
