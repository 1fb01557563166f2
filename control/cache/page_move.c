// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A class's free chunks are scattered over its pages. To free a whole page, the items on the
// emptiest one are copied into free chunks on the others. So a move loses no item: eviction has
// already chosen what to lose, by age and not by where it happened to lie.
//
// page_move_lock allows one move at a time, so that two threads do not count on the same free
// chunks. Each item is moved under its slab's lock and its stripe.

#include "cache/page_move.h"

#include "cache/recovery.h"
#include "cache/size_class.h"
#include "cache/value_ref.h"
#include "store/crash_point.h"
#include "store/evacuation.h"
#include "store/reclaim.h"

// Chunks of a page that are dealt with before the slab's lock is offered to other threads.
#define DRAIN_BATCH 256

struct size_class *page_move_find_source(struct cache *cache, unsigned pool,
					 const struct size_class *requester) {
	FOR_EACH_CLASS (size_class, cache, pool) {
		// A pool that never evicts keeps one chunk more, so that it can replace a value.
		uint64_t enough = size_class->slab->chunks_per_page + !cache->pools[pool].evicts;
		if (size_class != requester && slab_spare_chunks(size_class->slab) >= enough)
			return size_class;
	}
	return NULL;
}

// A move between classes must free a page, but an evacuation has had one set aside.
static void *alloc_copy(struct slab *slab, uint32_t page) {
	return slab_alloc(slab, slab->heap->pages[page].evacuating ? FROM_RESERVE : FROM_SLAB);
}

// The release pairs with link_at(). A reader gets the same bytes through either copy.
static void move_link(struct slab *slab, _Atomic uint32_t *line, struct link *copy) {
	struct link *link = link_at(slab->heap->store, line);
	memcpy(copy, link, slab->chunk_bytes);
	atomic_store_explicit(line, store_line_of(slab->heap->store, copy), memory_order_release);
	CRASH_POINT(link_moved);
	slab_retire(slab, link);
}

static bool move_links_off(struct slab *slab, const struct item *item, uint32_t page) {
	const struct store *store = slab->heap->store;
	for (_Atomic uint32_t *line = &item_chain(item)->first_line; *line != 0;
	     line = &link_at(store, line)->next_line) {
		if (store_page_of(store, link_at(store, line)) != page)
			continue;
		struct link *copy = alloc_copy(slab, page);
		if (copy == NULL)
			return false;
		move_link(slab, line, copy);
	}
	return true;
}

// Moves those of the item's chunks that are on the page. False if other writes have used up the
// free chunks.
static bool move_chunks_off(struct cache_worker *worker, const struct locked_item *locked,
			    uint32_t page) {
	struct slab *slab = locked->size_class->slab;
	value_refs_detach(worker->cache, locked->item);
	if ((locked->item->shape & SHAPE_CHAINED) && !move_links_off(slab, locked->item, page))
		return false;
	if (store_page_of(&worker->cache->store, locked->item) != page)
		return true;
	struct item *copy = alloc_copy(slab, page);
	if (copy != NULL)
		item_move(locked, copy, worker->reader.now_s);
	return copy != NULL;
}

// A dead item is removed and not copied. Its new page might be one that the sweep after a flush has
// already passed, and nothing else would look for it there.
static bool move_or_remove(struct cache_worker *worker, const struct locked_item *locked,
			   uint32_t page) {
	if (reader_sees_dead(&worker->reader, locked->item)) {
		item_remove_dead(worker, locked);
		return true;
	}
	bool moved = move_chunks_off(worker, locked, page);
	COUNT_MANY(worker->reader.counters, slab_reassign_rescues, moved);
	return moved;
}

// The item that a chunk is part of, or NULL if it is not in the index.
static struct item *chunk_owner(const struct store *store, struct item *chunk) {
	if (chunk_place(chunk) == PLACE_LINK)
		return store_at_line(store, ((const struct link *)chunk)->owner_line);
	return chunk_place(chunk) != PLACE_NONE ? chunk : NULL;
}

// It stays at a position until the chunk there has no owner.
static void drain_page(struct cache_worker *worker, struct size_class *source, uint32_t page) {
	struct cache *cache = worker->cache;
	struct slab *slab = source->slab;
	uint32_t position = 0;
	bool has_space = true;
	while (has_space && slab_is_draining(slab, page) &&
	       position < cache->heap.pages[page].first_unused) {
		struct item *item =
			chunk_owner(&cache->store, slab_page_chunk(slab, page, position));
		struct locked_item locked;
		if (item == NULL && ++position % DRAIN_BATCH == 0) {
			lock_release(&slab->lock);
			lock_take_fairly(&slab->lock);
		} else if (item != NULL && item_trylock(source, item, &locked)) {
			has_space = move_or_remove(worker, &locked, page);
			item_unlock(&locked);
		}
	}
}

void page_move_free_page(struct cache_worker *worker, struct size_class *source) {
	struct cache *cache = worker->cache;
	struct slab *slab = source->slab;
	lock_take_fairly(&cache->page_move_lock);
	uint64_t pages_before = gauge_get(&slab->page_count);
	// Retired chunks must be free before items can move into them. That alone may empty a page.
	heap_reclaim(&cache->heap, worker->reader.counters);
	lock_take(&slab->lock);
	uint32_t page = slab_start_draining(slab);
	if (page != 0 && cache->recovery.is_open) {
		lock_release(&slab->lock);
		recovery_sweep_page(worker, page);
		lock_take(&slab->lock);
	}
	if (page != 0) {
		drain_page(worker, source, page);
		lock_release(&slab->lock);
		// The page leaves the slab when the last of the old copies is freed.
		heap_reclaim(&cache->heap, worker->reader.counters);
		lock_take(&slab->lock);
		slab_stop_draining(slab, page);
	}
	COUNT_MANY(worker->reader.counters, slabs_moved,
		   pages_before - MIN(pages_before, gauge_get(&slab->page_count)));
	lock_release(&slab->lock);
	lock_release(&cache->page_move_lock);
}

void page_move_evacuate(struct cache_worker *worker, uint32_t page) {
	struct cache *cache = worker->cache;
	struct slab *slab = cache->heap.pages[page].slab;
	if (slab == NULL)
		return;
	lock_take_fairly(&cache->page_move_lock);
	lock_take_fairly(&slab->lock);
	// No slab takes a leaving page, but this one may have given it back meanwhile.
	if (cache->heap.pages[page].slab == slab) {
		heap_begin_evacuating(&cache->heap, page);
		if (slab != &cache->heap.overflow)
			drain_page(worker, &cache->classes[slab - cache->heap.slabs], page);
	}
	lock_release(&slab->lock);
	lock_release(&cache->page_move_lock);
}
