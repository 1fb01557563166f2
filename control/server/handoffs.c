// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The thread that answers the requests which lcores cannot, since they need a write.

#include "server/responder.h"

#include <errno.h>

// Lcores wake the thread. This only bounds the cost of a wake-up that a dying one never sent.
#define SLEEP_LIMIT_MS 100

int handoffs_run(struct server_thread *thread) {
	const struct store *store = cache_store(thread->server->service.cache);
	struct responder *responder = responder_create(thread, ORIGIN_HANDOFF);
	if (responder == NULL)
		return -ENOMEM;
	while (!thread->stopping) {
		bool busy = false;
		for (uint32_t lane = 0; lane < store->geometry.lane_count; lane++)
			busy |= responder_serve_lane(responder, &store->lanes[lane]);
		thread_end_turn(thread);
		if (!busy)
			store_await_handoffs(store, SLEEP_LIMIT_MS);
		thread_begin_turn(thread);
	}
	responder_destroy(responder);
	return 0;
}
