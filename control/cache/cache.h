// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The cache as its one writer sees it: opening it, and the threads that work on it.

#pragma once

#include "store/placement.h"
#include "store/reader.h"

enum rule_action {
	RULE_REJECT,
	RULE_WARN,
};

struct pool_settings {
	char name[POOL_NAME_BYTES];
	// Memory that other pools cannot take. The wildcard's is whatever the others leave.
	uint64_t share_bytes;
	bool refuse_when_full; // rather than evict; it then never grows past its share
	bool ttl_required;
	enum rule_action ttl_required_action;
	uint64_t ttl_limit_s; // 0 for none
	enum rule_action ttl_limit_action;
	uint64_t value_limit_bytes; // 0 for none
	enum rule_action value_limit_action;
};

struct pool_plan {
	size_t named_count; // pools 1 to named_count follow POOL_WILDCARD
	struct pool_settings pools[POOL_LIMIT];
	size_t prefix_count;
	struct pool_prefix prefixes[PREFIX_LIMIT]; // in any order
	bool strict; // reject keys that would fall into the wildcard
};

// NULL if the plan has no pool of that name.
static inline const struct pool_settings *pool_plan_find(const struct pool_plan *plan,
							 const char *name) {
	for (size_t i = 0; i <= plan->named_count; i++)
		if (strcmp(plan->pools[i].name, name) == 0)
			return &plan->pools[i];
	return NULL;
}

struct cache_settings {
	const char *store_path; // NULL for a private store
	uid_t owner_id; // besides root and this process's user, whose store may be adopted
	uint64_t size_bytes;
	bool discard_unusable; // --discard-store: replace a file that cannot be adopted
	uint64_t cold_after_s; // --cold-after: start empty after a longer outage; 0 for never
	bool cold_after_lost_delete; // --cold-after auto: also if a delete may have been lost
	uint64_t handover_store_id; // the hash seed of the store whose connections were kept, or 0
	bool lock_memory;
	struct store_placement placement;
	uint64_t recovery_threads;
	uint64_t value_limit_bytes;
	uint64_t smallest_chunk_bytes;
	double growth_factor;
	bool refuse_when_full; // in every pool
	bool cas_disabled;
	uint64_t lease_s;
	uint64_t stale_s;
	struct pool_plan plan;
	// Told of each eviction of a live value, from any thread, with locks held. May be NULL.
	void (*on_eviction)(void *context, struct span key);
	void *eviction_context;
};

static inline bool outage_is_too_long(const struct cache_settings *settings, uint64_t outage_ms) {
	return settings->cold_after_s != 0 && outage_ms > settings->cold_after_s * 1000;
}

struct cache;
struct cache_worker;

// Makes or adopts the store. Every thread that it starts has ended when it returns.
int cache_open(const struct cache_settings *settings, struct cache **opened, struct error *error);
// Every worker must have left.
void cache_close(struct cache *cache);

bool cache_was_adopted(const struct cache *cache);
const struct store *cache_store(const struct cache *cache);
const struct cache_settings *cache_settings(const struct cache *cache);

// Takes over the times and the pools' rules from settings with the same pools, but not their shares
// or when-full. No other thread may be using the cache.
void cache_retune(struct cache *cache, const struct cache_settings *fresh);

// Makes the calling thread a worker, and an RCU reader that is offline. NULL if memory is short.
// A thread is one worker at a time. Its counters outlive it.
struct cache_worker *cache_worker_join(struct cache *cache);
void cache_worker_leave(struct cache_worker *worker);

// Bracket each batch of lookups and operations, and never block between them: memory is not
// reused while a worker is online. cache_worker_begin() also refreshes the reader's clock.
void cache_worker_begin(struct cache_worker *worker);
void cache_worker_end(struct cache_worker *worker);

struct reader *cache_worker_reader(struct cache_worker *worker);
struct cache *cache_worker_cache(struct cache_worker *worker);

// Flushes everything because it may be stale, and logs the reason. The worker is offline.
void cache_empty(struct cache_worker *worker, const char *reason);

#define CACHE_TICK_MS 20

// A bounded step of the heartbeat, expiry and reclamation. One offline worker calls it every
// CACHE_TICK_MS, and again at once while it returns true.
bool cache_tick(struct cache_worker *worker);
