// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/mini_cache.h"

#include "cache/eviction_constants.h"
#include "common/base/assertions.h"
#include "common/store/index.h"

// As in cache/class_weight.h, but in coarser units.
#define AVERAGE_PASS_TIME 65536
// Fewer than in the cache itself, since a miniature has fewer hits to go by.
#define UPDATES_PER_PASS 4
#define SMALLEST_CLASS_BYTES 64
// An item keeps its size, so a large one that happens to be sampled could empty a whole miniature.
// None counts for more than this part of it.
#define LARGEST_ITEM_DIVISOR 16

#define FOR_EACH_MINI_CLASS(size_class, cache)                    \
	for (struct mini_class * (size_class) = (cache)->classes; \
	     (size_class) < (cache)->classes + MINI_CLASS_COUNT; (size_class)++)

void mini_cache_init(struct mini_cache *cache) {
	*cache = (struct mini_cache){0};
	TAILQ_INIT(&cache->small);
	FOR_EACH_MINI_CLASS (size_class, cache) {
		TAILQ_INIT(&size_class->main);
		size_class->weight = 1;
	}
}

static struct mini_items *list_of(struct mini_cache *cache, const struct mini_item *item) {
	return item->queue == MINI_SMALL ? &cache->small : &cache->classes[item->size_class].main;
}

static void enqueue(struct mini_cache *cache, struct mini_item *item, enum mini_queue queue) {
	struct mini_class *size_class = &cache->classes[item->size_class];
	item->queue = (uint8_t)queue;
	item->is_held = true;
	item->due = cache->main_time + (uint64_t)(size_class->weight * AVERAGE_PASS_TIME);
	TAILQ_INSERT_TAIL(list_of(cache, item), item, links);
	cache->queues[queue].bytes += item->bytes;
	cache->item_count++;
	size_class->bytes += item->bytes;
	size_class->item_count++;
}

void mini_cache_remove(struct mini_cache *cache, struct mini_item *item) {
	if (!item->is_held)
		return;
	item->is_held = false;
	TAILQ_REMOVE(list_of(cache, item), item, links);
	cache->queues[item->queue].bytes -= item->bytes;
	cache->item_count--;
	cache->classes[item->size_class].bytes -= item->bytes;
	cache->classes[item->size_class].item_count--;
}

void mini_cache_remove_if_expired(struct mini_cache *cache, struct mini_item *item,
				  uint32_t now_s) {
	if (now_s >= item->deadline_s)
		mini_cache_remove(cache, item);
}

static void leave_ghost(struct mini_cache *cache, struct mini_item *item) {
	if (cache->written_bytes - item->time_bytes <= cache->capacity_bytes)
		item->queue = MINI_SMALL;
	cache->evicted_bytes += item->bytes;
	item->time_bytes = cache->evicted_bytes;
	item->is_ghost = true;
	item->ghost_was_hit = false;
	uint64_t *own = &cache->queues[item->queue].ghost_bytes;
	uint64_t *other = &cache->queues[!item->queue].ghost_bytes;
	*own += item->bytes;
	if (*own + *other > cache->capacity_bytes) {
		*own /= 2;
		*other /= 2;
	}
}

static bool has_recent_ghost(const struct mini_cache *cache, const struct mini_item *item) {
	return item->is_ghost && cache->evicted_bytes - item->time_bytes <= cache->capacity_bytes;
}

// Gives memory to the queue that would have kept the key.
static void learn_from_ghost(struct mini_cache *cache, struct mini_item *item) {
	if (!has_recent_ghost(cache, item) || item->ghost_was_hit)
		return;
	item->ghost_was_hit = true;
	typeof(cache->queues[0]) *own = &cache->queues[item->queue];
	typeof(own) other = &cache->queues[!item->queue];
	own->ghost_hit_at_bytes = cache->evicted_bytes;
	double rarity = 1 + (double)other->ghost_bytes / (double)(own->ghost_bytes + 1);
	uint64_t step_bytes = (uint64_t)(MIN(rarity, RARITY_LIMIT) * item->bytes);
	if (cache->evicted_bytes - other->ghost_hit_at_bytes > cache->capacity_bytes)
		step_bytes *= UNOPPOSED_FACTOR;
	uint64_t bytes = cache->small_extra_bytes;
	cache->small_extra_bytes =
		item->queue == MINI_MAIN
			? bytes - MIN(bytes, MAIN_STEP * step_bytes)
			: MIN(bytes + SMALL_STEP * step_bytes, cache->capacity_bytes);
}

