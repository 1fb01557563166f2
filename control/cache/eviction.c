// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The eviction policy is S3-FIFO (Yang and others, "FIFO queues are all you need for cache
// eviction", SOSP 2023), adapted to size classes and pools. LRU would have each read move an item
// in a list, under a lock. Here a read only raises a count of 0 to 3 in the item's index slot, its
// mark, which an lcore can do (invariant 3).
//
// The queues. Each size class of each pool has four first-in, first-out queues:
//   PLACE_SMALL      new items. Most are never read, and this queue lets those go early, so that
//                    a scan cannot push out the working set.
//   PLACE_MAIN       items that have been read.
//   PLACE_DELETED    deleted values, kept for lease-get. They go before any live item.
//   PLACE_PROTECTED  hold-offs and tombstones. Losing one can let stale data in, so they go only
//                    when the pool has nothing else.
//
// The life of an item. Nothing is evicted until a write needs memory; alloc.c then calls for steps.
//
//   new key ---> small queue --- read ---> main queue --- read ---> to its back again
//                     |                      ^    |
//                     | unread  stored again |    | unread
//                     |                      |    v
//                     +--------------------> a ghost
//
// An item at the front of the small queue moves to the main queue if it has been read, and its
// count is cleared. One at the front of the main queue goes round again for each read. Otherwise
// it is evicted and leaves a ghost, which is a fingerprint of its key. A key that is stored while
// its ghost is recent skips the small queue. An overwrite keeps the key's queue, and up to two
// reads of its count. Guards of leases and versions share these two queues (guard.c), and leave no
// ghost. eviction.h has two limits on one write's work, past which even items that were read are
// evicted.
//
// A step makes three choices.
//
// Which pool. A pool that has its share evicts from itself. One that is below its share evicts from
// whichever pool has borrowed the most. So no pool within its share loses items to another.
// A pool that refuses writes when it is full is never chosen.
//
// Which queue. Small, if the pool's small queues together are over their target, and otherwise
// main. The target is a tenth of the pool, as in the paper, plus what ghosts.c has learnt to add.
//
// Which class. One pair of queues for the whole pool would evict in the best order, but a freed
// chunk helps only a write of its own class. So a step works on the class whose front item is the
// oldest, which is the one that such a pair would have reached. A class that is left with a page's
// worth of free chunks then gives up a page (page_move.c), and that is how memory follows the
// workload from class to class. But the class that needs the memory evicts its own item if that is
// less than 20% younger than the oldest. Without this margin, which is from "Scaling Memcache at
// Facebook" (NSDI 2013), two classes of similar age would trade the same page for ever.
//
// In a small queue an item's age follows from its serial. In a main queue it does not, because
// items go round again, and they have no room for the time at which they last did. So the main
// queues of a pool are scheduled in virtual time, as in fair queuing. One pass over a queue takes
// class_pass_time(), however many items it has, and each item that is examined advances the
// queue's main_due by its part of that. The queue with the earliest main_due has the oldest front.
// Classes of equal weight thus complete their passes together, and class_weight.c gives a longer
// pass to those that earn more hits for each byte. A queue that was empty starts a new pass.
//
// Locks. The choices read and set gauges without a lock, since a wrong one only costs accuracy. A
// step then holds one slab's lock, and each item's stripe in turn.

#include "cache/eviction.h"

#include "cache/class_weight.h"
#include "cache/eviction_constants.h"
#include "cache/ghosts.h"
#include "cache/inspect.h"
#include "cache/pools.h"
#include "cache/recovery.h"
#include "cache/size_class.h"

// The margin of 20% under "Which class" above.
#define AGE_MARGIN_DIVISOR 5
// A step ends after this part of a page. That keeps the hold on the slab's lock short, and the
// classes close to the order that one pair of queues would have.
#define STEP_PAGE_DIVISOR 16
// Early promotion begins when less than this part of the store is free, and moves this many items
// in one hold of a slab's lock.
#define NEARLY_FULL_DIVISOR 8
#define EARLY_STEP_ITEMS 512
// Estimating an age is a search, so evicted_age_s is taken from one victim in this many.
#define VICTIMS_PER_AGE_SAMPLE 16

