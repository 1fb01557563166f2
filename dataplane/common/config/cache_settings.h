// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the operator asks of the cache and its pools.

#pragma once

#include "common/store/layout.h"

#include <sys/types.h>

// Which NUMA nodes the store's memory is on.
enum placement_kind {
	PLACEMENT_ANY, // as the process's own policy has it
	PLACEMENT_NODE,
	PLACEMENT_INTERLEAVE,
};

struct store_placement {
	enum placement_kind kind;
	unsigned node;
};

enum rule_action {
	RULE_REJECT,
	RULE_WARN,
};

// Each action is an enum rule_action. The rows of pool_config.c fill these.
struct pool_settings {
	char name[POOL_NAME_BYTES];
	// Memory that other pools cannot take. The wildcard's is whatever the others leave.
	uint64_t share_bytes;
	double share_percent; // of the store, if the share follows its size; otherwise 0
	uint64_t refuse_when_full; // rather than evict; it then never grows past its share
	bool ttl_required;
	uint64_t ttl_required_action;
	uint64_t ttl_limit_s; // 0 for none
	uint64_t ttl_limit_action;
	uint64_t value_limit_bytes; // 0 for none
	uint64_t value_limit_action;
};

struct pool_plan {
	size_t named_count; // pools 1 to named_count follow POOL_WILDCARD
	struct pool_settings pools[POOL_LIMIT];
	size_t prefix_count;
	struct pool_prefix prefixes[PREFIX_LIMIT]; // in any order
	bool strict; // reject keys that would fall into the wildcard
};

// The index may need the rest of the store.
#define POOL_SHARES_LIMIT_PERCENT 70

static inline uint64_t pool_share_bytes(const struct pool_settings *pool, uint64_t store_bytes) {
	return pool->share_percent > 0 ? (uint64_t)((double)store_bytes * pool->share_percent / 100)
				       : pool->share_bytes;
}

// NULL if the plan has no pool of that name.
static inline const struct pool_settings *pool_plan_find(const struct pool_plan *plan,
							 const char *name) {
	for (size_t i = 0; i <= plan->named_count; i++)
		if (strcmp(plan->pools[i].name, name) == 0)
			return &plan->pools[i];
	return NULL;
}

struct cache_worker;
struct item;

struct cache_settings {
	const char *store_path; // NULL for a private store
	uid_t owner_id; // besides root and this process's user, whose store may be adopted
	uint64_t size_bytes;
	bool discard_unusable; // --discard-store: replace a file that cannot be adopted
	uint64_t cold_after_s; // --cold-after: start empty after a longer outage; 0 for never
	bool cold_after_lost_delete; // --cold-after auto: also if a delete may have been lost
	uint64_t suspended_store_id; // the hash seed of the store whose connections were kept, or 0
	bool lock_memory;
	struct store_placement placement;
	// A larger store is checked and rebuilt while it is served; 0 to do that first at any size.
	uint64_t rebuild_first_limit_bytes;
	uint64_t value_limit_bytes;
	uint64_t smallest_chunk_bytes;
	double growth_factor;
	bool refuse_when_full; // in every pool
	bool cas_disabled;
	uint64_t lease_s;
	uint64_t stale_s;
	struct pool_plan plan;
	// Told of each eviction of a live value, from any thread, with locks held. May be NULL.
	void (*on_eviction)(void *context, struct cache_worker *worker, const struct item *item,
			    bool was_fetched);
	void *eviction_context;
};

// The shares of the named pools together, in a store of this size.
static inline uint64_t pool_plan_bytes(const struct pool_plan *plan, uint64_t store_bytes) {
	uint64_t total_bytes = 0;
	for (size_t i = 1; i <= plan->named_count; i++)
		total_bytes += pool_share_bytes(&plan->pools[i], store_bytes);
	return total_bytes;
}

static inline bool pool_plan_fits(const struct pool_plan *plan, uint64_t store_bytes) {
	return pool_plan_bytes(plan, store_bytes) * 100 <= store_bytes * POOL_SHARES_LIMIT_PERCENT;
}

// For a size that could not be had. Shares that do not fit a smaller one keep their proportions.
static inline void cache_settings_take_size(struct cache_settings *settings, uint64_t size_bytes) {
	double scale = (double)size_bytes / (double)settings->size_bytes;
	bool must_scale = scale < 1 && !pool_plan_fits(&settings->plan, size_bytes);
	for (size_t i = 0; i <= settings->plan.named_count && must_scale; i++) {
		uint64_t *share_bytes = &settings->plan.pools[i].share_bytes;
		*share_bytes = (uint64_t)((double)*share_bytes * scale);
	}
	settings->size_bytes = size_bytes;
}
