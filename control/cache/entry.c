// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/entry.h"

#include "cache/flush.h"
#include "cache/ghosts.h"
#include "cache/room.h"
#include "cache/shelf.h"
#include "cache/upkeep.h"
#include "store/crash_point.h"
#include "store/index_write.h"

// The header's mark moves this far at a time, and a restart skips what was left.
#define SERIAL_BLOCK (1ULL << 20)

uint64_t entry_take_serial(const struct entry *entry) {
	struct cache *cache = entry->worker->cache;
	_Atomic uint64_t *high_water = &cache->store.header->serial_high_water;
	uint64_t serial = atomic_fetch_add_explicit(&cache->next_serial, 1, memory_order_relaxed);
	uint64_t mark = atomic_load(high_water);
	while (serial >= mark &&
	       !atomic_compare_exchange_weak(high_water, &mark, serial + SERIAL_BLOCK))
		continue;
	return serial;
}

static void remove_item(struct entry *entry, struct index_match *match, bool was_dead) {
	struct cache_worker *worker = entry->worker;
	if (match->item == NULL)
		return;
	struct shelf *shelf = cache_shelf_of(worker->cache, match->item);
	slab_lock(shelf->slab);
	if (was_dead)
		shelf_count_reclaimed(worker, shelf, match->item, slot_mark(match->slot));
	index_remove(&worker->cache->heap, entry->hash, match->slot);
	shelf_drop(worker->cache, shelf, match->item);
	slab_unlock(shelf->slab);
	worker->entry_change--;
	*match = (struct index_match){0};
}

void entry_remove_value(struct entry *entry) {
	remove_item(entry, &entry->value, false);
	entry->live = NULL;
}

void entry_remove_guard(struct entry *entry) {
	remove_item(entry, &entry->guard, false);
}

void entry_hide_value(struct entry *entry, uint32_t deadline_s) {
	struct shelf *shelf = cache_shelf_of(entry->worker->cache, entry->live);
	slab_lock(shelf->slab);
	shelf_hide(entry->worker->cache, shelf, entry->live, deadline_s);
	CRASH_POINT(value_hidden);
	slab_unlock(shelf->slab);
	entry->live = NULL;
}

void entry_set_deadline(struct entry *entry, uint32_t deadline_s) {
	struct shelf *shelf = cache_shelf_of(entry->worker->cache, entry->live);
	slab_lock(shelf->slab);
	shelf_set_deadline(entry->worker->cache, shelf, entry->live, deadline_s,
			   entry->worker->reader.now_s);
	slab_unlock(shelf->slab);
}

static void find_alive(struct entry *entry, struct index_match *match, enum item_kind kind) {
	const struct reader *reader = &entry->worker->reader;
	*match = index_find(reader->store, entry->key, entry->hash, kind);
	if (match->item != NULL && reader_sees_dead(reader, match->item))
		remove_item(entry, match, true);
}

static void entry_open(struct entry *entry) {
	struct cache_worker *worker = entry->worker;
	flush_if_due(worker);
	fair_lock(heap_stripe(&worker->cache->heap, entry->hash));
	find_alive(entry, &entry->value, KIND_VALUE);
	bool live = entry->value.item != NULL && !(item_state(entry->value.item) & STATE_DELETED);
	entry->live = live ? entry->value.item : NULL;
	entry->guard = (struct index_match){0};
	if (!live || item_awaits_fill(entry->live))
		find_alive(entry, &entry->guard, KIND_GUARD);
}

static bool make_room(struct cache_worker *worker) {
	// With the item's chunks in hand, what was missing is a page for the index.
	bool for_item = worker->hoard.chunks.count < worker->hoard.wanted;
	// Chunks held through the wait could pin the very page that has to be emptied, and two
	// large writes that each kept half of the memory would both fail.
	hoard_release(worker);
	cache_worker_end(worker);
	bool made = for_item ? room_fill_hoard(worker) : room_add_to_reserve(worker);
	cache_worker_begin(worker);
	return made;
}

struct cache_result entry_run(struct cache_worker *worker, struct span key,
			      entry_operation *operation, const void *request) {
	struct cache *cache = worker->cache;
	struct entry entry = {.worker = worker, .key = key, .hash = store_hash(&cache->store, key)};
	prefetch(index_bucket_of(&cache->store, entry.hash));
	ghost_prefetch(cache, entry.hash);
	entry.pool = store_pool_of(&cache->store, key);
	upkeep_before_write(worker);
	for (;;) {
		entry_open(&entry);
		struct cache_result result = operation(&entry, request);
		fair_unlock(heap_stripe(&cache->heap, entry.hash));
		if (LIKELY(result.status != CACHE_NO_MEMORY) || entry.last_try) {
			hoard_release(worker);
			return result;
		}
		entry.last_try = !make_room(worker);
	}
}
