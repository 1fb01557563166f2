// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What is known of the sampled keys: how each one's last value ended, and whether a store of
// another size would hold it.
//
// One key in 2^shift is sampled, by its hash, as in SHARDS (Waldspurger and others, "Efficient MRC
// construction with SHARDS", FAST 2015). The table has a fixed size. When it is full it forgets the
// key that has been unused the longest, or samples half as many if that key may still matter.

#pragma once

#include "common/store/access_log.h"
#include "stats/mini_cache.h"

#define SAMPLED_KEY_LIMIT 8192
#define SAMPLE_SHIFT_LIMIT 24

// The sizes of store that are simulated.
enum store_scale {
	SCALE_HALF,
	SCALE_TWICE,
	SCALE_FOUR_TIMES,
	SCALE_COUNT,
};

struct sampled_key {
	uint64_t hash;
	SLIST_ENTRY(sampled_key) in_chain; // of its bucket, or of the unused entries
	TAILQ_ENTRY(sampled_key) in_recency;
	// Of its last value.
	uint32_t cost_bytes;
	uint32_t ttl_s;
	uint32_t deadline_s;
	uint8_t removal; // MISS_DELETED, MISS_FLUSHED or MISS_UNKNOWN
	bool is_pinned; // its pool evicts nothing, so it is in no miniature
	// A bit for each miniature that hit the last read, if the real cache missed it.
	uint8_t needless_fills;
	struct mini_item items[SCALE_COUNT];
};

SLIST_HEAD(sampled_key_chain, sampled_key);

struct sampled_keys {
	unsigned shift;
	uint32_t count;
	uint32_t entries_used; // those after them have never been touched, and take no memory
	uint32_t next_to_sweep;
	uint64_t cost_bytes; // of all the keys
	TAILQ_HEAD(, sampled_key) recency; // the longest unused is first
	struct sampled_key_chain unused;
	struct mini_cache caches[SCALE_COUNT];
	struct sampled_key_chain buckets[SAMPLED_KEY_LIMIT];
	struct sampled_key entries[SAMPLED_KEY_LIMIT];
};

// What a read of a sampled key showed.
struct sampled_read {
	enum miss_reason reason; // if the real cache missed
	bool is_stranger; // it hit a value whose write was never seen
	bool missed[SCALE_COUNT];
};

// A value, as the miniatures see it.
struct sampled_value {
	uint32_t cost_bytes;
	uint32_t deadline_s;
	bool is_pinned;
};

// `keys` starts zeroed.
void sampled_keys_init(struct sampled_keys *keys);
// The hashes of sampled keys have none of these bits.
uint64_t sampled_keys_mask(const struct sampled_keys *keys);
void sampled_keys_halve(struct sampled_keys *keys);
// The keys that join the sample are strangers until they are written or hit.
void sampled_keys_double(struct sampled_keys *keys);
// The memory for items in a real store of that scale.
void sampled_keys_set_capacity(struct sampled_keys *keys, enum store_scale scale, uint64_t bytes);
// Frees the room of expired values, in a part of the table at each call.
void sampled_keys_sweep(struct sampled_keys *keys, uint32_t now_s);

// Each of these follows what the real cache did. `value` is NULL if the read missed.
struct sampled_read sampled_keys_read(struct sampled_keys *keys, uint64_t hash,
				      const struct sampled_value *value, uint32_t now_s);
void sampled_keys_store(struct sampled_keys *keys, uint64_t hash, const struct sampled_value *value,
			uint32_t now_s);
void sampled_keys_touch(struct sampled_keys *keys, uint64_t hash, uint32_t deadline_s,
			uint32_t now_s);
void sampled_keys_delete(struct sampled_keys *keys, uint64_t hash, uint32_t now_s);
void sampled_keys_flush(struct sampled_keys *keys, uint32_t now_s);
