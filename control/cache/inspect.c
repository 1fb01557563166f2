// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A report holds one slab's lock or one stripe at a time, so that it never keeps a write waiting
// for long. Its figures are therefore not all from one moment.

#include "cache/inspect.h"

#include "cache/recovery.h"
#include "cache/size_class.h"

unsigned cache_class_count(const struct cache *cache) {
	return cache->heap.class_count;
}

// The release pairs with history_find(), which then sees the whole sample.
static void history_record(struct serial_history *history, uint32_t interval_s, uint32_t now_s,
			   uint64_t next_serial) {
	uint32_t count = history->count;
	if (count > 0 && now_s < history->samples[(count - 1) % AGE_SAMPLES].time_s + interval_s)
		return;
	history->samples[count % AGE_SAMPLES].next_serial = next_serial;
	history->samples[count % AGE_SAMPLES].time_s = now_s;
	atomic_store_explicit(&history->count, count + 1, memory_order_release);
}

void cache_record_time(struct cache *cache, uint32_t now_s) {
	uint64_t next_serial = cache->next_serial;
	history_record(&cache->fine_history, 1, now_s, next_serial);
	history_record(&cache->coarse_history, AGE_SAMPLES, now_s, next_serial);
}

// Finds the last sample from before the serial was given out. If there is none, it returns false
// with the oldest.
static bool history_find(const struct serial_history *history, uint64_t serial, uint32_t *time_s) {
	uint32_t end = atomic_load_explicit(&history->count, memory_order_acquire);
	// The very oldest may be being overwritten.
	uint32_t first = end - MIN(end, AGE_SAMPLES - 1);
	while (end - first > 1) {
		uint32_t middle = first + (end - first) / 2;
		if (history->samples[middle % AGE_SAMPLES].next_serial <= serial)
			first = middle;
		else
			end = middle;
	}
	*time_s = history->samples[first % AGE_SAMPLES].time_s;
	return history->samples[first % AGE_SAMPLES].next_serial <= serial;
}

// Items carry no time of writing, but serials only rise, so a history of them gives the time.
uint32_t cache_age_s(struct cache_worker *worker, const struct item *item) {
	uint32_t written_s;
	if (!history_find(&worker->cache->fine_history, item_serial(item), &written_s))
		history_find(&worker->cache->coarse_history, item_serial(item), &written_s);
	return worker->reader.now_s - MIN(written_s, worker->reader.now_s);
}

static void add_class(struct cache_worker *worker, const struct size_class *size_class,
		      struct class_report *report) {
	report->pages += gauge_get(&size_class->slab->page_count);
	report->free_chunks += slab_spare_chunks(size_class->slab);
	report->values += size_class->values;
	report->value_bytes += size_class->value_bytes;
	report->deleted_values += queue_length(size_class, PLACE_DELETED);
	report->guards += size_class->guards;
	report->stored += size_class->stored;
	report->evicted += size_class->evicted;
	report->evicted_with_ttl += size_class->evicted_with_ttl;
	report->reclaimed += size_class->reclaimed;
	report->out_of_memory += size_class->out_of_memory;
	report->evicted_age_s = MAX(report->evicted_age_s, size_class->evicted_age_s);
	for (enum item_place place = PLACE_SMALL; place <= PLACE_MAIN; place++) {
		const struct item *front = class_queue_front(size_class, place);
		if (front != NULL)
			report->oldest_age_s =
				MAX(report->oldest_age_s, cache_age_s(worker, front));
	}
}

struct class_report cache_class_report(struct cache_worker *worker, unsigned class_number) {
	const struct slab *slab = heap_slab(&worker->cache->heap, POOL_WILDCARD, class_number);
	struct class_report report = {slab->chunk_bytes, slab->chunks_per_page,
				      .chained = slab_is_chained(slab)};
	for (unsigned pool = 0; pool < worker->cache->heap.pool_count; pool++) {
		const struct size_class *size_class =
			cache_class(worker->cache, pool, class_number);
		lock_take(&size_class->slab->lock);
		add_class(worker, size_class, &report);
		lock_release(&size_class->slab->lock);
	}
	return report;
}