// PLACE_NONE if the pool is empty.
static enum item_place choose_queue(struct cache *cache, unsigned pool) {
	uint64_t bytes[PLACE_PROTECTED + 1] = {0};
	FOR_EACH_CLASS (size_class, cache, pool)
		for (enum item_place place = PLACE_SMALL; place <= PLACE_PROTECTED; place++)
			bytes[place] += gauge_get(&size_class->queues[place].bytes);
	uint64_t total_bytes = bytes[PLACE_SMALL] + bytes[PLACE_MAIN];
	uint64_t target_bytes = total_bytes / LEAST_SMALL_DIVISOR +
				gauge_get(&cache->pools[pool].ghosts.small_extra_bytes);
	if (bytes[PLACE_SMALL] > target_bytes ||
	    bytes[PLACE_MAIN] * LEAST_MAIN_DIVISOR < total_bytes)
		return PLACE_SMALL;
	if (bytes[PLACE_MAIN] > 0)
		return PLACE_MAIN;
	return bytes[PLACE_PROTECTED] > 0 ? PLACE_PROTECTED : PLACE_NONE;
}

// How long the front of a queue has waited: in virtual time for a main queue, and else in writes.
// A main queue that is due now has the age of one average pass.
static int64_t front_age(const struct size_class *size_class, enum item_place place) {
	if (place == PLACE_MAIN)
		return (int64_t)(gauge_get(&size_class->pool->main_time) + AVERAGE_PASS_TIME -
				 gauge_get(&size_class->main_due));
	return (int64_t)(gauge_get(&size_class->cache->next_serial) -
			 gauge_get(&size_class->queues[place].oldest_serial));
}

// NULL if other threads have emptied the queues since choose_queue().
static struct size_class *choose_class(struct cache *cache, unsigned pool, enum item_place place,
				       struct size_class *requester) {
	struct size_class *oldest = NULL;
	int64_t oldest_age = INT64_MIN;
	FOR_EACH_CLASS (size_class, cache, pool) {
		int64_t age = queue_length(size_class, place) > 0 ? front_age(size_class, place)
								  : INT64_MIN;
		if (age > oldest_age) {
			oldest = size_class;
			oldest_age = age;
		}
	}
	// Virtual time moves on to when the oldest main queue is due.
	if (oldest != NULL && place == PLACE_MAIN) {
		gauge_set(&cache->pools[pool].main_time, gauge_get(&oldest->main_due));
		oldest_age = AVERAGE_PASS_TIME;
	}
	bool within_margin =
		requester != NULL && requester->pool->number == pool &&
		queue_length(requester, place) > 0 &&
		front_age(requester, place) > oldest_age - oldest_age / AGE_MARGIN_DIVISOR;
	return within_margin ? requester : oldest;
}

// A pass covers the items that were in the queue when it began, however many join behind them. So
// the time of a pass is how long each of those items stays, whether the queue grows or shrinks.
static void advance_main_due(struct size_class *size_class) {
	if (size_class->pass_items_left == 0)
		size_class->pass_items = size_class->pass_items_left =
			MAX(queue_length(size_class, PLACE_MAIN), 1);
	size_class->pass_items_left--;
	gauge_add(&size_class->main_due,
		  (int64_t)(class_pass_time(size_class) / size_class->pass_items));
}

static uint8_t read_count(const struct locked_item *locked) {
	return slot_mark(locked->slot) & MARK_FREQUENCY;
}

// Sends an item that has been read to the back of the main queue.
static void requeue(struct cache_worker *worker, const struct locked_item *locked) {
	uint8_t mark = slot_mark(locked->slot);
	uint8_t reads = mark & MARK_FREQUENCY;
	if (reads > 1)
		ghosts_note_popular_item(locked->size_class, item_total_bytes(locked->item));
	uint8_t spent = chunk_place(locked->item) == PLACE_SMALL ? reads : MIN(reads, 1);
	slot_set_mark(locked->slot, mark - spent);
	class_requeue(locked->size_class, locked->item, PLACE_MAIN);
	COUNT(worker->reader.counters, moves_to_warm);
}

static void count_evicted_value(struct cache_worker *worker, const struct locked_item *locked) {
	const struct cache_settings *settings = &worker->cache->settings;
	struct size_class *size_class = locked->size_class;
	COUNT(worker->reader.counters, evictions);
	if (read_count(locked) > 0)
		COUNT(worker->reader.counters, evicted_active);
	if (!(slot_mark(locked->slot) & MARK_FETCHED))
		COUNT(worker->reader.counters, evicted_unfetched);
	size_class->evicted_with_ttl += item_deadline_s(locked->item) != DEADLINE_NEVER;
	if (size_class->evicted++ % VICTIMS_PER_AGE_SAMPLE == 0)
		size_class->evicted_age_s = cache_age_s(worker, locked->item);
	if (settings->on_eviction != NULL)
		settings->on_eviction(settings->eviction_context, worker, locked->item,
				      slot_mark(locked->slot) & MARK_FETCHED);
}

