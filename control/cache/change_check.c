// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The figures come from gauges, and writes go on meanwhile, so they are estimates.

#include "cache/change_check.h"

#include "cache/inspect.h"
#include "cache/pools.h"
#include "cache/size_class.h"
#include "store/layout_change.h"
#include "store/memory.h"

#include <errno.h>
#include <math.h>

// The whole index of a store with up to a quarter of a million items, and a fair part of any other.
#define SAMPLED_BUCKETS 65536
// An index that has just shrunk takes no more than this, with its overflow buckets.
#define INDEX_BYTES_PER_ITEM 20

// What each pool of the wanted plan would hold.
struct forecast {
	struct cache *cache;
	const struct cache_settings *wanted;
	uint8_t heirs[POOL_LIMIT];
	double chunks[POOL_LIMIT][CLASS_LIMIT];
	double moving_chunks[POOL_LIMIT][CLASS_LIMIT]; // in the sample; negative if they leave
	bool gains_keys[POOL_LIMIT];
};

bool change_keeps_keys_in_place(const struct store *store, const struct pool_plan *plan,
				const uint8_t heirs[POOL_LIMIT]) {
	// A key's pool, before and after, is that of the longest of all these prefixes that it has.
	const struct pool_prefix *lists[] = {store->header->prefixes, plan->prefixes};
	const size_t counts[] = {store->header->prefix_count, plan->prefix_count};
	for (size_t list = 0; list < ARRAY_LENGTH(lists); list++)
		for (size_t i = 0; i < counts[list]; i++) {
			struct span key = {lists[list][i].text, lists[list][i].length};
			if (heirs[store_pool_of(store, key)] !=
			    prefixes_match(plan->prefixes, plan->prefix_count, key))
				return false;
		}
	return true;
}

static void count_present_chunks(struct forecast *forecast) {
	const struct cache *cache = forecast->cache;
	for (unsigned i = 0; i < heap_slab_count(&cache->heap); i++) {
		const struct slab *slab = &cache->heap.slabs[i];
		uint64_t deleted_bytes = gauge_get(&cache->classes[i].queues[PLACE_DELETED].bytes);
		uint64_t unused = slab_spare_chunks(slab) + deleted_bytes / slab->chunk_bytes;
		uint64_t total = gauge_get(&slab->page_count) * slab->chunks_per_page;
		forecast->chunks[forecast->heirs[slab->label.pool]][slab->label.use] +=
			(double)(total - MIN(unused, total));
	}
}

static void note_move(void *context, const struct cache_walk_item *visited) {
	struct forecast *forecast = context;
	const struct pool_plan *plan = &forecast->wanted->plan;
	unsigned from = forecast->heirs[visited->pool];
	unsigned to = prefixes_match(plan->prefixes, plan->prefix_count, item_key(visited->item));
	uint32_t chunks = class_chunks_for(cache_class_of(forecast->cache, visited->item),
					   item_total_bytes(visited->item));
	forecast->moving_chunks[from][visited->class_number] -= chunks;
	forecast->moving_chunks[to][visited->class_number] += chunks;
	forecast->gains_keys[to] |= to != from;
}

static void count_moving_chunks(struct cache_worker *worker, struct forecast *forecast) {
	struct cache_cursor cursor = {0};
	for (unsigned i = 0; i < SAMPLED_BUCKETS && !cursor.finished; i++) {
		cache_worker_begin(worker);
		cache_walk_step(worker, &cursor, note_move, forecast);
		cache_worker_end(worker);
	}
	double scale = cursor.finished ? 1 : ((double)UINT32_MAX + 1) / cursor.position;
	for (unsigned pool = 0; pool < POOL_LIMIT; pool++)
		for (unsigned number = 0; number < CLASS_LIMIT; number++)
			forecast->chunks[pool][number] +=
				scale * forecast->moving_chunks[pool][number];
}

// Each class keeps one chunk free, so that a value can be replaced.
static uint64_t needed_pages(const struct forecast *forecast, unsigned pool) {
	const struct heap *heap = &forecast->cache->heap;
	double pages = 0;
	for (unsigned number = 1; number <= heap->class_count; number++)
		if (forecast->chunks[pool][number] >= 1)
			pages += ceil((forecast->chunks[pool][number] + 1) /
				      heap_slab(heap, POOL_WILDCARD, number)->chunks_per_page);
	return (uint64_t)pages;
}

static uint64_t named_share_pages(const struct forecast *forecast, unsigned pool) {
	const struct cache_settings *wanted = forecast->wanted;
	return howmany(pool_share_bytes(&wanted->plan.pools[pool], wanted->size_bytes),
		       store_page_bytes(&forecast->cache->store));
}

