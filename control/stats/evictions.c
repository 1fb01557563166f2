// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/evictions.h"

#include <sched.h>

void evictions_init(struct evictions *evictions) {
	for (size_t i = 0; i < EVICTION_STRIPES; i++)
		pthread_mutex_init(&evictions->stripes[i].lock, NULL);
}

void evictions_note(struct evictions *evictions, struct span key) {
	struct eviction_stripe *stripe =
		&evictions->stripes[(unsigned)sched_getcpu() % EVICTION_STRIPES];
	pthread_mutex_lock(&stripe->lock);
	census_count(&stripe->census, key, &(struct census_figures){.evicted = 1});
	pthread_mutex_unlock(&stripe->lock);
}

void evictions_merge_into(struct evictions *evictions, struct census *census) {
	for (size_t i = 0; i < EVICTION_STRIPES; i++) {
		struct eviction_stripe *stripe = &evictions->stripes[i];
		pthread_mutex_lock(&stripe->lock);
		if (stripe->census.total.evicted > 0)
			census_merge(census, &stripe->census);
		pthread_mutex_unlock(&stripe->lock);
	}
}

void evictions_reset(struct evictions *evictions) {
	for (size_t i = 0; i < EVICTION_STRIPES; i++) {
		struct eviction_stripe *stripe = &evictions->stripes[i];
		pthread_mutex_lock(&stripe->lock);
		if (stripe->census.total.evicted > 0)
			memset(&stripe->census, 0, sizeof(stripe->census));
		pthread_mutex_unlock(&stripe->lock);
	}
}