static uint64_t held_bytes(const struct mini_cache *cache) {
	return cache->queues[MINI_SMALL].bytes + cache->queues[MINI_MAIN].bytes;
}

static double hits_per_item(const struct mini_class *size_class) {
	return (size_class->recent_hits + 1) / MAX(size_class->item_count, 1);
}

static void set_weights(struct mini_cache *cache) {
	double bytes = (double)held_bytes(cache), rate_limit = 0, all_hits = 0;
	FOR_EACH_MINI_CLASS (size_class, cache)
		rate_limit += READ_RATE_CAP * hits_per_item(size_class) *
			      (double)size_class->bytes / bytes;
	FOR_EACH_MINI_CLASS (size_class, cache)
		all_hits += MIN(hits_per_item(size_class), rate_limit) * size_class->item_count;
	FOR_EACH_MINI_CLASS (size_class, cache) {
		double hits = MIN(hits_per_item(size_class), rate_limit) * size_class->item_count;
		double ratio = hits > 0 ? hits / all_hits * bytes / (double)size_class->bytes : 1;
		size_class->weight = MIN(MAX(ratio, 1.0 / WEIGHT_RANGE), WEIGHT_RANGE);
		size_class->recent_hits /= 2;
	}
	cache->examined_bytes = 0;
}

// The front of the main queue that is due first. Virtual time moves on to it.
static struct mini_item *next_of_main(struct mini_cache *cache) {
	struct mini_item *next = NULL;
	FOR_EACH_MINI_CLASS (size_class, cache) {
		struct mini_item *front = TAILQ_FIRST(&size_class->main);
		if (front != NULL && (next == NULL || front->due < next->due))
			next = front;
	}
	ASSERT(next != NULL);
	cache->main_time = MAX(cache->main_time, next->due);
	return next;
}

static void evict_to_fit(struct mini_cache *cache) {
	for (uint64_t bytes; (bytes = held_bytes(cache)) > cache->capacity_bytes;) {
		bool from_small = cache->queues[MINI_SMALL].bytes >
					  bytes / LEAST_SMALL_DIVISOR + cache->small_extra_bytes ||
				  cache->queues[MINI_MAIN].bytes * LEAST_MAIN_DIVISOR < bytes;
		struct mini_item *item =
			from_small ? TAILQ_FIRST(&cache->small) : next_of_main(cache);
		cache->examined_bytes += item->bytes;
		if (cache->examined_bytes > cache->capacity_bytes / UPDATES_PER_PASS)
			set_weights(cache);
		mini_cache_remove(cache, item);
		if (item->reads == 0) {
			leave_ghost(cache, item);
		} else {
			item->reads = from_small ? 0 : item->reads - 1;
			enqueue(cache, item, MINI_MAIN);
		}
	}
}

void mini_cache_set_capacity(struct mini_cache *cache, uint64_t capacity_bytes) {
	cache->capacity_bytes = capacity_bytes;
	evict_to_fit(cache);
}

void mini_cache_halve(struct mini_cache *cache) {
	cache->small_extra_bytes /= 2;
	mini_cache_set_capacity(cache, cache->capacity_bytes / 2);
}

bool mini_cache_read(struct mini_cache *cache, struct mini_item *item, uint32_t now_s) {
	mini_cache_remove_if_expired(cache, item, now_s);
	if (item->is_held)
		item->reads = MIN(item->reads + 1, MARK_FREQUENCY);
	else
		learn_from_ghost(cache, item);
	cache->classes[item->size_class].recent_hits +=
		item->is_held || has_recent_ghost(cache, item);
	return item->is_held;
}

void mini_cache_store(struct mini_cache *cache, struct mini_item *item, uint32_t bytes,
		      uint32_t deadline_s) {
	enum mini_queue queue = item->queue;
	if (item->is_held) {
		mini_cache_remove(cache, item);
		item->reads = MIN(item->reads, MARK_FREQUENCY - 1);
	} else {
		learn_from_ghost(cache, item);
		item->reads = has_recent_ghost(cache, item);
		queue = item->reads > 0 ? MINI_MAIN : MINI_SMALL;
	}
	item->is_ghost = false;
	item->bytes = (uint32_t)MIN(bytes, cache->capacity_bytes / LARGEST_ITEM_DIVISOR + 1);
	item->size_class = (uint8_t)MIN(31 - __builtin_clz(bytes / SMALLEST_CLASS_BYTES | 1),
					MINI_CLASS_COUNT - 1);
	item->deadline_s = deadline_s;
	cache->written_bytes += item->bytes;
	item->time_bytes = cache->written_bytes;
	enqueue(cache, item, queue);
	evict_to_fit(cache);
}
