// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The slab's lock guards a class's lists, which run through the headers of its items. Readers never
// follow those links, so they can change while an item is being read.

#include "cache/size_class.h"

#include "cache/class_weight.h"
#include "cache/value_ref.h"
#include "common/store/access.h"
#include "store/chain_walk.h"
#include "store/crash_point.h"
#include "store/index_write.h"

#include <stdlib.h>

// Which pair of an item's links a list uses.
enum list_kind {
	LIST_QUEUE,
	LIST_TIMER,
};

static struct list_links *item_links(struct item *item, enum list_kind kind) {
	return kind == LIST_QUEUE ? &item->queue : item_field(item, SHAPE_TIMER);
}

// Makes the two neighbours that `links` names point at `after_previous` and `before_next`.
static void list_rejoin(const struct slab *slab, struct list *list, enum list_kind kind,
			struct list_links links, uint32_t after_previous, uint32_t before_next) {
	ASSERT(lock_is_held(&slab->lock));
	if (links.previous != 0)
		item_links(slab_chunk(slab, links.previous), kind)->next = after_previous;
	else
		list->front = after_previous;
	if (links.next != 0)
		item_links(slab_chunk(slab, links.next), kind)->previous = before_next;
	else
		list->back = before_next;
}

// Puts an item where its own links say that it is: a new one, or the copy of one that has moved.
static void list_insert(const struct slab *slab, struct list *list, enum list_kind kind,
			struct item *item) {
	uint32_t id = slab_chunk_id(slab, item);
	list_rejoin(slab, list, kind, *item_links(item, kind), id, id);
}

static void list_append(const struct slab *slab, struct list *list, enum list_kind kind,
			struct item *item) {
	*item_links(item, kind) = (struct list_links){list->back, 0};
	list_insert(slab, list, kind, item);
}

static void list_remove(const struct slab *slab, struct list *list, enum list_kind kind,
			struct item *item) {
	struct list_links links = *item_links(item, kind);
	list_rejoin(slab, list, kind, links, links.next, links.previous);
}

struct size_class *classes_create(struct cache *cache, struct slab *slabs, unsigned pool_count) {
	unsigned count = pool_count * cache->heap.class_count;
	struct size_class *classes = slabs != NULL ? calloc(count, sizeof(*classes)) : NULL;
	for (unsigned i = 0; classes != NULL && i < count; i++)
		classes[i] =
			(struct size_class){cache, &cache->pools[slabs[i].label.pool], &slabs[i],
					    .alloc_lock = LOCK_INITIALIZER(LOCK_ALLOC)};
	return classes;
}

uint32_t class_chunks_for(const struct size_class *size_class, size_t total_bytes) {
	uint32_t chunk_bytes = size_class->slab->chunk_bytes;
	if (total_bytes <= chunk_bytes)
		return 1;
	return 1 + (uint32_t)howmany(total_bytes - chunk_bytes, chunk_bytes - sizeof(struct link));
}

static int64_t footprint_bytes(const struct size_class *size_class, const struct item *item) {
	uint32_t chunks = item->shape & SHAPE_CHAINED
				  ? class_chunks_for(size_class, item_total_bytes(item))
				  : 1;
	return (int64_t)chunks * size_class->slab->chunk_bytes;
}

// A main queue that gets its first item is due one whole pass from now. With the time at which it
// last emptied, it would look like the oldest in its pool and lose the item at once.
static void start_main_queue(struct size_class *size_class) {
	gauge_set(&size_class->main_due,
		  gauge_get(&size_class->pool->main_time) + class_pass_time(size_class));
	size_class->pass_items_left = 0;
}

