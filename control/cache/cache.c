// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A new store and an adopted one start by the same path, which recovery.c has (invariant 4). For a
// small store it runs to its end here. A large one is served at once, and the ticks do the rest.

#include "cache/cache.h"

#include "cache/alloc.h"
#include "cache/change_check.h"
#include "cache/class_weight.h"
#include "cache/eviction.h"
#include "cache/expiry.h"
#include "cache/inspect.h"
#include "cache/pool_change.h"
#include "cache/pools.h"
#include "cache/recovery.h"
#include "cache/resize.h"
#include "cache/size_class.h"
#include "common/store/file.h"
#include "store/rebuild.h"
#include "store/reclaim.h"
#include "store/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

// Each is about a millisecond's work.
#define TICK_EXPIRY_EFFORT 32768
#define TICK_PROMOTION_STEPS 8

static int report_no_memory(struct error *error) {
	return error_set(error, -ENOMEM, "there is too little memory beside the store; lower -m");
}

static int init_state(struct cache *cache, struct error *error) {
	unsigned pool_count = (unsigned)cache->settings.plan.named_count + 1;
	if (heap_init(&cache->heap, &cache->store, pool_count) < 0 ||
	    (cache->classes = classes_create(cache, cache->heap.slabs, pool_count)) == NULL ||
	    !expiry_fit_pages(&cache->expiry, 0, cache->store.geometry.page_count))
		return report_no_memory(error);
	for (size_t i = 0; i < VALUE_REF_BUCKETS; i++)
		cache->value_refs[i].lock = LOCK_INITIALIZER(LOCK_VALUE_REFS);
	cache->expiry.any_page_due_s = DEADLINE_NEVER;
	cache->expiry.lock = LOCK_INITIALIZER(LOCK_EXPIRY);
	cache->flush_lock = LOCK_INITIALIZER(LOCK_FLUSH);
	cache->page_move_lock = LOCK_INITIALIZER(LOCK_PAGE_MOVE);
	cache->workers_lock = LOCK_INITIALIZER(LOCK_WORKERS);
	cache->next_serial = cache->store.header->serial_high_water;
	cache->resize.wanted_bytes = cache->settings.size_bytes;
	pool_plan_sort(&cache->settings.plan);
	pools_configure(cache);
	class_weights_init(cache);
	return 0;
}

void cache_empty(struct cache_worker *worker, const char *reason) {
	flush_at(worker, 0);
	log_warning("%s; the cache has been emptied", reason);
}

static void end_recovery(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	recovery_close(cache);
	cache->store.header->is_suspect = false;
	int64_t item_count = cache_worker_sync_item_count(worker);
	if (cache->adopted)
		log_info("adopted %" PRId64 " items in %" PRIu64 " ms", item_count,
			 clock_steady_ms() - cache->recovery.began_ms);
}

// Values move once the store has grown and its new pages are free, so that they evict nothing that
// would have fitted.
static bool values_may_move(const struct cache *cache) {
	return cache->pool_move.is_open && !cache->heap.stalled &&
	       cache->resize.stage != RESIZE_AWAITING_READERS &&
	       cache->resize.wanted_bytes <= cache->store.geometry.size_bytes;
}

// If the data plane is stalled, the ticks finish this too.
static void rebuild_now(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	while (recovery_step(worker))
		continue;
	if (cache->recovery.stage != RECOVERY_ENDING)
		return;
	end_recovery(worker);
	while (values_may_move(cache))
		pool_move_step(worker);
}

// Deletes could not arrive during the start either, so it is part of the outage.
static void end_outage(struct cache_worker *worker, const struct startup *startup) {
	uint64_t outage_ms = clock_steady_ms() - startup->outage_began_ms;
	log_info("serving the store again after an outage of %.1f s%s", (double)outage_ms / 1000,
		 startup->may_rebuild_later ? ", and rebuilding its queues meanwhile" : "");
	if (outage_is_too_long(&worker->cache->settings, outage_ms))
		cache_empty(worker, "the outage was longer than --cold-after allows");
}

static void adopt_pages(struct cache *cache) {
	struct store_header *header = cache->store.header;
	uint8_t heirs[POOL_LIMIT];
	if (pools_find_heirs(&cache->store, &cache->settings.plan, heirs))
		pools_withdraw(cache);
	heap_adopt_pages(&cache->heap, heirs);
	pools_publish(cache);
	header->cas_enabled = !cache->settings.cas_disabled;
	header->run.cold_after_lost_delete = cache->settings.cold_after_lost_delete;
	cache->expiry.flushed = header->flushed_below_serial != 0;
}

