// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// From retired to free. A chunk is reused only when no reader of either process can still hold it
// (invariant 1). tests/model checks this protocol.

#include "common/base/sanitizer.h"
#include "common/store/grace.h"
#include "store/crash_point.h"
#include "store/slab.h"

#include <urcu/urcu-qsbr.h>

// A burst takes microseconds. This allows for a data plane that shares its CPU.
#define STALL_MS 1000
// Chunks freed before the slab's lock is offered to others.
#define FREE_BATCH 1024

// The overflow slab follows the item slabs.
static struct slab *any_slab(struct heap *heap, unsigned position) {
	return position < heap_slab_count(heap) ? &heap->slabs[position] : &heap->overflow;
}

static bool gather_retired(struct heap *heap) {
	bool found = false;
	for (unsigned i = 0; i <= heap_slab_count(heap); i++) {
		struct slab *slab = any_slab(heap, i);
		if (gauge_get(&slab->retired_chunks) == 0)
			continue;
		slab_lock(slab);
		slab->waiting = slab->retired;
		slab->retired = (struct chunk_stack){0};
		slab_unlock(slab);
		found = true;
	}
	return found;
}

static void free_waiting(struct heap *heap, struct counters *counters) {
	for (unsigned i = 0; i <= heap_slab_count(heap); i++) {
		struct slab *slab = any_slab(heap, i);
		while (slab->waiting.count > 0) {
			uint32_t count = MIN(slab->waiting.count, FREE_BATCH);
			slab_lock_after_waiter(slab);
			for (uint32_t freed = 0; freed < count; freed++)
				slab_free(slab, chunk_stack_pop(slab, &slab->waiting));
			gauge_add(&slab->retired_chunks, -(int64_t)count);
			slab_unlock(slab);
		}
	}
	COUNT(counters, grace_periods);
}

static bool finish_grace_period(struct heap *heap, struct counters *counters, uint32_t timeout_ms) {
	bool done = grace_await(heap->store, timeout_ms);
	if (done)
		free_waiting(heap, counters);
	else if (!heap->stalled)
		COUNT(counters, grace_stalls);
	heap->stalled = !done;
	return done;
}

bool heap_reclaim(struct heap *heap, struct counters *counters) {
	fair_lock_after_waiter(&heap->reclaim_lock);
	bool moving = !heap->stalled || finish_grace_period(heap, counters, 0);
	if (moving && gather_retired(heap)) {
		// The two processes wait for their readers side by side.
		grace_request(heap->store);
		CRASH_POINT(grace_requested);
		urcu_qsbr_synchronize_rcu();
		sanitizer_acquire(heap);
		moving = finish_grace_period(heap, counters, STALL_MS);
	}
	fair_unlock(&heap->reclaim_lock);
	return moving;
}
