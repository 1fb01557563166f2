// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A write that finds no free chunk frees memory itself. No background thread could be sure to keep
// pace with the writers, and an idle cache should lose nothing. It tries the cheapest loss first:
//   1. a free page, or a page from a class that has that much to spare (page_move.c);
//   2. dead items and deleted values, of any class (expiry.c);
//   3. live items (eviction.c).
// Steps 2 and 3 may free chunks of other classes, which leads back to step 1.
//
// A removed item's chunk is only retired, and cannot be used before a grace period. So the write
// works in rounds: it retires a batch of chunks, waits for one grace period, and tries again. The
// writes that follow use the rest of the batch.
//
// A class's alloc_lock lets one write at a time do this for the class. The others wait, and then
// usually find the batch that it has freed, so that they do not each evict one of their own.

#include "cache/alloc.h"

#include "cache/eviction.h"
#include "cache/expiry.h"
#include "cache/page_move.h"
#include "cache/pools.h"
#include "cache/recovery.h"
#include "store/chain_walk.h"
#include "store/reclaim.h"

#include <unistd.h>

// A batch is this part of a page, so that many writes share one grace period.
#define BATCH_PAGE_DIVISOR 4
// If overwrites and deletes have retired enough chunks for this write, it evicts nothing to make up
// the batch. After this many such short batches in a row it does, or every few writes would wait
// for a grace period.
#define SHORT_BATCH_LIMIT 8
// The batch, in chunks, that a write makes do with once it has reached REQUEUE_LIMIT.
#define LEAST_BATCH 16
// The effort of one step in search of dead items. If that finds none, live items may be evicted.
#define EXPIRY_STEP_EFFORT 4096
// With nothing to evict, memory can still come back from a write that is under way elsewhere, so a
// write gives up only after this many rounds without progress. An overwrite tries far longer, with
// a pause: in a full pool that never evicts, all overwrites share a class's one spare chunk.
#define IDLE_ROUND_LIMIT 2
#define OVERWRITE_IDLE_ROUND_LIMIT 500
#define OVERWRITE_PAUSE_US 100
// During recovery, the pages that one round looks through for a pool that never evicts. If that
// pool is full, the write would otherwise hold up its thread for the whole of it.
#define ROUND_SWEEP_LIMIT 4

bool reservation_fill(struct cache_worker *worker, enum alloc_source source) {
	struct reservation *reservation = &worker->reservation;
	struct slab *slab = reservation->size_class->slab;
	if (reservation->chunks.count >= reservation->wanted)
		return true;
	struct chain_walk walk = chain_walk_up(slab->heap->store);
	lock_take(&slab->lock);
	for (void *chunk; reservation->chunks.count < reservation->wanted &&
			  (chunk = slab_alloc(slab, source)) != NULL;) {
		if (slab_is_chained(slab))
			chain_walk_prefetch(&walk, chunk);
		chunk_stack_push(slab, &reservation->chunks, chunk);
	}
	lock_release(&slab->lock);
	return reservation->chunks.count >= reservation->wanted;
}

void reservation_release(struct cache_worker *worker) {
	struct reservation *reservation = &worker->reservation;
	if (reservation->chunks.count == 0)
		return;
	struct slab *slab = reservation->size_class->slab;
	lock_take(&slab->lock);
	while (reservation->chunks.count > 0)
		slab_free(slab, chunk_stack_pop(slab, &reservation->chunks));
	lock_release(&slab->lock);
}

// Only pools that evict refill the reserve. One that never gives pages back may pass its
// share by the size of the reserve and no more, or its hold-offs would use up the other pools.
bool reserve_is_open_to(const struct cache *cache, unsigned pool) {
	return cache->pools[pool].evicts ||
	       pool_pages_past_share(cache, pool) < (int64_t)cache->heap.reserve_pages;
}

// A pool can have its own pages, and what the others leave unused of their shares.
static bool reservation_can_fit(const struct cache *cache, const struct reservation *reservation) {
	const struct slab *slab = reservation->size_class->slab;
	int64_t spare_pages = 0;
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
		if (pool != slab->label.pool)
			spare_pages += MAX(-pool_pages_past_share(cache, pool), 0);
	uint64_t own_pages = pool_usable_pages(cache, slab->label.pool);
	return howmany(reservation->wanted, slab->chunks_per_page) <=
	       own_pages + (uint64_t)spare_pages;
}