static void evict(struct cache_worker *worker, const struct locked_item *locked) {
	if (chunk_place(locked->item) == PLACE_PROTECTED)
		COUNT(worker->reader.counters, guard_evictions);
	if (!(locked->item->shape & SHAPE_GUARD)) {
		count_evicted_value(worker, locked);
		ghost_add(locked->size_class, locked->hash, locked->item);
	}
	item_remove(worker, locked);
}

static bool is_dead_or_deleted(const struct cache_worker *worker, const struct item *item) {
	return chunk_place(item) == PLACE_DELETED || reader_sees_dead(&worker->reader, item);
}

// A value on its way to a pool that never evicts is kept as long as one that is read all the time.
static uint8_t reads_credited(const struct cache *cache, const struct locked_item *locked) {
	bool awaits_move =
		UNLIKELY(cache->pool_move.is_open) &&
		!cache->pools[store_pool_of(&cache->store, item_key(locked->item))].evicts;
	return awaits_move ? MARK_FREQUENCY : read_count(locked);
}

// Decides about the item at the front of a queue.
static void examine(struct eviction *eviction, const struct locked_item *locked) {
	if (is_dead_or_deleted(eviction->worker, locked->item)) {
		item_remove_dead(eviction->worker, locked);
		eviction->removed++;
	} else if (reads_credited(eviction->worker->cache, locked) >
		   eviction->requeued / REQUEUE_LIMIT) {
		requeue(eviction->worker, locked);
		eviction->requeued++;
	} else {
		evict(eviction->worker, locked);
		eviction->removed++;
		eviction->last_victim_class = locked->size_class;
	}
}

// The next item's bucket and ghosts will miss the CPU's cache. Those waits can overlap with the
// work on this item.
static void prefetch_successor(const struct cache *cache, const struct slab *slab,
			       const struct item *item) {
	if (item->queue.next == 0)
		return;
	const struct item *next = slab_chunk(slab, item->queue.next);
	uint64_t hash = store_hash(&cache->store, item_key(next));
	prefetch(index_bucket_of(&cache->store, hash));
	ghost_prefetch(cache, hash);
	prefetch(slab_chunk(slab, next->queue.next));
}

// Examines items from the front of one queue. With `only_dead` it stops at the first live one.
// False if it found nothing to work on.
static bool work_on_queue(struct eviction *eviction, struct size_class *size_class,
			  enum item_place place, bool only_dead) {
	struct cache *cache = size_class->cache;
	uint64_t budget_bytes = store_page_bytes(&cache->store) / STEP_PAGE_DIVISOR;
	uint64_t examined_bytes = 0;
	bool found = false;
	lock_take_fairly(&size_class->slab->lock);
	// No item is examined twice in a step, since readers must have a chance to mark it again.
	for (uint64_t left = queue_length(size_class, place);
	     left > 0 && examined_bytes < budget_bytes && !eviction_should_stop(eviction); left--) {
		struct item *item = class_queue_front(size_class, place);
		if (item == NULL || (only_dead && !is_dead_or_deleted(eviction->worker, item)))
			break;
		found = true;
		struct locked_item locked;
		if (!item_trylock(size_class, item, &locked))
			break;
		prefetch_successor(cache, size_class->slab, item);
		examined_bytes += item_total_bytes(item);
		if (place == PLACE_MAIN)
			advance_main_due(size_class);
		examine(eviction, &locked);
		item_unlock(&locked);
	}
	lock_release(&size_class->slab->lock);
	class_weights_note_examined(cache, examined_bytes);
	ghosts_collect_misses(cache, size_class->pool);
	return found;
}

// Past SPREAD_LIMIT, works on the class that lost the last item. False if it did not.
static bool stay_with_last_class(struct eviction *eviction, unsigned pool, enum item_place chosen) {
	struct size_class *size_class = eviction->last_victim_class;
	if (eviction->removed < SPREAD_LIMIT || size_class == NULL ||
	    size_class->pool->number != pool)
		return false;
	const enum item_place places[] = {PLACE_DELETED, chosen, PLACE_SMALL, PLACE_MAIN};
	for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
		if (queue_length(size_class, places[i]) > 0)
			return work_on_queue(eviction, size_class, places[i], false);
	return false;
}