// `links` name the item's neighbours in the queue.
static void enqueue_at(struct size_class *size_class, struct item *item, enum item_place place,
		       struct list_links links) {
	struct queue *queue = &size_class->queues[place];
	if (links.previous == 0)
		gauge_set(&queue->oldest_serial, item_serial(item));
	if (queue->list.front == 0 && place == PLACE_MAIN)
		start_main_queue(size_class);
	item->queue = links;
	list_insert(size_class->slab, &queue->list, LIST_QUEUE, item);
	gauge_add(&queue->count, 1);
	gauge_add(&queue->bytes, footprint_bytes(size_class, item));
	chunk_change_state(item, STATE_PLACE, place);
}

static void enqueue(struct size_class *size_class, struct item *item, enum item_place place) {
	enqueue_at(size_class, item, place,
		   (struct list_links){size_class->queues[place].list.back, 0});
}

static void dequeue(struct size_class *size_class, struct item *item) {
	struct queue *queue = &size_class->queues[chunk_place(item)];
	list_remove(size_class->slab, &queue->list, LIST_QUEUE, item);
	gauge_add(&queue->count, -1);
	gauge_add(&queue->bytes, -footprint_bytes(size_class, item));
	if (item->queue.previous == 0 && queue->list.front != 0)
		gauge_set(&queue->oldest_serial,
			  item_serial(class_list_front(size_class, &queue->list)));
}

static void lower_to(_Atomic uint32_t *time_s, uint32_t lower_s) {
	uint32_t seen_s = atomic_load(time_s);
	while (lower_s < seen_s && !atomic_compare_exchange_weak(time_s, &seen_s, lower_s))
		continue;
}

void page_set_due(struct cache *cache, uint32_t page, uint32_t due_s) {
	lower_to(&cache->expiry.page_due_s[page], due_s);
	lower_to(&cache->expiry.any_page_due_s, due_s);
}

// Gives the item a timer if it has the links for one and the ring reaches its deadline. Otherwise
// the sweep will find it by its page.
static void schedule_expiry(struct size_class *size_class, struct item *item, uint32_t now_s) {
	uint32_t deadline_s = item_deadline_s(item);
	if (deadline_s == DEADLINE_NEVER)
		return;
	if (gauge_get(&size_class->timer_count) == 0)
		size_class->timers_done_s = now_s;
	if (!(item->shape & SHAPE_TIMER) || deadline_s <= size_class->timers_done_s ||
	    deadline_s - size_class->timers_done_s > TIMER_RING_SECONDS) {
		page_set_due(size_class->cache, store_page_of(&size_class->cache->store, item),
			     deadline_s);
		return;
	}
	list_append(size_class->slab, class_timers_at(size_class, deadline_s), LIST_TIMER, item);
	gauge_add(&size_class->timer_count, 1);
	chunk_change_state(item, STATE_TIMED, STATE_TIMED);
}

static void stop_timer(struct size_class *size_class, struct item *item) {
	if (!(item_state(item) & STATE_TIMED))
		return;
	list_remove(size_class->slab, class_timers_at(size_class, item_deadline_s(item)),
		    LIST_TIMER, item);
	gauge_add(&size_class->timer_count, -1);
	chunk_change_state(item, STATE_TIMED, 0);
}

// `sign` is 1 or -1.
static void count_item(struct size_class *size_class, const struct item *item, int64_t sign) {
	if (item->shape & SHAPE_GUARD) {
		struct guard guard = item_guard(item);
		size_class->guards += (uint64_t)sign;
		if (guard.holdoff_until_ms > guard.version_until_ms)
			gauge_add(&size_class->holdoff_bytes, sign * size_class->slab->chunk_bytes);
	} else if (!(item_state(item) & STATE_DELETED)) {
		size_class->values += (uint64_t)sign;
		size_class->value_bytes += (uint64_t)sign * item_total_bytes(item);
	}
}

void item_claim_links(const struct store *store, const struct item *item) {
	for (struct link *link = item_first_link(store, item); link != NULL;
	     link = link_at(store, &link->next_line))
		link->owner_line = store_line_of(store, item);
}

