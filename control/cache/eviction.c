// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// New items enter a small queue. Those read there move to a main queue, and the rest leave early.
// A main queue sends an item round again for each of its marks. Whatever leaves becomes a ghost.
//
// One pair of queues for the pool would evict in the best order, but into the wrong size classes.
// So each step works on the class that such a pair would have reached, unless the needy class's own
// victim is within a fifth of that age. A class left with a page's worth of room then gives up a
// page. That margin is what keeps pages from bouncing.

#include "cache/eviction.h"

#include "cache/ghosts.h"
#include "cache/inspect.h"
#include "cache/shelf.h"

// Between these two shares of a pool, ghost hits divide it between the queues.
#define LEAST_SMALL_DIVISOR 10
#define LEAST_MAIN_DIVISOR 32
#define AGE_MARGIN_DIVISOR 5
// One lap of an average main queue, in the units of main_turn.
#define LAP (1ULL << 32)
// A step ends after this part of a page, so that classes take turns finely.
#define STEP_PAGE_DIVISOR 16
// Early promotion begins when less than this part of the store is free.
#define NEARLY_FULL_DIVISOR 8
#define EARLY_STEP_ITEMS 512

static uint64_t lap_duration(const struct cache *cache, const struct shelf *shelf) {
	return LAP / RETENTION_UNIT * gauge_get(&cache->worth.retention[shelf->slab->label.use]);
}

void eviction_start_main_queue(struct cache *cache, struct shelf *shelf) {
	gauge_set(&shelf->main_turn,
		  gauge_get(&shelf_pool(cache, shelf)->main_turn) + lap_duration(cache, shelf));
	shelf->lap_remaining = 0;
}

// A lap is the items that were in the queue when it began, however many follow them. So a class's
// turn measures how long it keeps its items, with no clock in any item.
static void advance_turn(const struct cache *cache, struct shelf *shelf) {
	if (shelf->lap_remaining == 0)
		shelf->lap_length = shelf->lap_remaining =
			MAX(gauge_get(&shelf->queues[PLACE_MAIN].count), 1);
	shelf->lap_remaining--;
	gauge_add(&shelf->main_turn, (int64_t)(lap_duration(cache, shelf) / shelf->lap_length));
}

// How long the front of a queue has waited: in laps for a main queue, else in writes.
static int64_t front_age(struct cache *cache, const struct shelf *shelf, enum item_place place) {
	if (place == PLACE_MAIN)
		return (int64_t)(gauge_get(&shelf_pool(cache, shelf)->main_turn) + LAP -
				 gauge_get(&shelf->main_turn));
	return (int64_t)(gauge_get(&cache->next_serial) -
			 gauge_get(&shelf->queues[place].oldest_serial));
}

static bool has_items(const struct shelf *shelf, enum item_place place) {
	return gauge_get(&shelf->queues[place].count) > 0;
}

// PLACE_NONE if the pool is empty.
static enum item_place choose_queue(struct cache *cache, unsigned pool) {
	uint64_t bytes[PLACE_LAST + 1] = {0};
	FOR_EACH_SHELF (shelf, cache, pool)
		for (enum item_place place = PLACE_SMALL; place <= PLACE_LAST; place++)
			bytes[place] += gauge_get(&shelf->queues[place].bytes);
	uint64_t total_bytes = bytes[PLACE_SMALL] + bytes[PLACE_MAIN];
	uint64_t target_bytes = total_bytes / LEAST_SMALL_DIVISOR +
				gauge_get(&cache->pools[pool].balance.small_extra_bytes);
	if (bytes[PLACE_SMALL] > target_bytes ||
	    bytes[PLACE_MAIN] * LEAST_MAIN_DIVISOR < total_bytes)
		return PLACE_SMALL;
	if (bytes[PLACE_MAIN] > 0)
		return PLACE_MAIN;
	return bytes[PLACE_LAST] > 0 ? PLACE_LAST : PLACE_NONE;
}

