// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "udp/responder.h"

#include "common/base/assertions.h"
#include "common/store/grace.h"
#include "udp/stages.h"

#include <stdlib.h>

struct responder_memory *responder_memory_create(void) {
	return malloc(sizeof(struct responder_memory));
}

// True if a request went to the control plane.
static bool serve_admitted(struct responder *responder, struct batch admitted) {
	struct lookup *lookups = responder->memory->lookups;
	bool handed_off = false;
	while (admitted.first < admitted.end) {
		struct batch batch = stage_scan(responder, admitted);
		const struct lookup *lookups_end = batch.end[-1].reads_end[-1].lookups_end;
		lookups_find(&responder->reader, lookups, (size_t)(lookups_end - lookups));
		handed_off |= stage_answer(responder, batch);
		stage_seal(responder, batch);
		admitted.first = batch.end;
	}
	return handed_off;
}

// While the control plane is silent, no delete can reach the store. Once it has retired the store,
// deletes go to a new one. Either way our values may be stale, so we answer nothing (invariant 2).
static bool store_is_current(const struct responder *responder) {
	const struct reader *reader = &responder->reader;
	return !store_is_discarded(reader->store) &&
	       store_silence_ms(reader->store, reader->now_ms) <=
		       responder->service->silence_limit_ms;
}

static void drop_burst(struct responder *responder, struct frame *frames, size_t count,
		       enum counter reason) {
	counter_add(&responder->reader.counters->named[reason], count);
	for (size_t i = 0; i < count; i++)
		frames[i].length = 0;
}

void responder_serve(struct responder *responder, struct frame *frames, size_t count) {
	// Offline, an item could be reused while its value is being copied (invariant 1).
	DEBUG_ASSERT(thread_is_online());
	DEBUG_ASSERT(count <= SERVED_FRAMES);
	reader_refresh(&responder->reader);
	COUNT_MANY(responder->reader.counters, udp_requests, count);
	if (UNLIKELY(!store_is_current(responder)))
		return drop_burst(responder, frames, count, COUNTER_udp_dropped_control_silent);
	if (UNLIKELY(!udp_acl_is_strict_enough(&responder->service->acl, responder->reader.store)))
		return drop_burst(responder, frames, count, COUNTER_udp_dropped_not_allowed);
	if (serve_admitted(responder, stage_admit(responder, frames, count)))
		store_wake_handoff_consumer(responder->reader.store);
}
