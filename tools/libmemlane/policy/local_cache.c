// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "libmemlane/policy/local_cache.h"

#include "common/base/macros.h"

#include <stdlib.h>

#define SKETCH_ROWS 4
#define SKETCH_LEAST_BYTES 64
#define FREQUENCY_LIMIT 15
// The sketch takes at most a sixteenth of the memory, and one item at most an eighth.
#define SKETCH_SHARE 16
#define ITEM_SHARE 8
// For malloc's header and the index.
#define ITEM_OVERHEAD_BYTES 32

bool local_cache_open(struct local_cache *cache, size_t limit_bytes) {
	*cache = (struct local_cache){.limit_bytes = limit_bytes};
	TAILQ_INIT(&cache->by_use);
	if (limit_bytes == 0)
		return true;
	size_t sketch_bytes = SKETCH_LEAST_BYTES;
	while (2 * sketch_bytes <= limit_bytes / SKETCH_SHARE)
		sketch_bytes *= 2;
	cache->sketch = calloc(sketch_bytes, 1);
	cache->sketch_mask = sketch_bytes - 1;
	cache->used_bytes = sketch_bytes;
	return cache->sketch != NULL;
}

void local_cache_close(struct local_cache *cache) {
	for (struct local_item *next = TAILQ_FIRST(&cache->by_use); next != NULL;) {
		struct local_item *item = next;
		next = TAILQ_NEXT(item, link);
		free(item);
	}
	keyset_free(&cache->items);
	free(cache->sketch);
}

static uint8_t *sketch_cell(const struct local_cache *cache, uint64_t hash, unsigned row) {
	return &cache->sketch[(hash + row * (hash >> 32 | 1)) & cache->sketch_mask];
}

static uint8_t frequency_of(const struct local_cache *cache, uint64_t hash) {
	uint8_t least = FREQUENCY_LIMIT;
	for (unsigned row = 0; row < SKETCH_ROWS; row++)
		least = MIN(least, *sketch_cell(cache, hash, row));
	return least;
}

// All counts are halved now and then, so that a key that is no longer read can be evicted.
static void count_read(struct local_cache *cache, uint64_t hash) {
	uint8_t frequency = frequency_of(cache, hash);
	for (unsigned row = 0; row < SKETCH_ROWS && frequency < FREQUENCY_LIMIT; row++)
		*sketch_cell(cache, hash, row) += *sketch_cell(cache, hash, row) == frequency;
	if (++cache->reads_since_halving <= cache->sketch_mask)
		return;
	for (size_t i = 0; i <= cache->sketch_mask; i++)
		cache->sketch[i] /= 2;
	cache->reads_since_halving = 0;
}

static size_t cost_of(struct span key, struct span value) {
	return sizeof(struct local_item) + ITEM_OVERHEAD_BYTES + key.length + value.length;
}

static struct local_item *find_item(struct local_cache *cache, const struct keyset_entry *key) {
	return (struct local_item *)keyset_find(&cache->items, key);
}

static void drop_item(struct local_cache *cache, struct local_item *item) {
	if (item == NULL)
		return;
	keyset_remove(&cache->items, &item->entry);
	TAILQ_REMOVE(&cache->by_use, item, link);
	cache->used_bytes -= cost_of(item->entry.key, item->value);
	free(item);
}

const struct local_item *local_cache_get(struct local_cache *cache, const struct keyset_entry *key,
					 uint64_t now_ms) {
	if (cache->sketch == NULL)
		return NULL;
	count_read(cache, key->hash);
	struct local_item *item = find_item(cache, key);
	if (item == NULL || now_ms >= item->expires_ms)
		return NULL;
	TAILQ_REMOVE(&cache->by_use, item, link);
	TAILQ_INSERT_TAIL(&cache->by_use, item, link);
	return item;
}

// Evicts nothing unless the new key is read more often than every item that would have to go.
static bool evict_for(struct local_cache *cache, size_t bytes, uint8_t frequency) {
	struct local_item *first_kept = TAILQ_FIRST(&cache->by_use);
	for (size_t used = cache->used_bytes; used + bytes > cache->limit_bytes;) {
		if (first_kept == NULL || frequency_of(cache, first_kept->entry.hash) >= frequency)
			return false;
		used -= cost_of(first_kept->entry.key, first_kept->value);
		first_kept = TAILQ_NEXT(first_kept, link);
	}
	for (struct local_item *next = TAILQ_FIRST(&cache->by_use); next != first_kept;) {
		struct local_item *victim = next;
		next = TAILQ_NEXT(victim, link);
		drop_item(cache, victim);
	}
	return true;
}

void local_cache_offer(struct local_cache *cache, const struct keyset_entry *key, uint32_t stamp,
		       struct span value, uint64_t flags, uint64_t expires_ms) {
	size_t bytes = cost_of(key->key, value);
	if (bytes > cache->limit_bytes / ITEM_SHARE || stamp != local_cache_stamp(cache, key))
		return;
	drop_item(cache, find_item(cache, key));
	if (!evict_for(cache, bytes, frequency_of(cache, key->hash)))
		return;
	struct local_item *item = malloc(sizeof(*item) + key->key.length + value.length);
	if (item == NULL)
		return;
	*item = (struct local_item){
		.entry = {.key = {item->bytes, key->key.length}, .hash = key->hash},
		.expires_ms = expires_ms,
		.flags = flags,
		.value = {item->bytes + key->key.length, value.length},
	};
	memcpy(mempcpy(item->bytes, key->key.data, key->key.length), value.data, value.length);
	keyset_add(&cache->items, &item->entry);
	TAILQ_INSERT_TAIL(&cache->by_use, item, link);
	cache->used_bytes += bytes;
}

void local_cache_note_write(struct local_cache *cache, const struct keyset_entry *key) {
	cache->writes[key->hash % LOCAL_STRIPES]++;
	drop_item(cache, find_item(cache, key));
}

void local_cache_note_flush(struct local_cache *cache) {
	for (size_t i = 0; i < LOCAL_STRIPES; i++)
		cache->writes[i]++;
	for (struct local_item *next = TAILQ_FIRST(&cache->by_use); next != NULL;) {
		struct local_item *item = next;
		next = TAILQ_NEXT(item, link);
		drop_item(cache, item);
	}
}
