// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Keeping the items of every size class equally long is not the best use of memory. One 10 KB item
// takes the place of a hundred 100-byte items, which earn a hundred times the hits if each is read
// as often, and a class that nobody reads earns none. So a class's weight is its recent hits for
// each byte that it holds, divided by the mean of that over the cache. A class of weight 2 keeps
// the items in its main queue twice as long as the average.
//
// The weights' lock is only ever tried: a thread that finds it taken skips the update.

#include "cache/class_weight.h"

#include "cache/eviction_constants.h"
#include "cache/worker.h"

// Updates in the time that eviction takes to examine a whole store's worth of items. Each update
// halves the earlier hits, so the weights follow a change of workload well within that time.
#define UPDATES_PER_PASS 32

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

// A ghost hit counts as a hit, since the class would have served that read with more memory.
static void measure_classes(struct cache *cache, struct class_load *loads) {
	ASSERT(lock_is_held(&cache->weights.lock));
	struct class_weights *weights = &cache->weights;
	cache_visit_lanes(cache, add_lane_hits, loads);
	for (unsigned number = 1; number <= cache->heap.class_count; number++) {
		struct class_load *load = &loads[number];
		load->hits += gauge_get(&weights->ghost_hits[number]);
		weights->recent_hits[number] = weights->recent_hits[number] / 2 +
					       (double)(load->hits - weights->hits_seen[number]);
		weights->hits_seen[number] = load->hits;
		for (unsigned pool = 0; pool < cache->heap.pool_count; pool++)
			for (enum item_place place = PLACE_SMALL; place <= PLACE_MAIN; place++) {
				const struct queue *queue =
					&cache_class(cache, pool, number)->queues[place];
				load->items += (double)gauge_get(&queue->count);
				load->bytes += (double)gauge_get(&queue->bytes);
			}
		// One more hit, so that a class too small to have had any does not look unread.
		load->hits_per_item = (weights->recent_hits[number] + 1) / MAX(load->items, 1);
	}
}

// Both means are weighted by bytes, since bytes are what the classes compete for.
static void update_weights(struct cache *cache) {
	struct class_load loads[CLASS_LIMIT] = {0};
	const struct class_load *end = loads + cache->heap.class_count + 1;
	measure_classes(cache, loads);
	double total_bytes = 1;
	double mean_per_item = 0;
	double mean_per_byte = 0;
	for (const struct class_load *load = loads; load < end; load++) {
		total_bytes += load->bytes;
		mean_per_item += load->hits_per_item * load->bytes;
	}
	mean_per_item /= total_bytes;
	for (struct class_load *load = loads; load < end; load++) {
		load->hits_per_byte = MIN(load->hits_per_item, mean_per_item * READ_RATE_CAP) *
				      load->items / MAX(load->bytes, 1);
		mean_per_byte += load->hits_per_byte * load->bytes / total_bytes;
	}
	for (const struct class_load *load = loads; load < end; load++) {
		double ratio = load->hits_per_byte > 0 && mean_per_byte > 0
				       ? load->hits_per_byte / mean_per_byte
				       : 1;
		ratio = MIN(MAX(ratio, 1.0 / WEIGHT_RANGE), WEIGHT_RANGE);
		gauge_set(&cache->weights.weights[load - loads], (uint64_t)(ratio * WEIGHT_UNIT));
	}
}

void class_weights_init(struct cache *cache) {
	struct class_load loads[CLASS_LIMIT] = {0};
	cache->weights.lock = LOCK_INITIALIZER(LOCK_CLASS_WEIGHTS);
	// The lcores' counters in an adopted store hold old hits, which must not pass for recent.
	cache_visit_lanes(cache, add_lane_hits, loads);
	for (unsigned number = 0; number < CLASS_LIMIT; number++) {
		cache->weights.hits_seen[number] = loads[number].hits;
		gauge_set(&cache->weights.weights[number], WEIGHT_UNIT);
	}
}

void class_weights_note_examined(struct cache *cache, uint64_t bytes) {
	struct class_weights *weights = &cache->weights;
	if (atomic_fetch_add_explicit(&weights->examined_bytes, bytes, memory_order_relaxed) <
		    cache->store.geometry.size_bytes / UPDATES_PER_PASS ||
	    !lock_try(&weights->lock))
		return;
	weights->examined_bytes = 0;
	update_weights(cache);
	lock_release(&weights->lock);
}
