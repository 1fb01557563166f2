// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/samples.h"

#include "cache/inspect.h"

_Static_assert(SAMPLE_WINDOW_MS == CACHE_TICK_MS, "the lanes are emptied at each tick");

void samples_start(struct samples *samples, struct cache *cache, struct watch *watch,
		   struct detail *detail) {
	samples->cache = cache;
	samples->watch = watch;
	samples->detail = detail;
	pthread_mutex_init(&samples->lock, NULL);
	samples_reset(samples);
}

static void collect_lane(void *context, struct lane *lane, bool is_data_plane) {
	struct samples *samples = context;
	struct key_sample *batch = samples->batch;
	size_t count = 0;
	while (count < LANE_SAMPLE_LIMIT && lane_pop_sample(lane, &batch[count]))
		count++;
	for (enum sample_kind kind = 0; kind < SAMPLE_KINDS; kind++)
		hot_keys_add(&samples->hot[kind], kind, batch, count);
	for (const struct key_sample *sample = batch; sample < batch + count; sample++) {
		traffic_add(&samples->traffic, sample);
		// The control plane's own threads have given these two every request already.
		if (is_data_plane && sample_kind_of(sample->outcome) == SAMPLE_READ) {
			detail_add(samples->detail, sample);
			watch_publish_read(samples->watch, sample, true);
		}
	}
}

static void lock_and_collect(struct samples *samples) {
	pthread_mutex_lock(&samples->lock);
	uint64_t now_ms = clock_steady_ms();
	for (size_t kind = 0; kind < SAMPLE_KINDS; kind++)
		hot_keys_decay(&samples->hot[kind], now_ms);
	cache_visit_lanes(samples->cache, collect_lane, samples);
	traffic_advance(&samples->traffic, now_ms);
}

void samples_collect(struct samples *samples) {
	lock_and_collect(samples);
	pthread_mutex_unlock(&samples->lock);
}

void samples_reset(struct samples *samples) {
	lock_and_collect(samples);
	traffic_reset(&samples->traffic, clock_steady_ms());
	pthread_mutex_unlock(&samples->lock);
}

void samples_print_hot(struct samples *samples, const struct stat_writer *writer) {
	struct stat_scope scope;
	lock_and_collect(samples);
	hot_keys_print(&samples->hot[SAMPLE_READ], "gets_per_second", writer);
	hot_keys_print(&samples->hot[SAMPLE_SET], "sets_per_second",
		       stat_scope_open(&scope, writer, "sets:"));
	hot_keys_print(&samples->hot[SAMPLE_DELETE], "deletes_per_second",
		       stat_scope_open(&scope, writer, "deletes:"));
	pthread_mutex_unlock(&samples->lock);
}

void samples_print_traffic(struct samples *samples, enum traffic_group group,
			   const struct stat_writer *writer) {
	lock_and_collect(samples);
	traffic_print(&samples->traffic, group, writer);
	pthread_mutex_unlock(&samples->lock);
}
