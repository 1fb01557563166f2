// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A resize takes the store through a few layouts; store/layout_change.h chooses them. For each:
//
//   extend the file, if the layout is larger
//   withhold a free page for each page that the layout lacks, by merging buckets and by eviction
//   move the items, the overflow buckets and the segments that are on those pages
//   publish the layout, and wait until no lcore uses the old one
//
// The file is truncated last. Each step leaves a sound store, so after a kill the next control
// plane just starts a resize of its own. A new size may be wanted at any moment.

#include "cache/resize.h"

#include "cache/alloc.h"
#include "cache/change_check.h"
#include "cache/expiry.h"
#include "cache/page_move.h"
#include "cache/pools.h"
#include "cache/worker.h"
#include "common/store/ghost.h"
#include "store/evacuation.h"
#include "store/index_write.h"
#include "store/layout_change.h"
#include "store/memory.h"
#include "store/reclaim.h"

// Each is about a millisecond's work.
#define STEP_MERGES 4096
#define STEP_BUCKETS 16384
#define STEP_COPIED_BYTES (4 * MEBIBYTE)
#define STEP_GHOSTS (1U << 20)
// Memory that is short for this long is held by pools that evict nothing.
#define PATIENCE_MS 3000

// A step returns false if it can do no more until time has passed.

static bool go_to(struct resize *resize, enum resize_stage stage) {
	resize->stage = stage;
	resize->position = 0;
	return true;
}

// The store goes back to the size that it has. If even that fails, it stays as it is.
static bool give_up(struct cache *cache, uint64_t wanted_bytes, const char *reason) {
	struct resize *resize = &cache->resize;
	uint64_t size_bytes = cache->store.geometry.size_bytes;
	resize->is_abandoned = wanted_bytes == size_bytes;
	if (!resize->is_abandoned) {
		log_warning("the store stays at %llu MB, although %llu MB were asked for: %s",
			    size_bytes / MEBIBYTE, wanted_bytes / MEBIBYTE, reason);
		resize->has_failed = true;
		atomic_compare_exchange_strong(&resize->wanted_bytes, &wanted_bytes, size_bytes);
	}
	return go_to(resize, RESIZE_PLANNING);
}

static bool wait_for_memory(struct cache *cache) {
	if (clock_steady_ms() - cache->resize.progress_ms < PATIENCE_MS)
		return false;
	return give_up(cache, cache->resize.planned_bytes,
		       "the pools that evict nothing hold too much of it");
}

// No reader is then in a merged bucket or has an old layout, so the index may grow again.
static bool readers_have_moved_on(struct cache_worker *worker) {
	struct heap *heap = &worker->cache->heap;
	if (!heap_synchronize(heap, worker->reader.counters))
		return false;
	heap->index_is_fixed = false;
	return true;
}

// A shrink waits for values to reach their pools, since it may evict those that have not.
static bool start(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	uint64_t wanted_bytes = cache->resize.wanted_bytes;
	uint64_t size_bytes = cache->store.geometry.size_bytes;
	bool is_due = wanted_bytes != size_bytes || cache->settings.size_bytes != size_bytes ||
		      cache->store.header->is_resizing;
	if (!is_due || (cache->pool_move.is_open && wanted_bytes < size_bytes))
		return false;
	cache->resize.began_ms = clock_steady_ms();
	cache->resize.began_bytes = size_bytes;
	return go_to(&cache->resize, RESIZE_PLANNING);
}

// The size of -m has not been checked before, and pools may have filled since another was.
static void accept_size(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	struct resize *resize = &cache->resize;
	struct cache_settings wanted = cache->settings;
	struct error error;
	wanted.size_bytes = resize->wanted_bytes;
	if (wanted.size_bytes != cache->store.geometry.size_bytes) {
		resize->is_abandoned = false;
		resize->has_failed = false;
		if (change_check(worker, &wanted, &error) < 0)
			give_up(cache, wanted.size_bytes, error.text);
	}
	resize->planned_bytes = resize->wanted_bytes;
	if (resize->has_failed)
		cache_settings_take_size(&cache->settings, resize->planned_bytes);
	cache->settings.size_bytes = resize->planned_bytes;
	pools_configure(cache);
}

static bool plan(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	struct resize *resize = &cache->resize;
	const struct store *store = &cache->store;
	if (resize->planned_bytes != resize->wanted_bytes || !store->header->is_resizing)
		accept_size(worker);
	store->header->is_resizing = true;
	resize->progress_ms = clock_steady_ms();
	bool has_next =
		!resize->is_abandoned && layout_plan(store, resize->planned_bytes, &resize->next);
	if (!has_next || resize->next.size_bytes > store->header->identity.size_bytes) {
		heap_set_target(&cache->heap, &store->geometry);
		return go_to(resize, has_next ? RESIZE_EXTENDING : RESIZE_CLEARING_GHOSTS);
	}
	struct store_geometry target = geometry_of_layout(&resize->next);
	heap_set_target(&cache->heap, &target);
	if (target.size_bytes >= store->geometry.size_bytes)
		return go_to(resize, RESIZE_WITHHOLDING);
	cache->heap.index_is_fixed = true;
	return go_to(resize, RESIZE_OUTLASTING_SPLITS);
}

