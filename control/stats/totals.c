// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/totals.h"

#define COUNTER_ROW(name, help) {COUNTER_METRIC(#name, help), COUNTER_##name},
const struct counter_row counter_rows[] = {ALL_COUNTERS(COUNTER_ROW)};
const size_t counter_row_count = ARRAY_LENGTH(counter_rows);

static void add_all(uint64_t *sums, const _Atomic uint64_t *counters, size_t count) {
	for (size_t i = 0; i < count; i++)
		sums[i] += atomic_load_explicit(&counters[i], memory_order_relaxed);
}

static void subtract_all(uint64_t *sums, const uint64_t *earlier, size_t count) {
	for (size_t i = 0; i < count; i++)
		sums[i] -= earlier[i];
}

static void add_lane(void *context, struct lane *lane, bool is_data_plane) {
	struct totals *totals = context;
	const struct counters *counters = &lane->counters;
	enum plane plane = is_data_plane ? PLANE_DATA : PLANE_CONTROL;
	add_all(totals->named[plane], counters->named, COUNTER_LIMIT);
	add_all(totals->class_hits, counters->class_hits, CLASS_LIMIT);
	add_all(totals->pool_hits, counters->pool_hits, POOL_LIMIT);
	add_all(totals->pool_misses, counters->pool_misses, POOL_LIMIT);
}

static struct totals totals_ever(struct cache *cache) {
	struct totals totals = {0};
	cache_visit_lanes(cache, add_lane, &totals);
	return totals;
}

static void add_data_plane_lane(void *context, struct lane *lane, bool is_data_plane) {
	if (is_data_plane)
		add_lane(context, lane, is_data_plane);
}

// The control plane's own lanes are left out of the first baseline, so that what it did while it
// started is counted, as it is in the counts of the size classes and the pools.
void baseline_start(struct baseline *baseline, struct cache *cache) {
	*baseline = (struct baseline){.lock = PTHREAD_MUTEX_INITIALIZER};
	cache_visit_lanes(cache, add_data_plane_lane, &baseline->totals);
}

void baseline_reset(struct baseline *baseline, struct cache_worker *worker) {
	struct cache *cache = cache_worker_cache(worker);
	pthread_mutex_lock(&baseline->lock);
	baseline->totals = totals_ever(cache);
	for (unsigned number = 1; number <= cache_class_count(cache); number++)
		baseline->classes[number] = cache_class_report(worker, number);
	for (unsigned pool = 0; pool < cache_pool_count(cache); pool++)
		baseline->pools[pool] = cache_pool_report(cache, pool);
	pthread_mutex_unlock(&baseline->lock);
}

void baseline_reset_pools(struct baseline *baseline, struct cache *cache) {
	pthread_mutex_lock(&baseline->lock);
	struct totals totals = totals_ever(cache);
	memcpy(baseline->totals.pool_hits, totals.pool_hits, sizeof(totals.pool_hits));
	memcpy(baseline->totals.pool_misses, totals.pool_misses, sizeof(totals.pool_misses));
	for (unsigned pool = 0; pool < cache_pool_count(cache); pool++)
		baseline->pools[pool] = cache_pool_report(cache, pool);
	pthread_mutex_unlock(&baseline->lock);
}

struct totals totals_since(struct baseline *baseline, struct cache *cache) {
	pthread_mutex_lock(&baseline->lock);
	struct totals totals = totals_ever(cache);
	const struct totals *earlier = &baseline->totals;
	for (unsigned plane = 0; plane < PLANE_COUNT; plane++)
		subtract_all(totals.named[plane], earlier->named[plane], COUNTER_LIMIT);
	subtract_all(totals.class_hits, earlier->class_hits, CLASS_LIMIT);
	subtract_all(totals.pool_hits, earlier->pool_hits, POOL_LIMIT);
	subtract_all(totals.pool_misses, earlier->pool_misses, POOL_LIMIT);
	pthread_mutex_unlock(&baseline->lock);
	return totals;
}

struct class_report class_report_since(struct baseline *baseline, struct cache_worker *worker,
				       unsigned class_number) {
	pthread_mutex_lock(&baseline->lock);
	struct class_report report = cache_class_report(worker, class_number);
	const struct class_report *earlier = &baseline->classes[class_number];
	report.stored -= earlier->stored;
	report.evicted -= earlier->evicted;
	report.evicted_with_ttl -= earlier->evicted_with_ttl;
	report.reclaimed -= earlier->reclaimed;
	report.out_of_memory -= earlier->out_of_memory;
	pthread_mutex_unlock(&baseline->lock);
	return report;
}

struct pool_report pool_report_since(struct baseline *baseline, struct cache *cache,
				     unsigned pool) {
	pthread_mutex_lock(&baseline->lock);
	struct pool_report report = cache_pool_report(cache, pool);
	const struct pool_report *earlier = &baseline->pools[pool];
	report.evicted -= earlier->evicted;
	report.out_of_memory -= earlier->out_of_memory;
	report.rule_warnings -= earlier->rule_warnings;
	report.rule_rejections -= earlier->rule_rejections;
	pthread_mutex_unlock(&baseline->lock);
	return report;
}
