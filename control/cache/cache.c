// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A new store and an adopted one start by the same path: the index is verified, and the free lists
// and the queues are rebuilt from it (invariant 4). No request is served until that is done.

#include "cache/cache.h"

#include "cache/alloc.h"
#include "cache/class_weight.h"
#include "cache/eviction.h"
#include "cache/expiry.h"
#include "cache/inspect.h"
#include "cache/locked_key.h"
#include "cache/pools.h"
#include "cache/size_class.h"
#include "common/base/buffer.h"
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
	uint32_t page_count = cache->store.geometry.page_count;
	int status = heap_init(&cache->heap, &cache->store,
			       (unsigned)cache->settings.plan.named_count + 1);
	cache->classes = calloc(heap_slab_count(&cache->heap), sizeof(*cache->classes));
	cache->expiry.page_due_s = malloc(page_count * sizeof(*cache->expiry.page_due_s));
	if (status < 0 || cache->classes == NULL || cache->expiry.page_due_s == NULL)
		return report_no_memory(error);
	for (unsigned i = 0; i < heap_slab_count(&cache->heap); i++) {
		struct slab *slab = &cache->heap.slabs[i];
		cache->classes[i] =
			(struct size_class){cache, &cache->pools[slab->label.pool], slab,
					    .alloc_lock = LOCK_INITIALIZER(LOCK_ALLOC)};
	}
	for (uint32_t page = 0; page < page_count; page++)
		atomic_init(&cache->expiry.page_due_s[page], DEADLINE_NEVER);
	for (size_t i = 0; i < VALUE_REF_BUCKETS; i++)
		cache->value_refs[i].lock = LOCK_INITIALIZER(LOCK_VALUE_REFS);
	cache->expiry.any_page_due_s = DEADLINE_NEVER;
	cache->expiry.lock = LOCK_INITIALIZER(LOCK_EXPIRY);
	cache->flush_lock = LOCK_INITIALIZER(LOCK_FLUSH);
	cache->page_move_lock = LOCK_INITIALIZER(LOCK_PAGE_MOVE);
	cache->workers_lock = LOCK_INITIALIZER(LOCK_WORKERS);
	cache->next_serial = cache->store.header->serial_high_water;
	pools_init(cache);
	class_weights_init(cache);
	return 0;
}

struct recovery {
	struct cache *cache;
	uint32_t now_s;
	atomic_bool found_misplaced; // an item whose key now belongs to another pool
};

// An item goes back on the queue that it was on, although not in the same order.
static enum item_place recovered_place(const struct item *item) {
	enum item_place place = chunk_place(item);
	if (item->shape & SHAPE_GUARD)
		return place == PLACE_SMALL || place == PLACE_MAIN ? place : PLACE_PROTECTED;
	if (item_state(item) & STATE_DELETED)
		return PLACE_DELETED;
	return place == PLACE_MAIN ? PLACE_MAIN : PLACE_SMALL;
}

static void recover_item(void *context, struct item *item) {
	struct recovery *recovery = context;
	struct cache *cache = recovery->cache;
	struct size_class *size_class = cache_class_of(cache, item);
	enum item_place place = recovered_place(item);
	chunk_change_state(item, STATE_TIMED, 0);
	// A kill may have come between hiding a value and shortening its life.
	if (place == PLACE_DELETED)
		item->deadline_s = (uint32_t)MIN(item_deadline_s(item),
						 recovery->now_s + cache->settings.stale_s);
	class_link(size_class, item, place, recovery->now_s);
	const struct pool_plan *plan = &cache->settings.plan;
	if (prefixes_match(plan->prefixes, plan->prefix_count, item_key(item)) !=
	    size_class->slab->label.pool)
		recovery->found_misplaced = true;
}

struct misplaced {
	const struct store *store;
	struct buffer keys; // each after a byte that gives its length
};

static void note_misplaced(void *context, const struct cache_walk_item *visited) {
	struct misplaced *misplaced = context;
	struct span key = item_key(visited->item);
	if (store_pool_of(misplaced->store, key) == visited->pool)
		return;
	char *record = buffer_extend(&misplaced->keys, 1 + key.length);
	if (record == NULL)
		return;
	record[0] = (char)key.length;
	memcpy(record + 1, key.data, key.length);
}

