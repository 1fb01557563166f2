// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Dead items are found in three ways:
// - An item with under about a minute to live is on its class's ring of one-second lists.
// - A deleted value that is kept for lease-get is on its class's PLACE_DELETED queue.
// - Any other item only lowers its page's due time, and a sweep visits the pages that are due.
//   After a flush the sweep visits every page.
//
// The expiry lock lets one thread at a time do this work, and guards the sweep's position.

#include "cache/expiry.h"

#include "cache/size_class.h"
#include "store/crash_point.h"

#include <stdlib.h>

struct expiry_run {
	struct cache_worker *worker;
	int64_t effort_left;
	uint64_t removed;
};

// False if the item's stripe was busy; see item_trylock().
static bool expire_item(struct expiry_run *run, struct size_class *size_class, struct item *item) {
	struct locked_item locked;
	run->effort_left -= REMOVAL_EFFORT;
	if (!item_trylock(size_class, item, &locked))
		return false;
	item_remove_dead(run->worker, &locked);
	item_unlock(&locked);
	run->removed++;
	return true;
}

static void expire_timers(struct expiry_run *run, struct size_class *size_class) {
	while (run->effort_left > 0 && gauge_get(&size_class->timer_count) > 0 &&
	       size_class->timers_done_s < run->worker->reader.now_s) {
		struct item *item = class_list_front(
			size_class, class_timers_at(size_class, size_class->timers_done_s + 1));
		if (item != NULL)
			expire_item(run, size_class, item);
		else
			size_class->timers_done_s++;
	}
}

static void expire_deleted(struct expiry_run *run, struct size_class *size_class) {
	while (run->effort_left > 0) {
		struct item *item = class_queue_front(size_class, PLACE_DELETED);
		if (item == NULL || !reader_sees_dead(&run->worker->reader, item))
			return;
		expire_item(run, size_class, item);
	}
}

static void expire_lists(struct expiry_run *run, struct cache *cache) {
	for (unsigned i = 0; i < heap_slab_count(&cache->heap) && run->effort_left > 0; i++) {
		struct size_class *size_class = &cache->classes[i];
		if (gauge_get(&size_class->timer_count) == 0 &&
		    queue_length(size_class, PLACE_DELETED) == 0)
			continue;
		lock_take_fairly(&size_class->slab->lock);
		expire_timers(run, size_class);
		expire_deleted(run, size_class);
		lock_release(&size_class->slab->lock);
	}
	if (run->effort_left > 0)
		cache->expiry.timers_done_s = run->worker->reader.now_s;
}

// Carries on at next_page and next_position. False if the effort ran out before the page's end.
static bool sweep_page(struct expiry_run *run, struct cache *cache) {
	ASSERT(lock_is_held(&cache->expiry.lock));
	uint32_t number = cache->expiry.next_page;
	uint32_t position = cache->expiry.next_position;
	const struct page *page = &cache->heap.pages[number];
	// The due time is cleared first, so that an item written during the visit lowers it again.
	if (position == 0)
		cache->expiry.page_due_s[number] = DEADLINE_NEVER;
	cache->expiry.next_position = 0;
	struct slab *slab = page->slab;
	if (slab == NULL || slab == &cache->heap.overflow)
		return true;
	struct size_class *size_class = &cache->classes[slab - cache->heap.slabs];
	uint32_t due_s = DEADLINE_NEVER;
	lock_take_fairly(&slab->lock);
	// The page can change hands whenever the slab's lock is not held.
	while (page->slab == slab && position < page->first_unused) {
		if (run->effort_left <= 0 && position > 0) {
			cache->expiry.next_position = position;
			break;
		}
		struct item *item = slab_page_chunk(slab, number, position++);
		run->effort_left--;
		COUNT(run->worker->reader.counters, crawler_items_checked);
		if (chunk_place(item) == PLACE_NONE || chunk_place(item) == PLACE_LINK)
			continue;
		if (reader_sees_dead(&run->worker->reader, item)) {
			if (!expire_item(run, size_class, item))
				position--;
		} else if (!(item_state(item) & (STATE_TIMED | STATE_DELETED))) {
			due_s = MIN(due_s, item_deadline_s(item));
		}
	}
	lock_release(&slab->lock);
	page_set_due(cache, number, due_s);
	return cache->expiry.next_position == 0;
}

// Until recovery has swept a page, its chunks do not say whether they are in use.
static bool sweep_is_wanted(const struct cache *cache, uint32_t now_s) {
	const struct expiry *expiry = &cache->expiry;
	return (expiry->sweeping || expiry->flushed || expiry->any_page_due_s <= now_s) &&
	       !cache->recovery.is_open;
}