// As heap_share_pages() will have it.
static uint64_t share_pages(const struct forecast *forecast, unsigned pool) {
	if (pool != POOL_WILDCARD)
		return named_share_pages(forecast, pool);
	const struct cache *cache = forecast->cache;
	struct store_layout layout = layout_for_resize(&cache->store, forecast->wanted->size_bytes);
	struct store_geometry geometry = geometry_of_layout(&layout);
	uint64_t taken = gauge_get(&cache->heap.index_pages);
	if (layout.size_bytes < cache->store.geometry.size_bytes && !cache->recovery.is_open) {
		uint64_t bytes = (uint64_t)MAX(cache->item_count, 0) * INDEX_BYTES_PER_ITEM +
				 INDEX_FIRST_BUCKETS * sizeof(struct bucket);
		taken = MIN(taken, howmany(bytes, store_page_bytes(&cache->store)) + 1);
	}
	// The tables move to a page of their own.
	taken += layout.size_bytes != cache->store.geometry.size_bytes;
	taken += heap_reserve_for(geometry.page_count);
	for (unsigned named = 1; named <= forecast->wanted->plan.named_count; named++)
		taken += named_share_pages(forecast, named);
	return geometry.heap_page_count - MIN(taken, geometry.heap_page_count);
}

// A pool that refuses writes may be full, or past its share, already. That is no reason to refuse a
// change which leaves it as it is.
static bool is_no_worse_off(const struct forecast *forecast, unsigned pool) {
	const struct cache *cache = forecast->cache;
	uint64_t old_pages = 0;
	for (unsigned old = 0; old < cache->heap.pool_count; old++)
		if (forecast->heirs[old] == pool) {
			if (cache->pools[old].evicts)
				return false;
			old_pages += heap_share_pages(&cache->heap, old);
		}
	return !forecast->gains_keys[pool] && share_pages(forecast, pool) >= old_pages;
}

static int check_refusing_pools(struct cache_worker *worker, const struct cache_settings *wanted,
				struct error *error) {
	struct forecast forecast = {worker->cache, .wanted = wanted};
	const struct store *store = &worker->cache->store;
	pools_find_heirs(store, &wanted->plan, forecast.heirs);
	count_present_chunks(&forecast);
	if (!change_keeps_keys_in_place(store, &wanted->plan, forecast.heirs))
		count_moving_chunks(worker, &forecast);
	double page_mib = (double)store_page_bytes(store) / MEBIBYTE;
	// A page that recovery has not yet swept counts as full.
	const char *advice =
		worker->cache->recovery.is_open
			? "try again once the store is rebuilt, when they may need less"
			: "delete some";
	for (unsigned pool = 0; pool <= wanted->plan.named_count; pool++) {
		uint64_t needed = needed_pages(&forecast, pool);
		uint64_t share = share_pages(&forecast, pool);
		if (pool_refuses(wanted, pool) && needed > share &&
		    !is_no_worse_off(&forecast, pool))
			return error_set(
				error, -ENOSPC,
				"pool %s evicts nothing, and its items need about %.2f MB, "
				"but it would have %.2f MB of %llu; give it more, or %s",
				wanted->plan.pools[pool].name, (double)needed * page_mib,
				(double)share * page_mib, wanted->size_bytes / MEBIBYTE, advice);
	}
	return 0;
}

static int check_shares(const struct cache_settings *wanted, struct error *error) {
	if (pool_plan_fits(&wanted->plan, wanted->size_bytes))
		return 0;
	uint64_t total_bytes = pool_plan_bytes(&wanted->plan, wanted->size_bytes);
	return error_set(
		error, -ENOSPC,
		"the pools' shares would be %.1f MB of %llu, and %d%% is the most; lower them "
		"first",
		(double)total_bytes / MEBIBYTE, wanted->size_bytes / MEBIBYTE,
		POOL_SHARES_LIMIT_PERCENT);
}

static int check_size(const struct store *store, const struct cache_settings *wanted,
		      struct error *error) {
	uint64_t size_bytes = wanted->size_bytes;
	uint64_t fewest_bytes = STORE_FEWEST_PAGES * store_page_bytes(store);
	if (size_bytes < fewest_bytes)
		return error_set(error, -EINVAL,
				 "this store has pages of %llu KB, and so cannot go below %llu MB; "
				 "for less, start with a new one",
				 store_page_bytes(store) / KIBIBYTE, fewest_bytes / MEBIBYTE);
	if (wanted->value_limit_bytes > size_bytes / 2)
		return error_set(
			error, -EINVAL,
			"max-item-size can be half of the store at most, which takes %llu MB",
			howmany(2 * wanted->value_limit_bytes, MEBIBYTE));
	struct store_layout layout = layout_for_resize(store, size_bytes);
	if (layout.tables_offset > size_bytes / 4)
		return error_set(
			error, -EINVAL,
			"data planes have used %u lanes of this store, which takes %llu MB",
			layout.lane_count, howmany(4 * layout.tables_offset, MEBIBYTE));
	return store_check_size(store, size_bytes, error);
}

int change_check(struct cache_worker *worker, const struct cache_settings *wanted,
		 struct error *error) {
	const struct store *store = &worker->cache->store;
	int status = 0;
	if (wanted->size_bytes != store->geometry.size_bytes)
		status = check_size(store, wanted, error);
	if (status == 0)
		status = check_shares(wanted, error);
	return status < 0 ? status : check_refusing_pools(worker, wanted, error);
}