static struct shelf *choose_shelf(struct cache *cache, unsigned pool, enum item_place place,
				  struct shelf *needy) {
	struct shelf *oldest = NULL;
	int64_t oldest_age = INT64_MIN;
	FOR_EACH_SHELF (shelf, cache, pool) {
		int64_t age = has_items(shelf, place) ? front_age(cache, shelf, place) : INT64_MIN;
		if (age > oldest_age) {
			oldest = shelf;
			oldest_age = age;
		}
	}
	if (oldest != NULL && place == PLACE_MAIN) {
		gauge_set(&cache->pools[pool].main_turn, gauge_get(&oldest->main_turn));
		oldest_age = LAP;
	}
	bool own_is_close =
		needy != NULL && needy->slab->label.pool == pool && has_items(needy, place) &&
		front_age(cache, needy, place) > oldest_age - oldest_age / AGE_MARGIN_DIVISOR;
	return own_is_close ? needy : oldest;
}

static void count_eviction(struct cache_worker *worker, struct shelf *shelf,
			   const struct claim *claim) {
	const struct cache_settings *settings = &worker->cache->settings;
	const struct item *item = claim->item;
	if (chunk_place(item) == PLACE_LAST)
		COUNT(worker->reader.counters, guard_evictions);
	if (item->shape & SHAPE_GUARD)
		return;
	COUNT(worker->reader.counters, evictions);
	if (slot_mark(claim->slot) & MARK_FREQUENCY)
		COUNT(worker->reader.counters, evicted_active);
	if (!(slot_mark(claim->slot) & MARK_FETCHED))
		COUNT(worker->reader.counters, evicted_unfetched);
	shelf->evicted++;
	shelf->evicted_with_ttl += item_deadline_s(item) != DEADLINE_NEVER;
	// The estimate is a search, and one victim in a few tells as much as all.
	if (shelf->evicted % 16 == 1)
		shelf->evicted_age_s = cache_age_s(worker, item);
	if (settings->on_eviction != NULL)
		settings->on_eviction(settings->eviction_context, item_key(item));
}

// Sends a read item to the back of the main queue, and releases the claim.
static void requeue(struct cache_worker *worker, struct shelf *shelf, const struct claim *claim) {
	struct cache *cache = worker->cache;
	uint8_t mark = slot_mark(claim->slot);
	uint8_t frequency = mark & MARK_FREQUENCY;
	if (frequency > 1)
		balance_note_popular(&shelf_pool(cache, shelf)->balance,
				     cache_pool_bytes(cache, shelf->slab->label.pool),
				     item_total_bytes(claim->item));
	uint8_t spent = chunk_place(claim->item) == PLACE_SMALL ? frequency : MIN(frequency, 1);
	slot_set_mark(claim->slot, mark - spent);
	shelf_requeue(cache, shelf, claim->item, PLACE_MAIN);
	claim_release(cache, claim);
	COUNT(worker->reader.counters, moves_to_warm);
}

static bool is_dead(const struct cache_worker *worker, const struct item *item) {
	return chunk_place(item) == PLACE_DELETED || reader_sees_dead(&worker->reader, item);
}

// Evicts the item at the front of a queue, or lets it stay for having been read.
static void judge(struct eviction *eviction, struct shelf *shelf, const struct claim *claim) {
	struct cache_worker *worker = eviction->worker;
	if (is_dead(worker, claim->item)) {
		claim_reclaim(worker, shelf, claim);
		eviction->removed++;
	} else if ((slot_mark(claim->slot) & MARK_FREQUENCY) > eviction->requeued / REQUEUE_LIMIT) {
		requeue(worker, shelf, claim);
		eviction->requeued++;
	} else {
		count_eviction(worker, shelf, claim);
		if (!(claim->item->shape & SHAPE_GUARD))
			ghost_remember(worker->cache, shelf->slab->label.pool, claim->hash,
				       claim->item);
		claim_remove(worker, shelf, claim);
		eviction->removed++;
		eviction->last_shelf = shelf;
	}
}

// The next victim's bucket and ghosts are cache misses that can overlap with this one's work.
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

