// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keeping a size class's queues, timers and counts in step with the index. Every item in the index
// is on exactly one queue of its class; eviction.c says what the queues are for.
//
// The caller holds the slab's lock. It also holds the stripe of any item that it changes, except
// for one that recovery has not yet adopted.

#pragma once

#include "cache/state.h"

// An empty class for each of the slabs, for the caller to free. NULL if memory is short.
struct size_class *classes_create(struct cache *cache, struct slab *slabs, unsigned pool_count);

// The chunks that an item of this size takes.
uint32_t class_chunks_for(const struct size_class *size_class, size_t total_bytes);

// NULL if the list is empty.
static inline struct item *class_list_front(const struct size_class *size_class,
					    const struct list *list) {
	ASSERT(lock_is_held(&size_class->slab->lock));
	return list->front != 0 ? slab_chunk(size_class->slab, list->front) : NULL;
}

static inline struct item *class_queue_front(const struct size_class *size_class,
					     enum item_place place) {
	return class_list_front(size_class, &size_class->queues[place].list);
}

static inline struct list *class_timers_at(struct size_class *size_class, uint32_t time_s) {
	return &size_class->timers[time_s % TIMER_RING_SECONDS];
}

// Whether a new item should spend 8 bytes on the links of a timer. The margin allows for a ring
// whose last few seconds have not been cleared yet.
static inline bool deadline_is_short(uint32_t deadline_s, uint32_t now_s) {
	return deadline_s - now_s <= TIMER_RING_SECONDS - 4;
}

// Has the sweep visit a page no later than `due_s`. It needs no lock.
void page_set_due(struct cache *cache, uint32_t page, uint32_t due_s);

// For an item that has just entered the index.
void class_link(struct size_class *size_class, struct item *item, enum item_place place,
		uint32_t now_s);
// For an item from before the start. It is older than any that was written since, so it goes to the
// front of its queue.
void class_adopt(struct size_class *size_class, struct item *item, enum item_place place,
		 uint32_t now_s);
// Takes over the items and the counts of a class whose pages it has inherited.
void class_inherit(struct size_class *size_class, struct size_class *old, uint32_t now_s);
// For an item that has just left the index. It retires the item's chunks.
void class_unlink(struct size_class *size_class, struct item *item);

// Names a chained item in its later chunks, from which recovery and page moves find it.
void item_claim_links(const struct store *store, const struct item *item);

// Sends an item to the back of a queue.
void class_requeue(struct size_class *size_class, struct item *item, enum item_place place);
void class_set_deadline(struct size_class *size_class, struct item *item, uint32_t deadline_s,
			uint32_t now_s);
// Hides a value from every read but lease-get, until the deadline at the latest.
void class_hide(struct size_class *size_class, struct item *item, uint32_t deadline_s);

// An item in the index whose stripe and slab are both locked.
struct locked_item {
	struct size_class *size_class;
	struct item *item;
	union slot *slot;
	uint64_t hash;
};

// Takes the stripe of an item that was found through its class. That goes against the order of the
// locks, so it only tries. If the stripe is busy, it lets go of the slab's lock until the stripe is
// free, and returns false: the item may be gone by then, so the caller must look for it afresh.
bool item_trylock(struct size_class *size_class, struct item *item, struct locked_item *locked);
// Releases the stripe only.
void item_unlock(const struct locked_item *locked);

// Takes the item out of the index and its class.
void item_remove(struct cache_worker *worker, const struct locked_item *locked);
// The same for an item that is expired, flushed or deleted, which the stats count apart.
void item_remove_dead(struct cache_worker *worker, const struct locked_item *locked);
// Moves the item's first chunk to `copy`, a new chunk of its slab. It keeps its place in its queue.
void item_move(const struct locked_item *locked, struct item *copy, uint32_t now_s);
