// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/inspect.h"

#include "cache/state.h"

unsigned cache_class_count(const struct cache *cache) {
	return cache->heap.class_count;
}

uint32_t cache_age_s(struct cache_worker *worker, const struct item *item) {
	return ages_estimate_s(&worker->cache->ages, worker->reader.now_s, item_serial(item));
}

static void add_shelf(struct cache_worker *worker, const struct shelf *shelf,
		      struct class_report *report) {
	report->pages += gauge_get(&shelf->slab->page_count);
	report->free_chunks += slab_spare_chunks(shelf->slab);
	report->values += shelf->values;
	report->value_bytes += shelf->value_bytes;
	report->deleted_values += gauge_get(&shelf->queues[PLACE_DELETED].count);
	report->guards += shelf->guards;
	report->stored += shelf->stored;
	report->evicted += shelf->evicted;
	report->evicted_with_ttl += shelf->evicted_with_ttl;
	report->reclaimed += shelf->reclaimed;
	report->out_of_memory += shelf->out_of_memory;
	report->evicted_age_s = MAX(report->evicted_age_s, shelf->evicted_age_s);
	for (enum item_place place = PLACE_SMALL; place <= PLACE_MAIN; place++) {
		const struct item *front = list_front(shelf->slab, &shelf->queues[place].list);
		if (front != NULL)
			report->oldest_age_s =
				MAX(report->oldest_age_s, cache_age_s(worker, front));
	}
}

struct class_report cache_class_report(struct cache_worker *worker, unsigned class_number) {
	const struct slab *model = heap_slab(&worker->cache->heap, POOL_WILDCARD, class_number);
	struct class_report report = {model->chunk_bytes, model->chunks_per_page,
				      .chained = slab_is_chained(model)};
	for (unsigned pool = 0; pool < worker->cache->heap.pool_count; pool++) {
		const struct shelf *shelf = cache_shelf(worker->cache, pool, class_number);
		slab_lock(shelf->slab);
		add_shelf(worker, shelf, &report);
		slab_unlock(shelf->slab);
	}
	return report;
}

struct pool_report cache_pool_report(struct cache *cache, unsigned pool) {
	uint64_t page_bytes = store_page_bytes(&cache->store);
	struct pool_report report = {
		.share_bytes = heap_share_pages(&cache->heap, pool) * page_bytes,
		.page_bytes = gauge_get(&cache->heap.pools[pool].count) * page_bytes,
		.rule_warnings = cache->pools[pool].rule_warnings,
		.rule_rejections = cache->pools[pool].rule_rejections,
	};
	FOR_EACH_SHELF (shelf, cache, pool) {
		slab_lock(shelf->slab);
		report.values += shelf->values;
		report.value_bytes += shelf->value_bytes;
		report.evicted += shelf->evicted;
		report.out_of_memory += shelf->out_of_memory;
		slab_unlock(shelf->slab);
	}
	return report;
}

struct memory_report cache_memory_report(struct cache *cache) {
	const struct heap *heap = &cache->heap;
	struct memory_report report = {
		.index_bytes = gauge_get(&heap->index_pages) * store_page_bytes(heap->store),
		.free_page_bytes = gauge_get(&heap->free_pages) * store_page_bytes(heap->store),
		.readers_stalled = heap->stalled,
	};
	for (unsigned i = 0; i < heap_slab_count(heap); i++)
		report.retired_bytes +=
			gauge_get(&heap->slabs[i].retired_chunks) * heap->slabs[i].chunk_bytes;
	return report;
}

static uint32_t reverse_bits(uint32_t bits) {
	bits = (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
	bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
	return __builtin_bswap32((bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f));
}

// How many low bits of a hash the bucket's keys share.
static unsigned bucket_depth(uint32_t position, uint32_t bucket_count) {
	unsigned depth = 31 - (unsigned)__builtin_clz(bucket_count);
	return depth + (position >= 1U << depth || position < bucket_count - (1U << depth));
}

// The cursor counts through hashes with their bits reversed. In that order a bucket is one range,
// and a split cuts it in two, so the index may grow during the walk.
void cache_walk_step(struct cache_worker *worker, struct cache_cursor *cursor,
		     void (*visit)(void *context, const struct cache_sighting *sighting),
		     void *context) {
	const struct store *store = worker->reader.store;
	uint32_t hash = reverse_bits(cursor->position);
	fair_lock_after_waiter(heap_stripe(&worker->cache->heap, hash));
	uint32_t bucket_count = index_bucket_count(store);
	uint32_t position = index_position(hash, bucket_count);
	for (struct bucket *bucket = index_bucket(store, position); bucket != NULL;
	     bucket = bucket_overflow(store, bucket))
		for (const union slot *slot = bucket->slots; slot < bucket->slots + BUCKET_SLOTS;
		     slot++) {
			const struct item *item = word_item(store, slot_load(slot));
			if (item == NULL || (item->shape & SHAPE_GUARD) ||
			    !reader_sees_live(&worker->reader, item))
				continue;
			struct page_entry label = store->page_table[store_page_of(store, item)];
			visit(context, &(struct cache_sighting){item, label.use, label.pool,
								slot_mark(slot) & MARK_FETCHED});
		}
	fair_unlock(heap_stripe(&worker->cache->heap, hash));
	cursor->position += 1U << (32 - bucket_depth(position, bucket_count));
	cursor->finished = cursor->position == 0;
}
