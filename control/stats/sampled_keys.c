// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/sampled_keys.h"

#include "common/store/item.h"

// The index and the ghosts place a key by the bits below this one.
#define FIRST_SAMPLE_BIT 32
#define SWEEP_ENTRIES 1024

void sampled_keys_init(struct sampled_keys *keys) {
	TAILQ_INIT(&keys->recency);
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
		mini_cache_init(&keys->caches[scale]);
}

uint64_t sampled_keys_mask(const struct sampled_keys *keys) {
	return ((1ULL << keys->shift) - 1) << FIRST_SAMPLE_BIT;
}

static struct sampled_key_chain *bucket_of(struct sampled_keys *keys, uint64_t hash) {
	return &keys->buckets[hash % SAMPLED_KEY_LIMIT];
}

// This counts as a use. NULL if the key is not known.
static struct sampled_key *find(struct sampled_keys *keys, uint64_t hash) {
	struct sampled_key *key = SLIST_FIRST(bucket_of(keys, hash));
	while (key != NULL && key->hash != hash)
		key = SLIST_NEXT(key, in_chain);
	if (key != NULL) {
		TAILQ_REMOVE(&keys->recency, key, in_recency);
		TAILQ_INSERT_TAIL(&keys->recency, key, in_recency);
	}
	return key;
}

static void remove_value(struct sampled_keys *keys, struct sampled_key *key) {
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
		mini_cache_remove(&keys->caches[scale], &key->items[scale]);
	key->needless_fills = 0;
}

static void forget(struct sampled_keys *keys, struct sampled_key *key) {
	remove_value(keys, key);
	SLIST_REMOVE(bucket_of(keys, key->hash), key, sampled_key, in_chain);
	TAILQ_REMOVE(&keys->recency, key, in_recency);
	SLIST_INSERT_HEAD(&keys->unused, key, in_chain);
	keys->cost_bytes -= key->cost_bytes;
	keys->count--;
}

void sampled_keys_halve(struct sampled_keys *keys) {
	if (keys->shift == SAMPLE_SHIFT_LIMIT)
		return;
	keys->shift++;
	for (struct sampled_key *key = TAILQ_FIRST(&keys->recency), *next; key != NULL;
	     key = next) {
		next = TAILQ_NEXT(key, in_recency);
		if (key->hash & sampled_keys_mask(keys))
			forget(keys, key);
	}
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
		mini_cache_halve(&keys->caches[scale]);
}

void sampled_keys_double(struct sampled_keys *keys) {
	if (keys->shift == 0)
		return;
	keys->shift--;
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
		mini_cache_set_capacity(&keys->caches[scale],
					2 * keys->caches[scale].capacity_bytes);
}

void sampled_keys_set_capacity(struct sampled_keys *keys, enum store_scale scale, uint64_t bytes) {
	mini_cache_set_capacity(&keys->caches[scale], bytes >> keys->shift);
}

void sampled_keys_sweep(struct sampled_keys *keys, uint32_t now_s) {
	for (uint32_t left = MIN(keys->entries_used, SWEEP_ENTRIES); left > 0; left--) {
		keys->next_to_sweep = (keys->next_to_sweep + 1) % keys->entries_used;
		struct sampled_key *key = &keys->entries[keys->next_to_sweep];
		for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
			mini_cache_remove_if_expired(&keys->caches[scale], &key->items[scale],
						     now_s);
	}
}

// The table is to cover the items of the largest miniature, and as much again for their ghosts.
static void make_room(struct sampled_keys *keys) {
	if (keys->cost_bytes < 2 * keys->caches[SCALE_COUNT - 1].capacity_bytes)
		sampled_keys_halve(keys);
	if (keys->count == SAMPLED_KEY_LIMIT)
		forget(keys, TAILQ_FIRST(&keys->recency));
}

// NULL if making room took this key out of the sample.
static struct sampled_key *add(struct sampled_keys *keys, uint64_t hash) {
	if (keys->count == SAMPLED_KEY_LIMIT)
		make_room(keys);
	if (hash & sampled_keys_mask(keys))
		return NULL;
	struct sampled_key *key = SLIST_FIRST(&keys->unused);
	if (key != NULL)
		SLIST_REMOVE_HEAD(&keys->unused, in_chain);
	else
		key = &keys->entries[keys->entries_used++];
	*key = (struct sampled_key){.hash = hash};
	SLIST_INSERT_HEAD(bucket_of(keys, hash), key, in_chain);
	TAILQ_INSERT_TAIL(&keys->recency, key, in_recency);
	keys->count++;
	return key;
}

