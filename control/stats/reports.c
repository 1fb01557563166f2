// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/state.h"

#include <stdlib.h>

struct reports *reports_create(void) {
	struct reports *reports = calloc(1, sizeof(*reports));
	if (reports == NULL)
		return NULL;
	pthread_mutex_init(&reports->baseline.lock, NULL);
	pthread_mutex_init(&reports->hot_lock, NULL);
	evictions_init(&reports->evictions);
	return reports;
}

void reports_destroy(struct reports *reports) {
	free(reports);
}

void reports_start(struct reports *reports, struct cache *cache, const struct server_facts *facts) {
	reports->cache = cache;
	reports->facts = *facts;
	reports->started_ms = clock_steady_ms();
	baseline_start(&reports->baseline, cache);
	hot_keys_fade(&reports->hot, reports->started_ms);
}

void reports_note_eviction(void *reports, struct span key) {
	evictions_note(&((struct reports *)reports)->evictions, key);
}

void reports_reset(struct reports *reports, struct cache_worker *worker) {
	baseline_reset(&reports->baseline, worker);
	evictions_reset(&reports->evictions);
}

static void collect_samples(void *hot, struct lane *lane, bool is_data_plane UNUSED) {
	hot_keys_collect(hot, lane);
}

void reports_tick(struct reports *reports) {
	pthread_mutex_lock(&reports->hot_lock);
	hot_keys_fade(&reports->hot, clock_steady_ms());
	cache_visit_lanes(reports->cache, collect_samples, &reports->hot);
	pthread_mutex_unlock(&reports->hot_lock);
}

void stats_hot(struct reports *reports, const struct report_turn *turn) {
	reports_tick(reports);
	pthread_mutex_lock(&reports->hot_lock);
	hot_keys_print(&reports->hot, turn->sink);
	pthread_mutex_unlock(&reports->hot_lock);
}