static struct size_class *find_page_source(struct cache *cache,
					   const struct size_class *requester) {
	struct size_class *source = NULL;
	for (unsigned pool = 0; source == NULL && pool < cache->heap.pool_count; pool++)
		if (may_take_page_from(cache, requester, pool))
			source = page_move_find_source(cache, pool, requester);
	return source;
}

// Another thread may have freed a page since this one found none.
static bool page_is_available(const struct eviction *eviction) {
	const struct heap *heap = &eviction->worker->cache->heap;
	if (eviction->requester == NULL)
		return heap_spare_pages(heap) >= eviction->for_resize;
	return heap_has_spare_page(heap) &&
	       heap_pool_may_grow(heap, eviction->requester->pool->number);
}

static bool sweep_class(struct eviction *eviction, struct size_class *size_class) {
	if (!recovery_sweep_class(eviction->worker, size_class))
		return false;
	eviction->swept_chunks += size_class->slab->chunks_per_page;
	return true;
}

static bool sweep_pool(struct eviction *eviction, unsigned pool) {
	const struct size_class *swept = recovery_sweep_pool(eviction->worker, pool);
	eviction->swept_chunks += swept != NULL ? swept->slab->chunks_per_page : 0;
	return swept != NULL;
}

// During recovery, free chunks and old items are known only on the pages that have been swept. This
// sweeps another where eviction would look. False if there is none.
static bool sweep_more(struct eviction *eviction) {
	struct cache *cache = eviction->worker->cache;
	struct size_class *requester = eviction->requester;
	if (LIKELY(!cache->recovery.is_open))
		return false;
	bool swept = requester != NULL && sweep_class(eviction, requester);
	if (requester != NULL && pool_pages_past_share(cache, requester->pool->number) >= 0)
		return swept || sweep_pool(eviction, requester->pool->number);
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
		if (cache->pools[pool].evicts && pool_pages_past_share(cache, pool) > 0 &&
		    sweep_pool(eviction, pool))
			return true;
	return swept;
}

// For when nothing can be removed.
static bool sweep_as_last_resort(struct eviction *eviction) {
	bool is_bounded = eviction->requester != NULL && !eviction->requester->pool->evicts;
	return (!is_bounded || eviction->last_resorts++ < ROUND_SWEEP_LIMIT) &&
	       sweep_more(eviction);
}

// A write may spend on dead items what it would take to remove a page of the smallest ones, or its
// own size if that is more, and SPREAD_LIMIT more. Without a limit it could sweep the whole store.
static struct eviction start_search(struct cache_worker *worker, struct size_class *requester,
				    uint64_t wanted_bytes) {
	uint64_t items =
		MAX(store_page_bytes(&worker->cache->store), wanted_bytes) / CACHE_LINE_BYTES;
	return (struct eviction){worker, requester,
				 .expiry_effort = (int64_t)(items + SPREAD_LIMIT) * REMOVAL_EFFORT};
}

// False if it found no dead or deleted item, or may look no further.
static bool remove_dead(struct eviction *eviction) {
	if (eviction->expiry_effort <= 0)
		return false;
	struct expiry_step step = expiry_run(eviction->worker, EXPIRY_STEP_EFFORT);
	eviction->expiry_effort -= step.effort;
	eviction->removed += step.removed;
	if (step.removed > 0)
		return true;
	uint64_t removed_before = eviction->removed;
	bool found = eviction_remove_dead(eviction, PLACE_DELETED);
	eviction->expiry_effort -= (int64_t)(eviction->removed - removed_before) * REMOVAL_EFFORT;
	return found;
}

