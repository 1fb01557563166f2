// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "cache/worth.h"

#include "cache/inspect.h"
#include "cache/state.h"

// Each review halves the weight of earlier hits.
#define REVIEWS_PER_TURNOVER 32
// No class keeps its items more than this many times longer or shorter than the average.
#define RETENTION_RANGE 8
// A class's reads count in full only up to this share of the usual reads an item. Beyond it they
// are a few hot keys, which say nothing of the items near eviction.
#define READ_RATE_CAP 0.5

struct class_load {
	uint64_t hits;
	double items;
	double bytes;
	double hits_per_item;
	double hits_per_byte;
};

static void add_lane_hits(void *context, struct lane *lane, UNUSED bool is_data_plane) {
	struct class_load *loads = context;
	for (unsigned number = 1; number < CLASS_LIMIT; number++)
		loads[number].hits += gauge_get(&lane->counters.class_hits[number]);
}

// A ghost hit is a read that the class would have served with more memory.
static void measure_classes(struct cache *cache, struct class_load *loads) {
	struct worth *worth = &cache->worth;
	cache_visit_lanes(cache, add_lane_hits, loads);
	for (unsigned number = 1; number <= cache->heap.class_count; number++) {
		struct class_load *load = &loads[number];
		load->hits += gauge_get(&worth->ghost_hits[number]);
		worth->recent_hits[number] = worth->recent_hits[number] / 2 +
					     (double)(load->hits - worth->hits_seen[number]);
		worth->hits_seen[number] = load->hits;
		for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
			for (enum item_place place = PLACE_SMALL; place <= PLACE_MAIN; place++) {
				const struct queue *queue =
					&cache_shelf(cache, pool, number)->queues[place];
				load->items += (double)gauge_get(&queue->count);
				load->bytes += (double)gauge_get(&queue->bytes);
			}
		// One more hit, so that a class too small to have had any is not taken for dead.
		load->hits_per_item = (worth->recent_hits[number] + 1) / MAX(load->items, 1);
	}
}

// Both averages are over bytes, since bytes are what the classes compete for.
static void review(struct cache *cache) {
	struct class_load loads[CLASS_LIMIT] = {0};
	const struct class_load *end = loads + cache->heap.class_count + 1;
	measure_classes(cache, loads);
	double total_bytes = 1;
	double usual_per_item = 0;
	double usual_per_byte = 0;
	for (const struct class_load *load = loads; load < end; load++) {
		total_bytes += load->bytes;
		usual_per_item += load->hits_per_item * load->bytes;
	}
	usual_per_item /= total_bytes;
	for (struct class_load *load = loads; load < end; load++) {
		load->hits_per_byte = MIN(load->hits_per_item, usual_per_item * READ_RATE_CAP) *
				      load->items / MAX(load->bytes, 1);
		usual_per_byte += load->hits_per_byte * load->bytes / total_bytes;
	}
	for (const struct class_load *load = loads; load < end; load++) {
		double ratio = load->hits_per_byte > 0 && usual_per_byte > 0
				       ? load->hits_per_byte / usual_per_byte
				       : 1;
		ratio = MIN(MAX(ratio, 1.0 / RETENTION_RANGE), RETENTION_RANGE);
		gauge_set(&cache->worth.retention[load - loads],
			  (uint64_t)(ratio * RETENTION_UNIT));
	}
}

void worth_init(struct cache *cache) {
	struct class_load loads[CLASS_LIMIT] = {0};
	pthread_mutex_init(&cache->worth.lock, NULL);
	// Lcores' counts outlive a control plane, and those are not recent.
	cache_visit_lanes(cache, add_lane_hits, loads);
	for (unsigned number = 0; number < CLASS_LIMIT; number++) {
		cache->worth.hits_seen[number] = loads[number].hits;
		gauge_set(&cache->worth.retention[number], RETENTION_UNIT);
	}
}

void worth_note_judged(struct cache *cache, uint64_t bytes) {
	struct worth *worth = &cache->worth;
	if (atomic_fetch_add_explicit(&worth->judged_bytes, bytes, memory_order_relaxed) <
		    cache->store.geometry.size_bytes / REVIEWS_PER_TURNOVER ||
	    pthread_mutex_trylock(&worth->lock) != 0)
		return;
	worth->judged_bytes = 0;
	review(cache);
	pthread_mutex_unlock(&worth->lock);
}