static void set_deadline(struct sampled_key *key, uint32_t deadline_s, uint32_t now_s) {
	key->deadline_s = deadline_s;
	key->ttl_s =
		deadline_s == DEADLINE_NEVER ? deadline_s : deadline_s - MIN(now_s, deadline_s);
}

static void fill(struct sampled_keys *keys, struct sampled_key *key, enum store_scale scale,
		 uint32_t now_s) {
	uint64_t deadline_s = MIN((uint64_t)now_s + key->ttl_s, DEADLINE_NEVER);
	mini_cache_store(&keys->caches[scale], &key->items[scale], key->cost_bytes,
			 (uint32_t)deadline_s);
}

void sampled_keys_store(struct sampled_keys *keys, uint64_t hash, const struct sampled_value *value,
			uint32_t now_s) {
	struct sampled_key *key = find(keys, hash);
	if (key == NULL && (key = add(keys, hash)) == NULL)
		return;
	keys->cost_bytes += (uint64_t)value->cost_bytes - key->cost_bytes;
	key->cost_bytes = value->cost_bytes;
	key->is_pinned = value->is_pinned;
	key->removal = MISS_UNKNOWN;
	set_deadline(key, value->deadline_s, now_s);
	if (key->is_pinned)
		remove_value(keys, key);
	// A write after a miss is taken for the fill, which a store that hit would not have had.
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
		if (!key->is_pinned &&
		    !(key->items[scale].is_held && (key->needless_fills & 1U << scale)))
			fill(keys, key, scale, now_s);
	key->needless_fills = 0;
}

// A key that was evicted, and would have ended since then anyway, gets that later reason. So only
// misses that more memory could prevent count as evicted.
static enum miss_reason reason_of(const struct sampled_key *key, uint32_t now_s) {
	if (key == NULL)
		return MISS_NEVER_SET;
	if (key->removal != MISS_UNKNOWN)
		return key->removal;
	return now_s >= key->deadline_s ? MISS_EXPIRED : MISS_EVICTED;
}

struct sampled_read sampled_keys_read(struct sampled_keys *keys, uint64_t hash,
				      const struct sampled_value *value, uint32_t now_s) {
	struct sampled_key *key = find(keys, hash);
	struct sampled_read read = {reason_of(key, now_s), key == NULL && value != NULL, {0}};
	if (value != NULL && read.reason != MISS_EVICTED) {
		// The value is not the one on record, so its write was not seen.
		sampled_keys_store(keys, hash, value, now_s);
		key = find(keys, hash);
	}
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++) {
		if (key == NULL || key->is_pinned) {
			read.missed[scale] = value == NULL;
			continue;
		}
		read.missed[scale] =
			!mini_cache_read(&keys->caches[scale], &key->items[scale], now_s);
		// The client had a hit, and will not store the value as it would after this miss.
		if (read.missed[scale] && value != NULL)
			fill(keys, key, scale, now_s);
		else if (!read.missed[scale] && value == NULL)
			key->needless_fills |= 1U << scale;
	}
	return read;
}

// For eviction a touch counts as a read.
void sampled_keys_touch(struct sampled_keys *keys, uint64_t hash, uint32_t deadline_s,
			uint32_t now_s) {
	struct sampled_key *key = find(keys, hash);
	if (key == NULL)
		return;
	set_deadline(key, deadline_s, now_s);
	for (enum store_scale scale = 0; scale < SCALE_COUNT; scale++)
		if (mini_cache_read(&keys->caches[scale], &key->items[scale], now_s))
			key->items[scale].deadline_s = deadline_s;
}

static void end_value(struct sampled_keys *keys, struct sampled_key *key, enum miss_reason removal,
		      uint32_t now_s) {
	if (reason_of(key, now_s) == MISS_EVICTED)
		key->removal = (uint8_t)removal;
	remove_value(keys, key);
}

void sampled_keys_delete(struct sampled_keys *keys, uint64_t hash, uint32_t now_s) {
	struct sampled_key *key = find(keys, hash);
	if (key != NULL)
		end_value(keys, key, MISS_DELETED, now_s);
}

void sampled_keys_flush(struct sampled_keys *keys, uint32_t now_s) {
	for (struct sampled_key *key = TAILQ_FIRST(&keys->recency); key != NULL;
	     key = TAILQ_NEXT(key, in_recency))
		end_value(keys, key, MISS_FLUSHED, now_s);
}
