// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The holder of reclaim_lock moves each slab's retired chunks to its waiting stack, waits for the
// readers, and frees that stack. Chunks that are retired meanwhile wait for the next grace period.

#include "store/reclaim.h"

#include "common/base/sanitizer.h"
#include "common/store/grace.h"
#include "store/chain_walk.h"
#include "store/crash_point.h"

// How long to wait for the data plane. An lcore's burst takes microseconds, but it may have to
// share its CPU.
#define STALL_MS 1000
// Chunks that are freed before the slab's lock is offered to other threads.
#define FREE_BATCH 1024

// The overflow slab follows the item slabs.
static struct slab *any_slab(struct heap *heap, unsigned position) {
	return position < heap_slab_count(heap) ? &heap->slabs[position] : &heap->overflow;
}

// False if nothing is retired.
static bool gather_retired(struct heap *heap) {
	lock_take(&heap->page_lock);
	heap->first_waiting_page = heap->first_retired_page;
	heap->first_retired_page = 0;
	lock_release(&heap->page_lock);
	bool found = heap->first_waiting_page != 0;
	for (unsigned i = 0; i <= heap_slab_count(heap); i++) {
		struct slab *slab = any_slab(heap, i);
		if (gauge_get(&slab->retired_chunks) == 0)
			continue;
		lock_take(&slab->lock);
		ASSERT(slab->waiting.count == 0); // one grace period is open at a time
		slab->waiting = slab->retired;
		slab->retired = (struct chunk_stack){0};
		lock_release(&slab->lock);
		found = true;
	}
	return found;
}

static void free_waiting(struct heap *heap, struct counters *counters) {
	struct chain_walk walk = chain_walk_down(heap->store);
	for (unsigned i = 0; i <= heap_slab_count(heap); i++) {
		struct slab *slab = any_slab(heap, i);
		while (slab->waiting.count > 0) {
			uint32_t count = MIN(slab->waiting.count, FREE_BATCH);
			lock_take_fairly(&slab->lock);
			for (uint32_t freed = 0; freed < count; freed++) {
				if (slab_is_chained(slab))
					chain_walk_prefetch(&walk,
							    slab_chunk(slab, slab->waiting.top));
				slab_free(slab, chunk_stack_pop(slab, &slab->waiting));
			}
			gauge_add(&slab->retired_chunks, -(int64_t)count);
			lock_release(&slab->lock);
		}
	}
	for (uint32_t page; (page = heap->first_waiting_page) != 0;) {
		heap->first_waiting_page = heap->pages[page].links.next;
		heap_free_page(heap, page);
	}
	COUNT(counters, grace_periods);
}

// False if the data plane has not answered in time. The waiting chunks then stay as they are.
static bool finish_grace_period(struct heap *heap, struct counters *counters, uint32_t timeout_ms) {
	bool done = grace_await(heap->store, timeout_ms);
	if (done)
		free_waiting(heap, counters);
	else if (!heap->stalled)
		COUNT(counters, grace_stalls);
	heap->stalled = !done;
	return done;
}

static bool reclaim(struct heap *heap, struct counters *counters, bool even_if_idle) {
	// By lock.h's rules, taking this lock asserts that the thread is offline and holds no lock
	// that an online thread waits for. Otherwise the grace period could never end.
	lock_take_fairly(&heap->reclaim_lock);
	bool responsive = !heap->stalled || finish_grace_period(heap, counters, 0);
	if (responsive && (gather_retired(heap) || even_if_idle)) {
		// The two processes wait for their readers side by side.
		grace_request(heap->store);
		CRASH_POINT(grace_requested);
		urcu_qsbr_synchronize_rcu();
		sanitizer_acquire(heap); // pairs with cache_worker_end()
		responsive = finish_grace_period(heap, counters, STALL_MS);
	}
	lock_release(&heap->reclaim_lock);
	return responsive;
}

bool heap_reclaim(struct heap *heap, struct counters *counters) {
	return reclaim(heap, counters, false);
}

bool heap_synchronize(struct heap *heap, struct counters *counters) {
	return reclaim(heap, counters, true);
}
