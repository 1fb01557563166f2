// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/expiry.h"

#include "cache/shelf.h"

struct reaping {
	struct cache_worker *worker;
	int64_t effort;
	uint64_t retired;
};

static void lower_to(_Atomic uint32_t *time_s, uint32_t lower_s) {
	uint32_t seen_s = atomic_load(time_s);
	while (lower_s < seen_s && !atomic_compare_exchange_weak(time_s, &seen_s, lower_s))
		continue;
}

static void watch_by_page(struct cache *cache, uint32_t page, uint32_t deadline_s) {
	lower_to(&cache->expiry.page_due_s[page], deadline_s);
	lower_to(&cache->expiry.any_page_due_s, deadline_s);
}

static struct list *timer_list(struct shelf *shelf, uint32_t time_s) {
	return &shelf->timers[time_s % TIMER_RING_SECONDS];
}

void expiry_watch(struct cache *cache, struct shelf *shelf, struct item *item, uint32_t now_s) {
	uint32_t deadline_s = item_deadline_s(item);
	if (deadline_s == DEADLINE_NEVER)
		return;
	if (gauge_get(&shelf->timer_count) == 0)
		shelf->timers_reaped_s = now_s;
	if (!(item->shape & SHAPE_TIMER) || deadline_s <= shelf->timers_reaped_s ||
	    deadline_s - shelf->timers_reaped_s > TIMER_RING_SECONDS) {
		watch_by_page(cache, store_page_of(&cache->store, item), deadline_s);
		return;
	}
	list_append(shelf->slab, timer_list(shelf, deadline_s), LIST_TIMER, item);
	gauge_add(&shelf->timer_count, 1);
	chunk_change_state(item, STATE_TIMED, STATE_TIMED);
}

void expiry_forget(struct shelf *shelf, struct item *item) {
	if (!(item_state(item) & STATE_TIMED))
		return;
	list_remove(shelf->slab, timer_list(shelf, item_deadline_s(item)), LIST_TIMER, item);
	gauge_add(&shelf->timer_count, -1);
	chunk_change_state(item, STATE_TIMED, 0);
}

// False if the slab's lock was let go instead.
static bool reap_item(struct reaping *reaping, struct shelf *shelf, struct item *item) {
	struct claim claim;
	reaping->effort -= REMOVAL_EFFORT;
	if (!shelf_claim(reaping->worker->cache, shelf, item, &claim))
		return false;
	claim_reclaim(reaping->worker, shelf, &claim);
	reaping->retired++;
	return true;
}

static void reap_timers(struct reaping *reaping, struct shelf *shelf) {
	while (reaping->effort > 0 && gauge_get(&shelf->timer_count) > 0 &&
	       shelf->timers_reaped_s < reaping->worker->reader.now_s) {
		struct item *item =
			list_front(shelf->slab, timer_list(shelf, shelf->timers_reaped_s + 1));
		if (item != NULL)
			reap_item(reaping, shelf, item);
		else
			shelf->timers_reaped_s++;
	}
}

static void reap_deleted(struct reaping *reaping, struct shelf *shelf) {
	while (reaping->effort > 0) {
		struct item *item = list_front(shelf->slab, &shelf->queues[PLACE_DELETED].list);
		if (item == NULL || !reader_sees_dead(&reaping->worker->reader, item))
			return;
		reap_item(reaping, shelf, item);
	}
}

static void reap_queues(struct reaping *reaping, struct cache *cache) {
	for (unsigned i = 0; i < heap_slab_count(&cache->heap) && reaping->effort > 0; i++) {
		struct shelf *shelf = &cache->shelves[i];
		if (gauge_get(&shelf->timer_count) +
			    gauge_get(&shelf->queues[PLACE_DELETED].count) ==
		    0)
			continue;
		slab_lock_after_waiter(shelf->slab);
		reap_timers(reaping, shelf);
		reap_deleted(reaping, shelf);
		slab_unlock(shelf->slab);
	}
	if (reaping->effort > 0)
		cache->expiry.queues_reaped_s = reaping->worker->reader.now_s;
}

