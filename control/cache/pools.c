// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The settings change only while no other thread uses the cache, so they need no lock.

#include "cache/pools.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void write_rule_texts(struct pool *pool) {
	const struct pool_settings *settings = pool->settings;
	snprintf(pool->rule_texts[RULE_STRICT], RULE_TEXT_BYTES,
		 "rule strict-pools: the key is in no pool");
	snprintf(pool->rule_texts[RULE_TTL_REQUIRED], RULE_TEXT_BYTES,
		 "rule require-ttl of pool %s: the item has no TTL", settings->name);
	snprintf(pool->rule_texts[RULE_TTL_LIMIT], RULE_TEXT_BYTES,
		 "rule max-ttl of pool %s: the item would live over %" PRIu64 " s", settings->name,
		 settings->ttl_limit_s);
	snprintf(pool->rule_texts[RULE_VALUE_LIMIT], RULE_TEXT_BYTES,
		 "rule max-value of pool %s: the value is over %" PRIu64 " bytes", settings->name,
		 settings->value_limit_bytes);
}

static int compare_longest_first(const void *left, const void *right) {
	return ((const struct pool_prefix *)right)->length -
	       ((const struct pool_prefix *)left)->length;
}

void pool_plan_sort(struct pool_plan *plan) {
	strcpy(plan->pools[POOL_WILDCARD].name, "wildcard");
	qsort(plan->prefixes, plan->prefix_count, sizeof(*plan->prefixes), compare_longest_first);
}

void pools_configure(struct cache *cache) {
	const struct cache_settings *settings = &cache->settings;
	// A percentage of memory that is still to come would be taken from the wildcard.
	uint64_t size_bytes = MIN(settings->size_bytes, cache->store.geometry.size_bytes);
	for (unsigned number = 0; number <= settings->plan.named_count; number++) {
		struct pool *pool = &cache->pools[number];
		pool->number = number;
		pool->settings = &settings->plan.pools[number];
		pool->evicts = !pool_refuses(settings, number);
		write_rule_texts(pool);
		cache->heap.pools[number].share =
			howmany(pool_share_bytes(pool->settings, size_bytes),
				store_page_bytes(&cache->store));
		// A pool that cannot give memory back may not borrow any.
		cache->heap.pools[number].capped = !pool->evicts;
	}
}

static uint8_t find_heir(const struct store_header *header, const struct pool_plan *plan,
			 unsigned old) {
	for (unsigned number = 1; number <= plan->named_count; number++)
		if (strncmp(header->pool_names[old], plan->pools[number].name, POOL_NAME_BYTES) ==
		    0)
			return (uint8_t)number;
	const struct pool_prefix *end = header->prefixes + MIN(header->prefix_count, PREFIX_LIMIT);
	for (const struct pool_prefix *prefix = header->prefixes; prefix < end; prefix++)
		if (prefix->pool == old)
			return prefixes_match(plan->prefixes, plan->prefix_count,
					      (struct span){prefix->text, MIN(prefix->length,
									      PREFIX_LIMIT_BYTES)});
	return POOL_WILDCARD;
}

bool pools_find_heirs(const struct store *store, const struct pool_plan *plan,
		      uint8_t heirs[POOL_LIMIT]) {
	const struct store_header *header = store->header;
	bool changed = false;
	memset(heirs, POOL_WILDCARD, POOL_LIMIT);
	for (unsigned old = 1; old < POOL_LIMIT && header->prefix_count > 0; old++)
		if (header->pool_names[old][0] != '\0') {
			heirs[old] = find_heir(header, plan, old);
			changed = changed || heirs[old] != old;
		}
	return changed;
}

void pools_withdraw(struct cache *cache) {
	cache->store.header->prefix_count = 0;
}

void pools_publish(struct cache *cache) {
	struct pool_plan *plan = &cache->settings.plan;
	struct store_header *header = cache->store.header;
	memcpy(header->prefixes, plan->prefixes, sizeof(header->prefixes));
	for (unsigned number = 0; number < POOL_LIMIT; number++)
		memcpy(header->pool_names[number], plan->pools[number].name, POOL_NAME_BYTES);
	header->prefix_count = (uint32_t)plan->prefix_count;
}

// Acts on a rule that a write has broken. NULL if the rule only warns.
static const char *enforce(struct cache_worker *worker, struct pool *pool, enum pool_rule rule,
			   enum rule_action action) {
	if (action == RULE_REJECT) {
		pool->rule_rejections++;
		return pool->rule_texts[rule];
	}
	pool->rule_warnings++;
	if (log_limit_allows(&pool->warning_limit)) {
		struct peer peer = reader_peer(&worker->reader);
		log_warning("%s stored against %s", peer_format(&peer).text,
			    pool->rule_texts[rule]);
	}
	return NULL;
}

const char *pool_check_deadline(struct cache_worker *worker, unsigned number, uint32_t deadline_s) {
	struct pool *pool = &worker->cache->pools[number];
	const struct pool_settings *settings = pool->settings;
	const char *rejection = NULL;
	if (settings->ttl_required && deadline_s == DEADLINE_NEVER)
		rejection = enforce(worker, pool, RULE_TTL_REQUIRED, settings->ttl_required_action);
	if (rejection == NULL && settings->ttl_limit_s != 0 &&
	    deadline_s > worker->reader.now_s + settings->ttl_limit_s)
		rejection = enforce(worker, pool, RULE_TTL_LIMIT, settings->ttl_limit_action);
	return rejection;
}

const char *pool_check_value(struct cache_worker *worker, unsigned number, size_t value_bytes) {
	struct pool *pool = &worker->cache->pools[number];
	if (pool_is_closed(worker->cache, number))
		return enforce(worker, pool, RULE_STRICT, RULE_REJECT);
	if (pool->settings->value_limit_bytes != 0 &&
	    value_bytes > pool->settings->value_limit_bytes)
		return enforce(worker, pool, RULE_VALUE_LIMIT, pool->settings->value_limit_action);
	return NULL;
}