// Removes items until the requester has `goal` spare chunks or a page is free. It evicts live items
// only while the requester has fewer than `live_goal`. False if nothing could be had.
static bool remove_until(struct eviction *eviction, uint64_t goal, uint64_t live_goal) {
	struct cache *cache = eviction->worker->cache;
	struct size_class *requester = eviction->requester;
	eviction->last_victim_class = NULL;
	eviction->last_resorts = 0;
	for (;;) {
		uint64_t spare = requester ? slab_spare_chunks(requester->slab) : 0;
		if (spare >= goal || eviction_should_stop(eviction) || page_is_available(eviction))
			return true;
		struct size_class *source = find_page_source(cache, requester);
		if (source != NULL) {
			page_move_free_page(eviction->worker, source);
			return true;
		}
		// Eviction stays well behind the sweep, or it would take the newest items.
		if (remove_dead(eviction) ||
		    (2 * eviction->removed >= eviction->swept_chunks && sweep_more(eviction)))
			continue;
		// If nothing may be evicted, the fronts of the queues are searched for dead items
		// even past the limit on effort, which must not fail a write that could succeed.
		if (spare >= live_goal ||
		    !(eviction_step(eviction) || eviction_remove_dead(eviction, PLACE_PROTECTED) ||
		      sweep_as_last_resort(eviction)))
			return spare > 0;
	}
}

static bool retire_batch(struct eviction *eviction) {
	const struct reservation *reservation = &eviction->worker->reservation;
	struct size_class *size_class = reservation->size_class;
	const struct slab *slab = size_class->slab;
	ASSERT(lock_is_held(&size_class->alloc_lock));
	uint64_t missing = reservation->wanted - reservation->chunks.count;
	uint64_t batch = MAX(missing, slab->chunks_per_page / BATCH_PAGE_DIVISOR);
	bool may_be_short =
		slab_spare_chunks(slab) >= missing && size_class->short_batches < SHORT_BATCH_LIMIT;
	eviction->enough_chunks = MAX(missing, LEAST_BATCH);
	bool progress = remove_until(eviction, batch, may_be_short ? missing : batch);
	size_class->short_batches =
		slab_spare_chunks(slab) < batch ? size_class->short_batches + 1 : 0;
	return progress;
}

// False if the data plane is still stalled.
static bool begin_round(struct cache_worker *worker) {
	reader_refresh(&worker->reader);
	flush_if_due(worker);
	return !worker->cache->heap.stalled ||
	       heap_reclaim(&worker->cache->heap, worker->reader.counters);
}

// A full pool that never evicts has a chunk to spare for overwrites, but recovery may not have
// found it yet. A failure would lose the key, so the write takes a page of the reserve, or else
// looks on.
static bool overwrite_goes_on(const struct eviction *eviction) {
	struct cache_worker *worker = eviction->worker;
	if (!worker->reservation.replaces_in_class || eviction->last_resorts <= ROUND_SWEEP_LIMIT)
		return false;
	if (reserve_is_open_to(worker->cache, eviction->requester->pool->number))
		reservation_fill(worker, FROM_RESERVE);
	return true;
}

bool alloc_for_reservation(struct cache_worker *worker) {
	const struct reservation *reservation = &worker->reservation;
	struct size_class *size_class = reservation->size_class;
	// Otherwise the write would empty its pool and fail all the same.
	if (!reservation_can_fit(worker->cache, reservation))
		return false;
	bool overwrites = reservation->replaces_in_class;
	unsigned idle_rounds = overwrites ? OVERWRITE_IDLE_ROUND_LIMIT : IDLE_ROUND_LIMIT;
	struct eviction eviction = start_search(
		worker, size_class, (uint64_t)reservation->wanted * size_class->slab->chunk_bytes);
	lock_take_fairly(&size_class->alloc_lock);
	bool filled;
	while (!(filled = reservation_fill(worker, FROM_FREE_PAGES)) && idle_rounds > 0 &&
	       begin_round(worker)) {
		if (!retire_batch(&eviction) && !overwrite_goes_on(&eviction) &&
		    --idle_rounds > 0 && overwrites)
			usleep(OVERWRITE_PAUSE_US);
		heap_reclaim(&worker->cache->heap, worker->reader.counters);
	}
	lock_release(&size_class->alloc_lock);
	return filled;
}

bool alloc_for_reserve(struct cache_worker *worker) {
	ASSERT(may_wait_for_lock(LOCK_ALLOC) && worker->reservation.chunks.count == 0);
	struct eviction eviction = start_search(worker, NULL, 0);
	return heap_reserve_is_short(&worker->cache->heap) && begin_round(worker) &&
	       remove_until(&eviction, 1, 1);
}

bool alloc_for_resize(struct cache_worker *worker) {
	struct eviction eviction = start_search(worker, NULL, 0);
	eviction.for_resize = true;
	return begin_round(worker) && remove_until(&eviction, 1, 1);
}