// A reader that a split has made miss looks again only if the bucket count is still raised. So no
// merge may undo a split until the readers of that time have finished.
static bool outlast_splits(struct cache_worker *worker) {
	return heap_synchronize(&worker->cache->heap, worker->reader.counters) &&
	       go_to(&worker->cache->resize, RESIZE_WITHHOLDING);
}

// The data plane maps each piece in the grace period that follows it.
static bool extend(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	struct resize *resize = &cache->resize;
	struct error error;
	if (!readers_have_moved_on(worker))
		return false;
	if (cache->store.header->identity.size_bytes == resize->next.size_bytes)
		return go_to(resize, RESIZE_PLANNING);
	int status = store_extend(&cache->store, &cache->settings, resize->next.size_bytes, &error);
	if (status < 0)
		return give_up(cache, resize->planned_bytes, error.text);
	if (status == 0)
		cache->has_small_pages = true;
	return true;
}

static bool index_is_sparse(const struct cache *cache) {
	int64_t bucket_count = index_bucket_count(&cache->store);
	return cache->heap.target.size_bytes < cache->store.geometry.size_bytes &&
	       bucket_count > INDEX_FIRST_BUCKETS &&
	       cache->item_count <= (bucket_count - 1) * ITEMS_PER_BUCKET;
}

// False if memory was short for the first of them.
static bool merge_buckets(struct cache *cache) {
	unsigned merged = 0;
	lock_take(&cache->heap.split_lock);
	while (merged < STEP_MERGES && index_is_sparse(cache) && index_merge(&cache->heap))
		merged++;
	lock_release(&cache->heap.split_lock);
	return merged > 0;
}

// The index shrinks first, so that nothing is evicted for pages that it can give.
static bool withhold(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	cache_worker_sync_item_count(worker);
	bool has_merged = merge_buckets(cache);
	if (!index_is_sparse(cache) && heap_withhold_pages(&cache->heap)) {
		heap_close_leaving_pages(&cache->heap);
		cache->resize.leaving_pages = UINT64_MAX;
		return go_to(&cache->resize, RESIZE_MOVING_ITEMS);
	}
	if (!has_merged && index_drain_overflow(&cache->heap))
		return go_to(&cache->resize, RESIZE_PACKING_OVERFLOW);
	if (!has_merged) {
		if (!alloc_for_resize(worker))
			return wait_for_memory(cache);
		// Writes would take the page before the next step.
		heap_withhold_pages(&cache->heap);
	}
	cache->resize.progress_ms = clock_steady_ms();
	return true;
}

// An overflow bucket does not say which chain it is in, so all chains are walked. False at the end.
static bool walk_chains(struct cache *cache) {
	uint64_t *position = &cache->resize.position;
	uint32_t bucket_count = index_bucket_count(&cache->store);
	for (uint64_t end = MIN(*position + STEP_BUCKETS, bucket_count); *position < end;
	     ++*position)
		index_move_overflow(&cache->heap, (uint32_t)*position);
	return *position < bucket_count;
}

// Merges and evictions leave the overflow buckets thinly spread over their pages.
static bool pack_overflow(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	if (walk_chains(cache))
		return true;
	heap_reclaim(&cache->heap, worker->reader.counters);
	index_stop_draining_overflow(&cache->heap);
	return go_to(&cache->resize, RESIZE_WITHHOLDING);
}

// One page a step, so that each is freed before the next takes a withheld one.
static bool move_items(struct cache_worker *worker) {
	struct heap *heap = &worker->cache->heap;
	struct resize *resize = &worker->cache->resize;
	if (gauge_get(&heap->leaving_pages) == 0)
		return go_to(resize, RESIZE_PUBLISHING);
	while (resize->position < heap->store->geometry.page_count) {
		uint32_t page = (uint32_t)resize->position++;
		const struct slab *slab = heap->pages[page].slab;
		if (slab == NULL || !heap_page_is_leaving(heap, page))
			continue;
		resize->moves_overflow |= slab == &heap->overflow;
		page_move_evacuate(worker, page);
		return true;
	}
	return go_to(resize, RESIZE_MOVING_OVERFLOW);
}

static bool move_overflow(struct cache_worker *worker) {
	struct resize *resize = &worker->cache->resize;
	if (resize->moves_overflow && walk_chains(worker->cache))
		return true;
	resize->moves_overflow = false;
	return go_to(resize, RESIZE_MOVING_SEGMENTS);
}

// Writes that were under way, and moves that found no memory, may have left something on a page.
static bool repeat_moves(struct cache *cache) {
	struct resize *resize = &cache->resize;
	uint64_t leaving_pages = gauge_get(&cache->heap.leaving_pages);
	go_to(resize, RESIZE_MOVING_ITEMS);
	if (leaving_pages == resize->leaving_pages)
		return wait_for_memory(cache);
	resize->leaving_pages = leaving_pages;
	resize->progress_ms = clock_steady_ms();
	return true;
}