struct pool_report cache_pool_report(struct cache *cache, unsigned pool) {
	uint64_t page_bytes = store_page_bytes(&cache->store);
	struct pool_report report = {
		.share_bytes = heap_share_pages(&cache->heap, pool) * page_bytes,
		.page_bytes = cache_pool_bytes(cache, pool),
		.rule_warnings = cache->pools[pool].rule_warnings,
		.rule_rejections = cache->pools[pool].rule_rejections,
	};
	FOR_EACH_CLASS (size_class, cache, pool) {
		lock_take(&size_class->slab->lock);
		report.values += size_class->values;
		report.value_bytes += size_class->value_bytes;
		report.evicted += size_class->evicted;
		report.out_of_memory += size_class->out_of_memory;
		lock_release(&size_class->slab->lock);
	}
	return report;
}

struct memory_report cache_memory_report(struct cache *cache) {
	const struct heap *heap = &cache->heap;
	struct memory_report report = {
		.index_bytes = gauge_get(&heap->index_pages) * store_page_bytes(heap->store),
		.free_page_bytes = gauge_get(&heap->free_pages) * store_page_bytes(heap->store),
		.readers_stalled = heap->stalled,
		.huge_pages = !cache->has_small_pages,
		.wanted_bytes = cache->resize.wanted_bytes,
		.resize_failed = cache->resize.has_failed,
		.rebuilding = cache->recovery.is_open,
		.moving_items = cache->pool_move.is_open,
	};
	report.resizing = heap->store->header->is_resizing ||
			  report.wanted_bytes != heap->store->geometry.size_bytes;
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

static bool is_live_value(const struct cache_worker *worker, const struct item *item) {
	return !(item->shape & SHAPE_GUARD) && reader_sees_live(&worker->reader, item);
}

static void visit_bucket(struct cache_worker *worker, uint32_t position, uint32_t first_hash,
			 bool visits_all, cache_visitor *visit, void *context) {
	const struct store *store = worker->reader.store;
	for (struct bucket *bucket = index_bucket(store, position); bucket != NULL;
	     bucket = bucket_overflow(store, bucket))
		for (const union slot *slot = bucket->slots; slot < bucket->slots + BUCKET_SLOTS;
		     slot++) {
			const struct item *item = word_item(store, slot_load(slot));
			if (item == NULL || !(visits_all || is_live_value(worker, item)) ||
			    (first_hash != 0 && reverse_bits((uint32_t)store_hash(
							store, item_key(item))) < first_hash))
				continue;
			struct page_entry label = store_page_entry(store, item);
			visit(context, &(struct cache_walk_item){item, label.use, label.pool,
								 slot_mark(slot) & MARK_FETCHED});
		}
}

// The cursor counts through hashes with their bits reversed, as Redis's SCAN does. In that order a
// bucket is one range and a split cuts it in two, so the index may grow during the walk. After a
// merge the cursor may be within a bucket, whose earlier keys have then been seen.
void cache_walk_step(struct cache_worker *worker, struct cache_cursor *cursor, cache_visitor *visit,
		     void *context) {
	uint32_t hash = reverse_bits(cursor->position);
	lock_take_fairly(heap_stripe(&worker->cache->heap, hash));
	if (UNLIKELY(worker->cache->recovery.is_open)) {
		recovery_adopt_bucket(worker, hash);
		cache_worker_sync_item_count(worker);
	}
	uint32_t bucket_count = index_bucket_count(worker->reader.store);
	uint32_t position = index_position(hash, bucket_count);
	uint32_t range_mask = UINT32_MAX >> bucket_depth(position, bucket_count);
	visit_bucket(worker, position, cursor->position & range_mask ? cursor->position : 0,
		     cursor->visits_all, visit, context);
	lock_release(heap_stripe(&worker->cache->heap, hash));
	cursor->position = (cursor->position | range_mask) + 1;
	cursor->finished = cursor->position == 0;
}
