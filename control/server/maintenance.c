// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that keeps the heartbeat going and frees what has expired.

#include "server/server.h"

#include "base/futex.h"
#include "reports/reports.h"

#include <systemd/sd-daemon.h>

int maintenance_run(struct server_thread *thread) {
	uint64_t watchdog_us = 0;
	bool watched = sd_watchdog_enabled(false, &watchdog_us) > 0;
	uint64_t next_report_ms = 0;
	uint64_t next_watchdog_ms = 0;
	while (!thread->stopping) {
		bool more = cache_tick(thread->cache_worker);
		uint64_t now_ms = clock_steady_ms();
		if (now_ms >= next_report_ms) {
			reports_tick(thread->server->service.reports);
			next_report_ms = now_ms + CACHE_TICK_MS;
		}
		if (watched && now_ms >= next_watchdog_ms) {
			sd_notify(false, "WATCHDOG=1");
			next_watchdog_ms = now_ms + watchdog_us / 1000 / 4;
		}
		if (!more)
			futex_wait(&thread->stopping, false, CACHE_TICK_MS);
	}
	return 0;
}