static void sweep_pages(struct expiry_run *run, struct cache *cache) {
	struct expiry *expiry = &cache->expiry;
	uint32_t now_s = run->worker->reader.now_s;
	if (!expiry->sweeping) {
		expiry->sweeping = true;
		expiry->sweeping_all = atomic_exchange(&expiry->flushed, false);
		expiry->any_page_due_s = DEADLINE_NEVER;
		expiry->next_page = cache->store.geometry.first_page;
	}
	while (run->effort_left > 0 && expiry->next_page < cache->store.geometry.page_count) {
		uint32_t due_s = expiry->page_due_s[expiry->next_page];
		if (due_s <= now_s || expiry->sweeping_all || expiry->next_position > 0) {
			expiry->next_page += sweep_page(run, cache);
		} else {
			page_set_due(cache, expiry->next_page, due_s);
			expiry->next_page++;
		}
		run->effort_left--;
	}
	expiry->sweeping = expiry->next_page < cache->store.geometry.page_count;
}

static bool work_is_due(const struct cache *cache, uint32_t now_s) {
	return cache->expiry.timers_done_s < now_s || sweep_is_wanted(cache, now_s);
}

struct expiry_step expiry_run(struct cache_worker *worker, int64_t effort) {
	struct cache *cache = worker->cache;
	struct expiry *expiry = &cache->expiry;
	uint32_t now_s = worker->reader.now_s;
	if (!work_is_due(cache, now_s))
		return (struct expiry_step){0};
	struct expiry_run run = {worker, effort, 0};
	lock_take_fairly(&expiry->lock);
	if (expiry->timers_done_s < now_s)
		expire_lists(&run, cache);
	if (sweep_is_wanted(cache, now_s))
		sweep_pages(&run, cache);
	lock_release(&expiry->lock);
	return (struct expiry_step){run.removed, effort - run.effort_left,
				    work_is_due(cache, now_s)};
}

bool expiry_fit_pages(struct expiry *expiry, uint32_t old_count, uint32_t count) {
	// The page that the sweep was on may be gone. If not, it is swept again.
	expiry->next_position = 0;
	if (count <= old_count)
		return true;
	_Atomic uint32_t *due_s = reallocarray((void *)expiry->page_due_s, count, sizeof(*due_s));
	if (due_s == NULL)
		return false;
	for (uint32_t page = old_count; page < count; page++)
		atomic_init(&due_s[page], DEADLINE_NEVER);
	expiry->page_due_s = due_s;
	return true;
}

// A flush moves one number, below which every serial is dead. No write may be half done at that
// moment, or an append could carry an old value past the flush under a new serial. So this raises
// `flushing`, which turns new writes away, and passes through every stripe to wait for the writes
// under way. To hold all the stripes at once would do as well, but neither lock.h nor
// ThreadSanitizer could then check the order of the locks.
static void pause_writes(struct cache *cache) {
	lock_take_fairly(&cache->flush_lock);
	cache->flushing = true;
	for (unsigned i = 0; i < STRIPE_COUNT; i++) {
		lock_take(heap_stripe(&cache->heap, i));
		lock_release(heap_stripe(&cache->heap, i));
	}
}

static void resume_writes(struct cache *cache) {
	cache->flushing = false;
	lock_release(&cache->flush_lock);
}

void stripe_lock_for_write(struct cache_worker *worker, struct lock *stripe) {
	struct cache *cache = worker->cache;
	flush_if_due(worker);
	lock_take(stripe);
	// Pairs with the store in resume_writes(), so that the write sees all that the flush did.
	if (LIKELY(!atomic_load_explicit(&cache->flushing, memory_order_acquire)))
		return;
	// The stripe is taken under flush_lock, so that a series of flushes cannot starve a write.
	lock_release(stripe);
	lock_take_fairly(&cache->flush_lock);
	lock_take(stripe);
	lock_release(&cache->flush_lock);
}

static void flush_now(struct cache *cache) {
	ASSERT(lock_is_held(&cache->flush_lock));
	struct store_header *header = cache->store.header;
	header->flushed_below_serial = cache->next_serial;
	CRASH_POINT(flush_half_done);
	// Pairs with reader_flush_is_due().
	atomic_store_explicit(&header->flush_deadline_s, 0, memory_order_release);
	cache->expiry.flushed = true;
}

void flush_if_due(struct cache_worker *worker) {
	if (LIKELY(!reader_flush_is_due(&worker->reader)))
		return;
	pause_writes(worker->cache);
	if (reader_flush_is_due(&worker->reader))
		flush_now(worker->cache);
	resume_writes(worker->cache);
}

void flush_at(struct cache_worker *worker, uint32_t deadline_s) {
	struct cache *cache = worker->cache;
	pause_writes(cache);
	reader_refresh(&worker->reader);
	// A flush that is due has already hidden items, and a later one must not bring them back.
	if (deadline_s <= worker->reader.now_s || reader_flush_is_due(&worker->reader))
		flush_now(cache);
	if (deadline_s > worker->reader.now_s)
		cache->store.header->flush_deadline_s = deadline_s;
	resume_writes(cache);
}