// From here on, a walk of a page follows the links to their item.
static void place_links(const struct store *store, const struct item *item) {
	for (struct link *link = item_first_link(store, item); link != NULL;
	     link = link_at(store, &link->next_line))
		atomic_store_explicit(&link->state, PLACE_LINK, memory_order_relaxed);
}

static void finish_link(struct size_class *size_class, struct item *item, uint32_t now_s) {
	count_item(size_class, item, 1);
	place_links(&size_class->cache->store, item);
	schedule_expiry(size_class, item, now_s);
}

void class_link(struct size_class *size_class, struct item *item, enum item_place place,
		uint32_t now_s) {
	enqueue(size_class, item, place);
	finish_link(size_class, item, now_s);
}

void class_adopt(struct size_class *size_class, struct item *item, enum item_place place,
		 uint32_t now_s) {
	chunk_change_state(item, STATE_TIMED, 0);
	item_claim_links(&size_class->cache->store, item);
	enqueue_at(size_class, item, place,
		   (struct list_links){0, size_class->queues[place].list.front});
	finish_link(size_class, item, now_s);
}

static void inherit_queue(struct size_class *size_class, const struct queue *old,
			  enum item_place place) {
	struct queue *queue = &size_class->queues[place];
	if (old->list.front == 0)
		return;
	if (queue->list.front == 0) {
		queue->list.front = old->list.front;
		gauge_set(&queue->oldest_serial, gauge_get(&old->oldest_serial));
	} else {
		slab_chunk(size_class->slab, queue->list.back)->queue.next = old->list.front;
		slab_chunk(size_class->slab, old->list.front)->queue.previous = queue->list.back;
	}
	queue->list.back = old->list.back;
	gauge_add(&queue->count, (int64_t)gauge_get(&old->count));
	gauge_add(&queue->bytes, (int64_t)gauge_get(&old->bytes));
}

// Two rings may have come to different seconds, so the second's timers are set anew.
static void inherit_timers(struct size_class *size_class, struct size_class *old, uint32_t now_s) {
	if (gauge_get(&size_class->timer_count) == 0) {
		memcpy(size_class->timers, old->timers, sizeof(old->timers));
		gauge_set(&size_class->timer_count, gauge_get(&old->timer_count));
		size_class->timers_done_s = old->timers_done_s;
		return;
	}
	for (unsigned second = 0; second < TIMER_RING_SECONDS; second++)
		for (uint32_t id = old->timers[second].front; id != 0;) {
			struct item *item = slab_chunk(old->slab, id);
			id = item_links(item, LIST_TIMER)->next;
			chunk_change_state(item, STATE_TIMED, 0);
			schedule_expiry(size_class, item, now_s);
		}
}

void class_inherit(struct size_class *size_class, struct size_class *old, uint32_t now_s) {
	ASSERT(lock_is_held(&size_class->slab->lock));
	for (enum item_place place = PLACE_DELETED; place <= PLACE_PROTECTED; place++)
		inherit_queue(size_class, &old->queues[place], place);
	start_main_queue(size_class);
	inherit_timers(size_class, old, now_s);
	size_class->values += old->values;
	size_class->value_bytes += old->value_bytes;
	size_class->guards += old->guards;
	gauge_add(&size_class->holdoff_bytes, (int64_t)gauge_get(&old->holdoff_bytes));
	size_class->stored += old->stored;
	size_class->evicted += old->evicted;
	size_class->evicted_with_ttl += old->evicted_with_ttl;
	size_class->reclaimed += old->reclaimed;
	size_class->out_of_memory += old->out_of_memory;
}

void class_unlink(struct size_class *size_class, struct item *item) {
	const struct store *store = &size_class->cache->store;
	value_refs_detach(size_class->cache, item);
	dequeue(size_class, item);
	count_item(size_class, item, -1);
	stop_timer(size_class, item);
	slab_retire(size_class->slab, item);
	struct chain_walk walk = chain_walk_up(store);
	for (struct link *link = item_first_link(store, item); link != NULL;
	     link = link_at(store, &link->next_line)) {
		chain_walk_prefetch(&walk, link);
		slab_retire(size_class->slab, link);
	}
}