// During recovery the queues hold only a part of the pool. If the victim would be a hold-off or a
// value written since the start, there may be a better one on an unswept page. False if it swept
// none.
static bool sweep_instead(struct cache_worker *worker, const struct size_class *size_class,
			  enum item_place place) {
	const struct recovery *recovery = &worker->cache->recovery;
	if (LIKELY(!recovery->is_open) || place == PLACE_MAIN)
		return false;
	bool is_new = gauge_get(&size_class->queues[place].oldest_serial) >= recovery->first_serial;
	return (is_new || place == PLACE_PROTECTED) &&
	       recovery_sweep_pool(worker, size_class->pool->number) != NULL;
}

// False if the pool is empty.
static bool evict_from_pool(struct eviction *eviction, unsigned pool) {
	struct cache *cache = eviction->worker->cache;
	enum item_place place = choose_queue(cache, pool);
	if (place == PLACE_NONE)
		return false;
	if (stay_with_last_class(eviction, pool, place))
		return true;
	struct size_class *size_class = choose_class(cache, pool, place, eviction->requester);
	if (size_class != NULL && !sweep_instead(eviction->worker, size_class, place))
		work_on_queue(eviction, size_class, place, false);
	return true;
}

// Evicts from the pool that is furthest past its share, if any is.
static bool evict_from_borrower(struct eviction *eviction) {
	struct cache *cache = eviction->worker->cache;
	unsigned borrower = 0;
	int64_t most_pages = 0;
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
		if (cache->pools[pool].evicts && pool_pages_past_share(cache, pool) > most_pages) {
			borrower = pool;
			most_pages = pool_pages_past_share(cache, pool);
		}
	return most_pages > 0 && evict_from_pool(eviction, borrower);
}

// See "Which pool" above. If the first choice has nothing to evict, the other is tried.
bool eviction_step(struct eviction *eviction) {
	struct cache *cache = eviction->worker->cache;
	if (eviction->requester == NULL)
		return evict_from_borrower(eviction);
	unsigned pool = eviction->requester->pool->number;
	bool evicts = cache->pools[pool].evicts;
	if (pool_pages_past_share(cache, pool) < 0)
		return evict_from_borrower(eviction) || (evicts && evict_from_pool(eviction, pool));
	return evicts && (evict_from_pool(eviction, pool) || evict_from_borrower(eviction));
}

static bool remove_dead_from(struct eviction *eviction, struct size_class *size_class,
			     enum item_place last_place) {
	for (enum item_place place = PLACE_DELETED; place <= last_place; place++)
		if (queue_length(size_class, place) > 0 &&
		    work_on_queue(eviction, size_class, place, true))
			return true;
	return false;
}

// The requester's own class comes first, since its chunks can be used without a page move.
bool eviction_remove_dead(struct eviction *eviction, enum item_place last_place) {
	struct cache *cache = eviction->worker->cache;
	struct size_class *requester = eviction->requester;
	if (requester != NULL && remove_dead_from(eviction, requester, last_place))
		return true;
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++) {
		if (!may_take_page_from(cache, requester, pool))
			continue;
		FOR_EACH_CLASS (size_class, cache, pool)
			if (remove_dead_from(eviction, size_class, last_place))
				return true;
	}
	return false;
}

// False unless the front of the small queue had been read.
static bool promote_front(struct cache_worker *worker, struct size_class *size_class) {
	struct item *item = class_queue_front(size_class, PLACE_SMALL);
	struct locked_item locked;
	if (item == NULL || !item_trylock(size_class, item, &locked))
		return false;
	bool was_read = read_count(&locked) > 0;
	if (was_read) {
		prefetch_successor(worker->cache, size_class->slab, item);
		requeue(worker, &locked);
	}
	item_unlock(&locked);
	return was_read;
}

bool eviction_promote_early(struct cache_worker *worker, unsigned pool) {
	struct cache *cache = worker->cache;
	if (gauge_get(&cache->heap.free_pages) >
		    cache->store.geometry.page_count / NEARLY_FULL_DIVISOR ||
	    !cache->pools[pool].evicts || choose_queue(cache, pool) != PLACE_SMALL)
		return false;
	struct size_class *size_class = choose_class(cache, pool, PLACE_SMALL, NULL);
	if (size_class == NULL)
		return false;
	unsigned promoted = 0;
	lock_take_fairly(&size_class->slab->lock);
	while (promoted < EARLY_STEP_ITEMS && promote_front(worker, size_class))
		promoted++;
	lock_release(&size_class->slab->lock);
	return promoted > 0;
}
