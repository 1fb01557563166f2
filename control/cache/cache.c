// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/cache.h"

#include "cache/pools.h"
#include "cache/shelf.h"
#include "cache/startup.h"
#include "cache/upkeep.h"
#include "store/rebuild.h"
#include "store/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

struct recovery {
	struct cache *cache;
	uint32_t now_s;
	atomic_bool found_strays;
};

static int init_state(struct cache *cache, struct error *error) {
	uint32_t page_count = cache->store.geometry.page_count;
	int status = heap_init(&cache->heap, &cache->store,
			       (unsigned)cache->settings.plan.named_count + 1);
	cache->shelves = calloc(heap_slab_count(&cache->heap), sizeof(*cache->shelves));
	cache->expiry.page_due_s = malloc(page_count * sizeof(*cache->expiry.page_due_s));
	if (status < 0 || cache->shelves == NULL || cache->expiry.page_due_s == NULL)
		return error_set(error, -ENOMEM,
				 "there is too little memory beside the store; lower -m");
	for (unsigned i = 0; i < heap_slab_count(&cache->heap); i++)
		cache->shelves[i] = (struct shelf){.slab = &cache->heap.slabs[i],
						   .room_lock = FAIR_LOCK_INITIALIZER};
	for (uint32_t page = 0; page < page_count; page++)
		atomic_init(&cache->expiry.page_due_s[page], DEADLINE_NEVER);
	cache->expiry.any_page_due_s = DEADLINE_NEVER;
	cache->expiry.lock = FAIR_LOCK_INITIALIZER;
	cache->move_lock = FAIR_LOCK_INITIALIZER;
	pthread_mutex_init(&cache->workers_lock, NULL);
	cache->next_serial = cache->store.header->serial_high_water;
	value_refs_init(&cache->value_refs);
	pools_init(cache);
	worth_init(cache);
	return 0;
}

// An item goes back on the queue that it was on, although not in the same order.
static enum item_place recovered_place(const struct item *item) {
	enum item_place place = chunk_place(item);
	if (item->shape & SHAPE_GUARD)
		return place == PLACE_SMALL || place == PLACE_MAIN ? place : PLACE_LAST;
	if (item_state(item) & STATE_DELETED)
		return PLACE_DELETED;
	return place == PLACE_MAIN ? PLACE_MAIN : PLACE_SMALL;
}

static void shelve(void *context, struct item *item) {
	struct recovery *recovery = context;
	struct cache *cache = recovery->cache;
	struct shelf *shelf = cache_shelf_of(cache, item);
	enum item_place place = recovered_place(item);
	chunk_change_state(item, STATE_TIMED, 0);
	// A kill may have come between hiding a value and shortening its life.
	if (place == PLACE_DELETED)
		item->deadline_s = (uint32_t)MIN(item_deadline_s(item),
						 recovery->now_s + cache->settings.stale_s);
	shelf_add(cache, shelf, item, place, recovery->now_s);
	const struct pool_plan *plan = &cache->settings.plan;
	if (prefixes_match(plan->prefixes, plan->prefix_count, item_key(item)) !=
	    shelf->slab->label.pool)
		recovery->found_strays = true;
}

// Writes could not land during the rebuild either, so it is part of the outage.
static void end_outage(struct cache_worker *worker, const struct startup *startup) {
	uint64_t outage_ms = clock_steady_ms() - startup->outage_began_ms;
	log_info("adopted %" PRIu64 " items in %" PRIu64 " ms, after an outage of %.1f s",
		 startup->verification.report.items, clock_steady_ms() - startup->began_ms,
		 (double)outage_ms / 1000);
	if (outage_is_too_long(&worker->cache->settings, outage_ms))
		cache_empty(worker, "the outage was longer than --cold-after allows");
}

static int recover(struct cache *cache, const struct startup *startup, struct error *error) {
	const struct verification *verification = &startup->verification;
	struct store_header *header = cache->store.header;
	struct recovery recovery = {cache, (uint32_t)(store_now_ms(&cache->store) / 1000), false};
	struct rebuild rebuild = {verification, (unsigned)cache->settings.recovery_threads,
				  .shelve = shelve, .context = &recovery};
	pools_renumber(cache, rebuild.pool_now);
	heap_rebuild(&cache->heap, &rebuild);
	pools_publish(cache);
	header->cas_enabled = !cache->settings.cas_disabled;
	header->run.cold_after_lost_delete = cache->settings.cold_after_lost_delete;
	cache->entry_count = (int64_t)verification->report.items;
	cache->expiry.flushed = header->flushed_below_serial != 0;
	ages_init(&cache->ages, recovery.now_s, cache->next_serial);
	upkeep_start(cache);
	struct cache_worker *worker = cache_worker_join(cache);
	if (worker == NULL)
		return error_set(error, -ENOMEM,
				 "there is too little memory beside the store; lower -m");
	if (recovery.found_strays)
		pools_rehome(worker);
	if (startup->adopted)
		end_outage(worker, startup);
	cache_worker_leave(worker);
	return 0;
}

static int start(struct cache *cache, struct startup *startup, struct error *error) {
	int status = startup_open_store(&cache->store, &cache->settings, startup, error);
	if (status == 0 && cache->settings.lock_memory &&
	    mlock(cache->store.base, cache->settings.size_bytes) < 0)
		status = error_set(
			error, -errno,
			"cannot lock the store in memory: %m; raise `ulimit -l` or leave out -k");
	if (status == 0)
		status = init_state(cache, error);
	if (status == 0)
		status = recover(cache, startup, error);
	if (status < 0)
		return status;
	// Only now: a control plane that never gets this far must not keep lcores answering.
	store_beat(&cache->store);
	cache->adopted = startup->adopted;
	return 0;
}

static void destroy(struct cache *cache) {
	while (cache->workers != NULL) {
		struct cache_worker *worker = cache->workers;
		cache->workers = worker->next;
		free(worker);
	}
	free((void *)cache->expiry.page_due_s);
	free(cache->shelves);
	heap_destroy(&cache->heap);
	store_close(&cache->store);
	free(cache);
}

int cache_open(const struct cache_settings *settings, struct cache **opened, struct error *error) {
	struct cache *cache = aligned_alloc(CACHE_LINE_BYTES, sizeof(*cache));
	if (cache == NULL)
		return error_set(error, -ENOMEM, "there is too little memory to start");
	*cache = (struct cache){.settings = *settings, .store.descriptor = -1};
	struct startup startup;
	int status = start(cache, &startup, error);
	verify_free(&startup.verification);
	if (status < 0)
		destroy(cache);
	else
		*opened = cache;
	return status;
}

void cache_close(struct cache *cache) {
	struct error error;
	if (store_end_run(&cache->store, &error) < 0)
		log_warning("%s", error.text);
	destroy(cache);
}

bool cache_was_adopted(const struct cache *cache) {
	return cache->adopted;
}

const struct store *cache_store(const struct cache *cache) {
	return &cache->store;
}

const struct cache_settings *cache_settings(const struct cache *cache) {
	return &cache->settings;
}
