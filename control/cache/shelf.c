// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/shelf.h"

#include "cache/eviction.h"
#include "cache/expiry.h"
#include "store/index_write.h"

#include <assert.h>

uint32_t slab_chunks_for(const struct slab *slab, size_t total_bytes) {
	if (total_bytes <= slab->chunk_bytes)
		return 1;
	return 1 + (uint32_t)howmany(total_bytes - slab->chunk_bytes,
				     slab->chunk_bytes - sizeof(struct link));
}

static int64_t footprint_bytes(const struct slab *slab, const struct item *item) {
	uint32_t chunks =
		item->shape & SHAPE_CHAINED ? slab_chunks_for(slab, item_total_bytes(item)) : 1;
	return (int64_t)chunks * slab->chunk_bytes;
}

static void enqueue(struct cache *cache, struct shelf *shelf, struct item *item,
		    enum item_place place) {
	struct queue *queue = &shelf->queues[place];
	if (queue->list.front == 0) {
		gauge_set(&queue->oldest_serial, item_serial(item));
		if (place == PLACE_MAIN)
			eviction_start_main_queue(cache, shelf);
	}
	list_append(shelf->slab, &queue->list, LIST_QUEUE, item);
	gauge_add(&queue->count, 1);
	gauge_add(&queue->bytes, footprint_bytes(shelf->slab, item));
	chunk_change_state(item, STATE_PLACE, place);
}

static void dequeue(struct shelf *shelf, struct item *item) {
	struct queue *queue = &shelf->queues[chunk_place(item)];
	list_remove(shelf->slab, &queue->list, LIST_QUEUE, item);
	gauge_add(&queue->count, -1);
	gauge_add(&queue->bytes, -footprint_bytes(shelf->slab, item));
	if (item->queue.previous == 0 && queue->list.front != 0)
		gauge_set(&queue->oldest_serial,
			  item_serial(list_front(shelf->slab, &queue->list)));
}

// `sign` is 1 or -1.
static void tally(struct shelf *shelf, const struct item *item, int64_t sign) {
	if (item->shape & SHAPE_GUARD) {
		struct guard guard = item_guard(item);
		shelf->guards += (uint64_t)sign;
		if (guard.holdoff_until_ms > guard.version_until_ms)
			gauge_add(&shelf->holdoff_bytes, sign * shelf->slab->chunk_bytes);
	} else if (!(item_state(item) & STATE_DELETED)) {
		shelf->values += (uint64_t)sign;
		shelf->value_bytes += (uint64_t)sign * item_total_bytes(item);
	}
}

static struct link *first_link(const struct store *store, const struct item *item) {
	return item->shape & SHAPE_CHAINED ? link_at(store, &item_chain(item)->first_line) : NULL;
}

void item_own_links(const struct store *store, const struct item *item) {
	for (struct link *link = first_link(store, item); link != NULL;
	     link = link_at(store, &link->next_line)) {
		link->owner_line = store_line_of(store, item);
		atomic_store_explicit(&link->state, PLACE_LINK, memory_order_relaxed);
	}
}

void shelf_add(struct cache *cache, struct shelf *shelf, struct item *item, enum item_place place,
	       uint32_t now_s) {
	enqueue(cache, shelf, item, place);
	tally(shelf, item, 1);
	item_own_links(&cache->store, item);
	expiry_watch(cache, shelf, item, now_s);
}

void shelf_drop(struct cache *cache, struct shelf *shelf, struct item *item) {
	const struct store *store = &cache->store;
	value_refs_detach(cache, item);
	dequeue(shelf, item);
	tally(shelf, item, -1);
	expiry_forget(shelf, item);
	for (struct link *link = first_link(store, item); link != NULL;
	     link = link_at(store, &link->next_line))
		slab_retire(shelf->slab, link);
	slab_retire(shelf->slab, item);
}

void shelf_requeue(struct cache *cache, struct shelf *shelf, struct item *item,
		   enum item_place place) {
	dequeue(shelf, item);
	enqueue(cache, shelf, item, place);
}

void shelf_set_deadline(struct cache *cache, struct shelf *shelf, struct item *item,
			uint32_t deadline_s, uint32_t now_s) {
	expiry_forget(shelf, item);
	atomic_store_explicit(&item->deadline_s, deadline_s, memory_order_relaxed);
	expiry_watch(cache, shelf, item, now_s);
}

// Deleted values all stay for the same time, so their queue is its own timer.
void shelf_hide(struct cache *cache, struct shelf *shelf, struct item *item, uint32_t deadline_s) {
	tally(shelf, item, -1);
	expiry_forget(shelf, item);
	chunk_change_state(item, STATE_DELETED, STATE_DELETED);
	atomic_store_explicit(&item->deadline_s, MIN(item_deadline_s(item), deadline_s),
			      memory_order_relaxed);
	shelf_requeue(cache, shelf, item, PLACE_DELETED);
}

bool shelf_claim(struct cache *cache, struct shelf *shelf, struct item *item, struct claim *claim) {
	uint64_t hash = store_hash(&cache->store, item_key(item));
	struct fair_lock *stripe = heap_stripe(&cache->heap, hash);
	if (!fair_trylock(stripe)) {
		slab_unlock(shelf->slab);
		fair_lock(stripe);
		fair_unlock(stripe);
		slab_lock(shelf->slab);
		return false;
	}
	struct index_match match =
		index_find(&cache->store, item_key(item), hash, item->shape & SHAPE_GUARD);
	assert(match.item == item);
	*claim = (struct claim){item, match.slot, hash};
	return true;
}

void claim_release(struct cache *cache, const struct claim *claim) {
	fair_unlock(heap_stripe(&cache->heap, claim->hash));
}

void claim_remove(struct cache_worker *worker, struct shelf *shelf, const struct claim *claim) {
	index_remove(&worker->cache->heap, claim->hash, claim->slot);
	shelf_drop(worker->cache, shelf, claim->item);
	worker->entry_change--;
	claim_release(worker->cache, claim);
}

void claim_reclaim(struct cache_worker *worker, struct shelf *shelf, const struct claim *claim) {
	shelf_count_reclaimed(worker, shelf, claim->item, slot_mark(claim->slot));
	claim_remove(worker, shelf, claim);
}

void shelf_count_reclaimed(struct cache_worker *worker, struct shelf *shelf,
			   const struct item *item, uint8_t mark) {
	if ((item->shape & SHAPE_GUARD) || (item_state(item) & STATE_DELETED))
		return;
	shelf->reclaimed++;
	COUNT(worker->reader.counters, reclaimed);
	if (!(mark & MARK_FETCHED) && !reader_sees_flushed(&worker->reader, item))
		COUNT(worker->reader.counters, expired_unfetched);
}