// Carries on at next_page and next_position. False if the effort ran out before the page's end.
static bool sweep_page(struct reaping *reaping, struct cache *cache) {
	uint32_t number = cache->expiry.next_page;
	uint32_t position = cache->expiry.next_position;
	const struct page *page = &cache->heap.pages[number];
	// Cleared first: whatever lands on the page from now on lowers it again.
	if (position == 0)
		cache->expiry.page_due_s[number] = DEADLINE_NEVER;
	cache->expiry.next_position = 0;
	struct slab *slab = page->slab;
	if (slab == NULL || slab == &cache->heap.overflow)
		return true;
	struct shelf *shelf = &cache->shelves[slab - cache->heap.slabs];
	uint32_t due_s = DEADLINE_NEVER;
	slab_lock_after_waiter(slab);
	while (page->slab == slab && position < page->carved) {
		if (reaping->effort <= 0 && position > 0) {
			cache->expiry.next_position = position;
			break;
		}
		struct item *item = slab_page_chunk(slab, number, position++);
		reaping->effort--;
		COUNT(reaping->worker->reader.counters, crawler_items_checked);
		if (chunk_place(item) == PLACE_NONE || chunk_place(item) == PLACE_LINK)
			continue;
		if (reader_sees_dead(&reaping->worker->reader, item))
			position -= !reap_item(reaping, shelf, item);
		else if (!(item_state(item) & (STATE_TIMED | STATE_DELETED)))
			due_s = MIN(due_s, item_deadline_s(item));
	}
	slab_unlock(slab);
	watch_by_page(cache, number, due_s);
	return cache->expiry.next_position == 0;
}

static bool sweep_is_wanted(const struct expiry *expiry, uint32_t now_s) {
	return expiry->sweeping || expiry->flushed || expiry->any_page_due_s <= now_s;
}

static void sweep_pages(struct reaping *reaping, struct cache *cache) {
	struct expiry *expiry = &cache->expiry;
	uint32_t now_s = reaping->worker->reader.now_s;
	if (!expiry->sweeping) {
		expiry->sweeping = true;
		expiry->sweeping_all = atomic_exchange(&expiry->flushed, false);
		expiry->any_page_due_s = DEADLINE_NEVER;
		expiry->next_page = cache->store.geometry.first_page;
	}
	while (reaping->effort > 0 && expiry->next_page < cache->store.geometry.page_count) {
		uint32_t due_s = expiry->page_due_s[expiry->next_page];
		if (due_s <= now_s || expiry->sweeping_all || expiry->next_position > 0) {
			expiry->next_page += sweep_page(reaping, cache);
		} else {
			lower_to(&expiry->any_page_due_s, due_s);
			expiry->next_page++;
		}
		reaping->effort--;
	}
	expiry->sweeping = expiry->next_page < cache->store.geometry.page_count;
}

static bool work_is_due(const struct expiry *expiry, uint32_t now_s) {
	return expiry->queues_reaped_s < now_s || sweep_is_wanted(expiry, now_s);
}

struct expiry_step expiry_reap(struct cache_worker *worker, int64_t effort) {
	struct cache *cache = worker->cache;
	struct expiry *expiry = &cache->expiry;
	uint32_t now_s = worker->reader.now_s;
	if (!work_is_due(expiry, now_s))
		return (struct expiry_step){0};
	struct reaping reaping = {worker, effort, 0};
	fair_lock_after_waiter(&expiry->lock);
	if (expiry->queues_reaped_s < now_s)
		reap_queues(&reaping, cache);
	if (sweep_is_wanted(expiry, now_s))
		sweep_pages(&reaping, cache);
	fair_unlock(&expiry->lock);
	return (struct expiry_step){reaping.retired, effort - reaping.effort,
				    work_is_due(expiry, now_s)};
}