// Stores the value anew with the CAS that it had, which puts it in its key's present pool.
static struct cache_result run_rewrite(struct locked_key *locked, UNUSED const void *request) {
	if (locked->live == NULL)
		return result_of(CACHE_NOT_FOUND);
	struct item_spec spec = item_spec_like(locked->live);
	spec.serial = item_serial(locked->live);
	spec.chosen_cas = (struct optional){locked->live->shape & SHAPE_CHOSEN_CAS,
					    item_number(locked->live, SHAPE_CHOSEN_CAS)};
	return result_of(key_put(locked, &spec) ? CACHE_OK : CACHE_NO_MEMORY);
}

// After a change of prefixes, items lie in the pool that their key used to belong to. There they
// would live by the wrong rules: a login could be evicted by the wildcard's traffic.
static void move_misplaced_items(struct cache_worker *worker) {
	struct misplaced misplaced = {&worker->cache->store, buffer_growing(SIZE_MAX)};
	uint64_t moved = 0;
	uint64_t left = 0;
	for (struct cache_cursor cursor = {0}; !cursor.finished;
	     buffer_truncate(&misplaced.keys, 0)) {
		cache_worker_begin(worker);
		cache_walk_step(worker, &cursor, note_misplaced, &misplaced);
		for (struct span rest = buffer_span(&misplaced.keys); rest.length > 0;) {
			struct span key = {rest.data + 1, (unsigned char)rest.data[0]};
			enum cache_status status = key_run(worker, key, run_rewrite, NULL).status;
			moved += status == CACHE_OK;
			left += status == CACHE_NO_MEMORY;
			rest = span_skip(rest, 1 + key.length);
		}
		cache_worker_end(worker);
	}
	buffer_free(&misplaced.keys);
	if (moved + left > 0)
		log_info("the pools have changed: %" PRIu64 " items moved, and %" PRIu64
			 " found no room and stay in their old pool",
			 moved, left);
}

void cache_empty(struct cache_worker *worker, const char *reason) {
	flush_at(worker, 0);
	log_warning("%s; the cache has been emptied", reason);
}

// Deletes could not arrive during the rebuild either, so it is part of the outage.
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
				  .add_item = recover_item, .context = &recovery};
	pools_renumber(cache, rebuild.pool_now);
	heap_rebuild(&cache->heap, &rebuild);
	pools_publish(cache);
	header->cas_enabled = !cache->settings.cas_disabled;
	header->run.cold_after_lost_delete = cache->settings.cold_after_lost_delete;
	cache->item_count = (int64_t)verification->report.items;
	cache->expiry.flushed = header->flushed_below_serial != 0;
	cache_record_time(cache, recovery.now_s);
	// The rebuild may have retired millions of chunks, too many to leave for a write to free.
	heap_reclaim(&cache->heap, &(struct counters){0});
	struct cache_worker *worker = cache_worker_join(cache);
	if (worker == NULL)
		return report_no_memory(error);
	if (recovery.found_misplaced)
		move_misplaced_items(worker);
	if (startup->adopted)
		end_outage(worker, startup);
	cache_worker_leave(worker);
	return 0;
}

static int start(struct cache *cache, struct startup *startup, struct error *error) {
	int status = store_open_for_writing(&cache->store, &cache->settings, startup, error);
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
	// The heartbeat comes last. A control plane that fails at every start would otherwise keep
	// lcores answering from a store that takes no deletes.
	store_heartbeat(&cache->store);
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

void cache_retune(struct cache *cache, const struct cache_settings *settings,
		  const struct pool_plan *rules) {
	cache->settings = *settings;
	pools_set_rules(cache, rules);
	cache->store.header->run.cold_after_lost_delete = settings->cold_after_lost_delete;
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

bool cache_tick(struct cache_worker *worker) {
	struct cache *cache = worker->cache;
	store_heartbeat(&cache->store);
	reader_refresh(&worker->reader);
	cache_record_time(cache, worker->reader.now_s);
	flush_if_due(worker);
	// Expiry rests during a stall. All that it retired would have to be freed at once when the
	// stall ended, while writes waited.
	bool unfinished = !cache->heap.stalled && expiry_run(worker, TICK_EXPIRY_EFFORT).unfinished;
	log_stall(cache, !heap_reclaim(&cache->heap, worker->reader.counters));
	unfinished |= alloc_for_reserve(worker);
	promote_early(worker);
	cache_worker_sync_item_count(worker);
	return unfinished;
}