// False if it found nothing to work on.
static bool work_queue(struct eviction *eviction, struct shelf *shelf, enum item_place place,
		       bool only_dead) {
	struct cache *cache = eviction->worker->cache;
	uint64_t budget_bytes = store_page_bytes(&cache->store) / STEP_PAGE_DIVISOR;
	uint64_t judged_bytes = 0;
	bool found = false;
	slab_lock_after_waiter(shelf->slab);
	// No item is judged twice in a step: readers must have a chance to mark it again.
	for (uint64_t left = gauge_get(&shelf->queues[place].count);
	     left > 0 && judged_bytes < budget_bytes && !eviction_should_stop(eviction); left--) {
		struct item *item = list_front(shelf->slab, &shelf->queues[place].list);
		if (item == NULL || (only_dead && !is_dead(eviction->worker, item)))
			break;
		found = true;
		struct claim claim;
		if (!shelf_claim(cache, shelf, item, &claim))
			break;
		prefetch_successor(cache, shelf->slab, item);
		judged_bytes += item_total_bytes(item);
		if (place == PLACE_MAIN)
			advance_turn(cache, shelf);
		judge(eviction, shelf, &claim);
	}
	slab_unlock(shelf->slab);
	worth_note_judged(cache, judged_bytes);
	ghost_collect_misses(cache, shelf->slab->label.pool);
	return found;
}

static bool drop_dead_of(struct eviction *eviction, struct shelf *shelf,
			 enum item_place last_place) {
	for (enum item_place place = PLACE_DELETED; place <= last_place; place++)
		if (has_items(shelf, place) && work_queue(eviction, shelf, place, true))
			return true;
	return false;
}

bool eviction_drop_dead(struct eviction *eviction, enum item_place last_place) {
	struct cache *cache = eviction->worker->cache;
	struct shelf *needy = eviction->needy;
	if (needy != NULL && drop_dead_of(eviction, needy, last_place))
		return true;
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++) {
		if (!shelf_may_take_from(cache, needy, pool))
			continue;
		FOR_EACH_SHELF (shelf, cache, pool)
			if (drop_dead_of(eviction, shelf, last_place))
				return true;
	}
	return false;
}

// Past SPREAD_LIMIT, takes the next victim from the shelf that lost the last one, if it has any.
static bool stay_with_last_shelf(struct eviction *eviction, unsigned pool, enum item_place chosen) {
	struct shelf *shelf = eviction->last_shelf;
	if (eviction->removed < SPREAD_LIMIT || shelf == NULL || shelf->slab->label.pool != pool)
		return false;
	const enum item_place places[] = {PLACE_DELETED, chosen, PLACE_SMALL, PLACE_MAIN};
	for (size_t i = 0; i < ARRAY_LENGTH(places); i++)
		if (has_items(shelf, places[i]))
			return work_queue(eviction, shelf, places[i], false);
	return false;
}

bool eviction_step(struct eviction *eviction, unsigned pool) {
	struct cache *cache = eviction->worker->cache;
	enum item_place place = choose_queue(cache, pool);
	if (place == PLACE_NONE)
		return false;
	if (stay_with_last_shelf(eviction, pool, place))
		return true;
	struct shelf *shelf = choose_shelf(cache, pool, place, eviction->needy);
	if (shelf != NULL)
		work_queue(eviction, shelf, place, false);
	return true;
}

// False unless the front of the small queue had been read.
static bool promote_front(struct cache_worker *worker, struct shelf *shelf) {
	struct item *item = list_front(shelf->slab, &shelf->queues[PLACE_SMALL].list);
	struct claim claim;
	if (item == NULL || !shelf_claim(worker->cache, shelf, item, &claim))
		return false;
	if (!(slot_mark(claim.slot) & MARK_FREQUENCY)) {
		claim_release(worker->cache, &claim);
		return false;
	}
	prefetch_successor(worker->cache, shelf->slab, item);
	requeue(worker, shelf, &claim);
	return true;
}

bool eviction_promote_early(struct cache_worker *worker, unsigned pool) {
	struct cache *cache = worker->cache;
	if (gauge_get(&cache->heap.free_pages) >
		    cache->store.geometry.page_count / NEARLY_FULL_DIVISOR ||
	    !cache->pools[pool].evicts || choose_queue(cache, pool) != PLACE_SMALL)
		return false;
	struct shelf *shelf = choose_shelf(cache, pool, PLACE_SMALL, NULL);
	if (shelf == NULL)
		return false;
	unsigned promoted = 0;
	slab_lock_after_waiter(shelf->slab);
	while (promoted < EARLY_STEP_ITEMS && promote_front(worker, shelf))
		promoted++;
	slab_unlock(shelf->slab);
	return promoted > 0;
}
