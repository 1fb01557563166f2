// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that keeps the heartbeat going and frees what has expired.

#include "server/server.h"

#include "cache/operations.h"
#include "reports/reports.h"

#include <systemd/sd-daemon.h>

// Where TCP passes through the data plane, deletes are lost whenever its port is away, just as they
// are while no control plane runs.
static void flush_after_write_outage(const struct server_thread *thread) {
	const struct store *store = cache_store(thread->server->service.cache);
	_Atomic uint64_t *shared_ms = &store->header->dataplane.writes_reached_ms;
	uint64_t limit_ms = thread->server->settings->cache.cold_after_s * 1000;
	uint64_t reached_ms = *shared_ms;
	if (limit_ms == 0 || reached_ms == 0 || store_now_ms(store) <= reached_ms + limit_ms)
		return;
	cache_worker_begin(thread->cache_worker);
	cache_flush(thread->cache_worker, 0);
	cache_worker_end(thread->cache_worker);
	log_warning("writes have had no way through the data plane for longer than --cold-after "
		    "allows; the cache has been emptied");
	// Only now, so that a kill cannot lose the flush.
	atomic_compare_exchange_strong(shared_ms, &reached_ms, 0);
}

int maintenance_run(struct server_thread *thread) {
	uint64_t watchdog_us = 0;
	bool watched = sd_watchdog_enabled(false, &watchdog_us) > 0;
	uint64_t next_report_ms = 0;
	uint64_t next_watchdog_ms = 0;
	while (!thread->stopping) {
		flush_after_write_outage(thread);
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
		thread_end_turn(thread);
		if (!more)
			futex_wait(&thread->stopping, false, CACHE_TICK_MS);
		thread_begin_turn(thread);
	}
	return 0;
}