void class_requeue(struct size_class *size_class, struct item *item, enum item_place place) {
	dequeue(size_class, item);
	enqueue(size_class, item, place);
}

void class_set_deadline(struct size_class *size_class, struct item *item, uint32_t deadline_s,
			uint32_t now_s) {
	ASSERT(lock_is_held(&size_class->slab->lock));
	stop_timer(size_class, item);
	atomic_store_explicit(&item->deadline_s, deadline_s, memory_order_relaxed);
	schedule_expiry(size_class, item, now_s);
}

// Deleted values all stay for the same time, so their queue is in the order of their deadlines and
// they need no timer.
void class_hide(struct size_class *size_class, struct item *item, uint32_t deadline_s) {
	count_item(size_class, item, -1);
	stop_timer(size_class, item);
	chunk_change_state(item, STATE_DELETED, STATE_DELETED);
	atomic_store_explicit(&item->deadline_s, MIN(item_deadline_s(item), deadline_s),
			      memory_order_relaxed);
	class_requeue(size_class, item, PLACE_DELETED);
}

bool item_trylock(struct size_class *size_class, struct item *item, struct locked_item *locked) {
	ASSERT(lock_is_held(&size_class->slab->lock));
	struct cache *cache = size_class->cache;
	uint64_t hash = store_hash(&cache->store, item_key(item));
	struct lock *stripe = heap_stripe(&cache->heap, hash);
	if (!lock_try(stripe)) {
		lock_release(&size_class->slab->lock);
		lock_take(stripe);
		lock_release(stripe);
		lock_take(&size_class->slab->lock);
		return false;
	}
	struct index_match match =
		index_find(&cache->store, item_key(item), hash, item->shape & SHAPE_GUARD);
	ASSERT(match.item == item); // invariant 4: a class holds only what the index does
	*locked = (struct locked_item){size_class, item, match.slot, hash};
	return true;
}

void item_unlock(const struct locked_item *locked) {
	lock_release(heap_stripe(&locked->size_class->cache->heap, locked->hash));
}

void item_remove(struct cache_worker *worker, const struct locked_item *locked) {
	index_remove(&worker->cache->heap, locked->hash, locked->slot);
	class_unlink(locked->size_class, locked->item);
	worker->item_count_change--;
}

void item_remove_dead(struct cache_worker *worker, const struct locked_item *locked) {
	const struct item *item = locked->item;
	if (!(item->shape & SHAPE_GUARD) && !(item_state(item) & STATE_DELETED)) {
		locked->size_class->reclaimed++;
		COUNT(worker->reader.counters, reclaimed);
		if (!(slot_mark(locked->slot) & MARK_FETCHED) &&
		    !reader_sees_flushed(&worker->reader, item))
			COUNT(worker->reader.counters, expired_unfetched);
	}
	access_note_dead(&worker->reader, locked->hash, item);
	item_remove(worker, locked);
}

// A reader that still holds the old chunk began before any later write to the copy (invariant 2).
void item_move(const struct locked_item *locked, struct item *copy, uint32_t now_s) {
	struct size_class *size_class = locked->size_class;
	struct slab *slab = size_class->slab;
	stop_timer(size_class, locked->item);
	memcpy(copy, locked->item, slab->chunk_bytes);
	CRASH_POINT(item_copied);
	index_publish(slab->heap, locked->hash, locked->slot, copy, slot_mark(locked->slot));
	CRASH_POINT(item_moved);
	list_insert(slab, &size_class->queues[chunk_place(copy)].list, LIST_QUEUE, copy);
	item_claim_links(slab->heap->store, copy);
	schedule_expiry(size_class, copy, now_s);
	slab_retire(slab, locked->item);
}