// A segment has buckets of every stripe, so no write may be under way.
static bool move_segments(struct cache_worker *worker) {
	struct heap *heap = &worker->cache->heap;
	struct resize *resize = &worker->cache->resize;
	for (uint64_t copied_bytes = 0; resize->position < heap->segment_count;
	     resize->position++) {
		uint32_t page = heap->store->directory[resize->position];
		if (!heap_page_is_leaving(heap, page))
			continue;
		if (copied_bytes >= STEP_COPIED_BYTES)
			return true;
		heap_begin_evacuating(heap, page);
		index_move_segment(heap, (uint32_t)resize->position);
		copied_bytes += store_page_bytes(heap->store);
	}
	return repeat_moves(worker->cache);
}

static bool publish(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	struct resize *resize = &cache->resize;
	const struct store_geometry old = cache->store.geometry;
	if (!expiry_fit_pages(&cache->expiry, old.page_count, cache->heap.target.page_count) ||
	    !layout_publish(&cache->heap, &cache->store, &resize->next))
		return give_up(cache, resize->planned_bytes,
			       "there is too little memory beside it");
	pools_configure(cache);
	resize->ghosts_have_moved |= old.ghost_count != resize->next.ghost_count;
	return go_to(resize, RESIZE_AWAITING_READERS);
}

static bool await_readers(struct cache_worker *worker) {
	return readers_have_moved_on(worker) && go_to(&worker->cache->resize, RESIZE_PLANNING);
}

// A key's set depends on the size of the table, so what the table holds now would only mislead.
static bool clear_ghosts(struct cache_worker *worker) {
	const struct store *store = &worker->cache->store;
	struct resize *resize = &worker->cache->resize;
	uint32_t count = resize->ghosts_have_moved ? store->geometry.ghost_count : 0;
	for (uint64_t end = MIN(resize->position + STEP_GHOSTS, count); resize->position < end;)
		ghost_store(&store->ghosts[resize->position++], 0);
	if (resize->position < count)
		return true;
	resize->ghosts_have_moved = false;
	store_unmap_unused(store);
	return go_to(resize, RESIZE_TRUNCATING);
}

static void log_end(const struct cache *cache) {
	const struct store_geometry *geometry = &cache->store.geometry;
	if (geometry->size_bytes == cache->resize.began_bytes)
		return;
	log_info("resized the store from %llu to %llu MB in %.1f s",
		 cache->resize.began_bytes / MEBIBYTE, geometry->size_bytes / MEBIBYTE,
		 (double)(clock_steady_ms() - cache->resize.began_ms) / 1000);
	uint32_t best_shift = layout_of_new_store(geometry->size_bytes).page_shift;
	if (MAX(best_shift, geometry->page_shift) - MIN(best_shift, geometry->page_shift) > 2)
		log_warning("the store keeps its pages of %u KB; a new one of this size would have "
			    "%u KB, and use its memory better",
			    1U << geometry->page_shift >> 10, 1U << best_shift >> 10);
}

static bool truncate_file(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	if (!readers_have_moved_on(worker))
		return false;
	int status = store_truncate(&cache->store);
	if (status != 0)
		return status > 0;
	cache->store.header->lane_limit = cache->store.geometry.lane_count;
	cache->store.header->is_resizing = false;
	log_end(cache);
	return go_to(&cache->resize, RESIZE_IDLE);
}

static const struct stage {
	bool (*step)(struct cache_worker *worker);
	bool needs_pause;
	bool yields; // to a new size
} stages[] = {
	[RESIZE_IDLE] = {start, false, false},
	[RESIZE_PLANNING] = {plan, true, false},
	[RESIZE_EXTENDING] = {extend, false, true},
	[RESIZE_OUTLASTING_SPLITS] = {outlast_splits, false, true},
	[RESIZE_WITHHOLDING] = {withhold, false, true},
	[RESIZE_PACKING_OVERFLOW] = {pack_overflow, false, false},
	[RESIZE_MOVING_ITEMS] = {move_items, false, true},
	[RESIZE_MOVING_OVERFLOW] = {move_overflow, false, true},
	[RESIZE_MOVING_SEGMENTS] = {move_segments, true, true},
	[RESIZE_PUBLISHING] = {publish, true, true},
	[RESIZE_AWAITING_READERS] = {await_readers, false, false},
	[RESIZE_CLEARING_GHOSTS] = {clear_ghosts, false, true},
	[RESIZE_TRUNCATING] = {truncate_file, false, false},
};

bool resize_needs_pause(const struct cache *cache) {
	return stages[cache->resize.stage].needs_pause && !cache->heap.stalled;
}

bool resize_step(struct cache_worker *worker, bool others_are_paused) {
	struct resize *resize = &worker->cache->resize;
	const struct stage *stage = &stages[resize->stage];
	// Nothing can be freed during a stall, so it does not count against PATIENCE_MS.
	if (worker->cache->heap.stalled) {
		resize->progress_ms = clock_steady_ms();
		return false;
	}
	if (stage->yields && resize->wanted_bytes != resize->planned_bytes)
		return go_to(resize, RESIZE_PLANNING);
	return (others_are_paused || !stage->needs_pause) && stage->step(worker);
}