static int recover(struct cache *cache, struct startup *startup, struct error *error) {
	adopt_pages(cache);
	struct cache_worker *worker = NULL;
	if (!recovery_open(cache, &startup->verification) ||
	    (worker = cache_worker_join(cache)) == NULL)
		return report_no_memory(error);
	recovery_clear_leftovers(worker);
	cache->recovery.began_ms = startup->began_ms;
	cache_record_time(cache, worker->reader.now_s);
	if (!startup->may_rebuild_later)
		rebuild_now(worker);
	if (startup->adopted)
		end_outage(worker, startup);
	cache_worker_leave(worker);
	return 0;
}

static int start(struct cache *cache, struct startup *startup, struct error *error) {
	int status = store_open_for_writing(&cache->store, &cache->settings, startup, error);
	cache->adopted = startup->adopted;
	// This only claims the right to lock it all. Recovery maps the pages.
	if (status == 0 && cache->settings.lock_memory &&
	    mlock2(cache->store.base, cache->store.geometry.size_bytes, MLOCK_ONFAULT) < 0)
		status = error_set(
			error, -errno,
			"cannot lock the store in memory: %m; raise `ulimit -l` or leave out -k");
	if (status == 0)
		status = init_state(cache, error);
	if (status == 0)
		status = recover(cache, startup, error);
	// The heartbeat comes last. A control plane that fails at every start would otherwise keep
	// lcores answering from a store that takes no deletes.
	if (status == 0)
		store_heartbeat(&cache->store);
	return status;
}

static void destroy(struct cache *cache) {
	while (cache->workers != NULL) {
		struct cache_worker *worker = cache->workers;
		cache->workers = worker->next;
		free(worker);
	}
	recovery_close(cache);
	free((void *)cache->expiry.page_due_s);
	free(cache->classes);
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

int cache_check_change(struct cache_worker *worker, const struct cache_settings *settings,
		       struct error *error) {
	struct cache_settings wanted = *settings;
	pool_plan_sort(&wanted.plan);
	reader_refresh(&worker->reader);
	return change_check(worker, &wanted, error);
}

int cache_change(struct cache *cache, const struct cache_settings *settings, struct error *error) {
	struct cache_settings wanted = *settings;
	pool_plan_sort(&wanted.plan);
	int status = pool_change_apply(cache, &wanted);
	if (status < 0)
		return error_set(error, status, "there is too little memory for the new pools");
	cache->resize.wanted_bytes = wanted.size_bytes;
	cache->store.header->run.cold_after_lost_delete = wanted.cold_after_lost_delete;
	return status;
}

int cache_resize(struct cache_worker *worker, uint64_t size_bytes, struct error *error) {
	struct cache_settings wanted = worker->cache->settings;
	wanted.size_bytes = size_bytes;
	int status = change_check(worker, &wanted, error);
	if (status < 0)
		return status;
	struct peer peer = reader_peer(&worker->reader);
	if (atomic_exchange(&worker->cache->resize.wanted_bytes, size_bytes) != size_bytes &&
	    log_limit_allows(&worker->cache->resize.log_limit))
		log_info("cache_memlimit %llu from %s", size_bytes / MEBIBYTE,
			 peer_format(&peer).text);
	return 0;
}

static void log_stall(struct cache *cache, bool stalled) {
	if (stalled && !cache->stall_logged)
		log_warning("the data plane has stalled; no memory is reused, and sets may fail, "
			    "until it moves or ends");
	else if (!stalled && cache->stall_logged)
		log_info("the data plane's stall is over");
	cache->stall_logged = stalled;
}

static void promote_early(struct cache_worker *worker) {
	unsigned steps = 0;
	for (unsigned pool = 0; pool < worker->cache->heap.pool_count; pool++)
		while (steps < TICK_PROMOTION_STEPS && eviction_promote_early(worker, pool))
			steps++;
}

static bool step_changes(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	if (cache->recovery.is_open)
		return recovery_step(worker);
	bool moves = values_may_move(cache);
	if (moves)
		pool_move_step(worker);
	return resize_step(worker, false) || moves;
}

bool cache_needs_pause(const struct cache *cache) {
	if (cache->recovery.is_open)
		return cache->recovery.stage == RECOVERY_ENDING;
	return resize_needs_pause(cache);
}

bool cache_use_pause(struct cache_worker *worker) {
	if (!worker->cache->recovery.is_open)
		return resize_step(worker, true);
	end_recovery(worker);
	return true;
}

bool cache_tick(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	store_heartbeat(&cache->store);
	reader_refresh(&worker->reader);
	cache_record_time(cache, worker->reader.now_s);
	flush_if_due(worker);
	// Expiry rests during a stall. All that it retired would have to be freed at once when the
	// stall ended, while writes waited.
	bool unfinished = !cache->heap.stalled && expiry_run(worker, TICK_EXPIRY_EFFORT).unfinished;
	unfinished |= step_changes(worker);
	log_stall(cache, !heap_reclaim(&cache->heap, worker->reader.counters));
	unfinished |= alloc_for_reserve(worker);
	promote_early(worker);
	cache_worker_sync_item_count(worker);
	return unfinished;
}
