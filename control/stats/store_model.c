// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/store_model.h"

#include "cache/size_class.h"
#include "store/layout_change.h"

// The index is kept about half full.
#define INDEX_BYTES_PER_ITEM (2 * sizeof(struct bucket) / BUCKET_SLOTS)

uint64_t store_model_size_bytes(const struct cache *cache, enum store_scale scale) {
	static const unsigned halves[SCALE_COUNT] = {1, 4, 8};
	return cache_store(cache)->geometry.size_bytes / 2 * halves[scale];
}

static bool is_pinned(const struct cache *cache, unsigned pool) {
	return pool != POOL_WILDCARD && pool < cache->heap.pool_count && !cache->pools[pool].evicts;
}

// The free chunks that each size class has on a page that it cannot give up.
static double unusable_pages(const struct cache *cache) {
	double pages = 0;
	for (unsigned i = 0; i < heap_slab_count(&cache->heap); i++) {
		const struct slab *slab = &cache->heap.slabs[i];
		if (gauge_get(&slab->page_count) > 0 && !is_pinned(cache, slab->label.pool))
			pages += 0.5;
	}
	return pages;
}

void store_model_set_capacities(struct cache *cache, struct sampled_keys *keys) {
	double pinned_bytes = 0;
	for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
		pinned_bytes += is_pinned(cache, pool) ? (double)cache_pool_bytes(cache, pool) : 0;
	double unusable = unusable_pages(cache);
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++) {
		struct store_layout layout =
			layout_for_resize(cache_store(cache), store_model_size_bytes(cache, scale));
		struct store_geometry geometry = geometry_of_layout(&layout);
		double pages = (double)geometry.heap_page_count -
			       heap_reserve_for(geometry.page_count) - unusable;
		double bytes = pages * (1U << geometry.page_shift) - pinned_bytes;
		sampled_keys_set_capacity(keys, scale, (uint64_t)MAX(bytes, 0));
	}
}

struct sampled_value store_model_value(const struct cache *cache, const struct key_access *access) {
	const struct store *store = cache_store(cache);
	uint32_t bytes = MIN(access->item_bytes, VALUE_LIMIT_BYTES);
	const struct size_class *size_class =
		cache_class(cache, POOL_WILDCARD, heap_class_for(&cache->heap, bytes));
	uint64_t cost_bytes = class_chunks_for(size_class, bytes) * store_page_bytes(store) /
			      size_class->slab->chunks_per_page;
	return (struct sampled_value){(uint32_t)(cost_bytes + INDEX_BYTES_PER_ITEM),
				      access->deadline_s, is_pinned(cache, access->pool)};
}
