// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/rebalance.h"

#include "cache/expiry.h"
#include "cache/shelf.h"
#include "store/crash_point.h"
#include "store/index_write.h"

// Chunks of a page that are dealt with before the slab's lock is offered to others.
#define DRAIN_BATCH 256

struct shelf *rebalance_find_donor(struct cache *cache, unsigned pool, const struct shelf *needy) {
	FOR_EACH_SHELF (shelf, cache, pool) {
		// Where nothing is evicted, a chunk stays behind so that a value can be replaced.
		uint64_t enough = shelf->slab->chunks_per_page + !cache->pools[pool].evicts;
		if (shelf != needy && slab_spare_chunks(shelf->slab) >= enough)
			return shelf;
	}
	return NULL;
}

// A reader that still holds the old chunk began before any later write to the copy (invariant 2).
static void move_item(struct cache_worker *worker, struct shelf *shelf, const struct claim *claim,
		      struct item *copy) {
	struct cache *cache = worker->cache;
	struct item *item = claim->item;
	expiry_forget(shelf, item);
	memcpy(copy, item, shelf->slab->chunk_bytes);
	CRASH_POINT(item_copied);
	index_publish(&cache->store, claim->slot, hash_tag(claim->hash), copy,
		      slot_mark(claim->slot));
	CRASH_POINT(item_moved);
	list_enter(shelf->slab, &shelf->queues[chunk_place(copy)].list, LIST_QUEUE, copy);
	item_own_links(&cache->store, copy);
	expiry_watch(cache, shelf, copy, worker->reader.now_s);
	slab_retire(shelf->slab, item);
}

// A reader gets the same bytes through either copy.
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
		struct link *copy = slab_take(slab, REACH_SLAB);
		if (copy == NULL)
			return false;
		move_link(slab, line, copy);
	}
	return true;
}

// False if other writers have used up the room for it.
static bool move_off(struct cache_worker *worker, struct shelf *shelf, const struct claim *claim,
		     uint32_t page) {
	value_refs_detach(worker->cache, claim->item);
	if ((claim->item->shape & SHAPE_CHAINED) && !move_links_off(shelf->slab, claim->item, page))
		return false;
	if (store_page_of(&worker->cache->store, claim->item) != page)
		return true;
	struct item *copy = slab_take(shelf->slab, REACH_SLAB);
	if (copy != NULL)
		move_item(worker, shelf, claim, copy);
	return copy != NULL;
}

// NULL for a chunk that is not in the index.
static struct item *chunk_owner(const struct store *store, struct item *chunk) {
	if (chunk_place(chunk) == PLACE_LINK)
		return store_at_line(store, ((const struct link *)chunk)->owner_line);
	return chunk_place(chunk) != PLACE_NONE ? chunk : NULL;
}

// Releases the claim. A dead item is not copied: its new page might be one that the sweep after a
// flush has already passed, and nothing else would look for it there.
static bool clear_off(struct cache_worker *worker, struct shelf *shelf, const struct claim *claim,
		      uint32_t page) {
	if (reader_sees_dead(&worker->reader, claim->item)) {
		claim_reclaim(worker, shelf, claim);
		return true;
	}
	bool moved = move_off(worker, shelf, claim, page);
	claim_release(worker->cache, claim);
	COUNT_MANY(worker->reader.counters, slab_reassign_rescues, moved);
	return moved;
}

static void drain_page(struct cache_worker *worker, struct shelf *shelf, uint32_t page) {
	struct cache *cache = worker->cache;
	uint32_t position = 0;
	while (slab_is_draining(shelf->slab, page) && position < cache->heap.pages[page].carved) {
		struct item *item =
			chunk_owner(&cache->store, slab_page_chunk(shelf->slab, page, position));
		struct claim claim;
		if (item != NULL) {
			if (shelf_claim(cache, shelf, item, &claim) &&
			    !clear_off(worker, shelf, &claim, page))
				return;
		} else if (++position % DRAIN_BATCH == 0) {
			slab_unlock(shelf->slab);
			slab_lock_after_waiter(shelf->slab);
		}
	}
}

void rebalance_free_page(struct cache_worker *worker, struct shelf *donor) {
	struct cache *cache = worker->cache;
	struct slab *slab = donor->slab;
	fair_lock_after_waiter(&cache->move_lock);
	uint64_t pages_before = gauge_get(&slab->page_count);
	// The spare chunks must be free before items can move into them. That alone may empty a
	// page.
	heap_reclaim(&cache->heap, worker->reader.counters);
	slab_lock(slab);
	uint32_t page = slab_start_draining(slab);
	if (page != 0) {
		drain_page(worker, donor, page);
		slab_unlock(slab);
		heap_reclaim(&cache->heap, worker->reader.counters);
		slab_lock(slab);
		slab_stop_draining(slab, page);
	}
	COUNT_MANY(worker->reader.counters, slabs_moved,
		   pages_before - MIN(pages_before, gauge_get(&slab->page_count)));
	slab_unlock(slab);
	fair_unlock(&cache->move_lock);
}
