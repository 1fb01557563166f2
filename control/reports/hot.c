// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "reports/hot.h"

#include <math.h>
#include <stdlib.h>

// A key that was read once is forgotten after a little over four half-lives.
#define FORGOTTEN_BELOW_GETS 0.05

static struct span sample_key(const struct key_sample *sample) {
	return (struct span){sample->key, sample->key_bytes};
}

void hot_keys_collect(struct hot_keys *hot, struct lane *lane) {
	struct key_sample sample;
	// The ring's owner may refill it as fast as we empty it.
	for (size_t i = 0; i < SAMPLE_RING_SLOTS && lane_pop_sample(lane, &sample); i++) {
		struct sketch_claim claim =
			sketch_add(&hot->sketch, sample_key(&sample), sample.weight);
		if (claim.is_new)
			hot->samples[claim.slot] = sample;
		hot->gets += sample.weight;
	}
}

void hot_keys_fade(struct hot_keys *hot, uint64_t now_ms) {
	double elapsed_ms = hot->faded_at_ms > 0 ? (double)(now_ms - hot->faded_at_ms) : 0;
	double factor = exp2(-elapsed_ms / HOT_HALF_LIFE_MS);
	hot->faded_at_ms = now_ms;
	hot->window_ms = (hot->window_ms + elapsed_ms) * factor;
	if (hot->gets == 0)
		return;
	sketch_fade(&hot->sketch, factor, FORGOTTEN_BELOW_GETS);
	hot->gets = hot->gets * factor >= FORGOTTEN_BELOW_GETS ? hot->gets * factor : 0;
}

struct ranked_key {
	const struct key_sample *sample;
	double gets;
};

static int by_gets(const void *left, const void *right) {
	const struct ranked_key *first = left, *second = right;
	return (first->gets < second->gets) - (first->gets > second->gets);
}

static void print_rate(const struct hot_keys *hot, const struct stat_sink *sink, double gets) {
	stat_format(sink, "gets_per_second", "%.1f", 1000 * gets / MAX(hot->window_ms, 1));
}

void hot_keys_print(const struct hot_keys *hot, const struct stat_sink *sink) {
	struct ranked_key ranking[SKETCH_SLOTS];
	for (size_t i = 0; i < SKETCH_SLOTS; i++)
		ranking[i] = (struct ranked_key){&hot->samples[i], hot->sketch.slots[i].weight};
	qsort(ranking, SKETCH_SLOTS, sizeof(ranking[0]), by_gets);
	print_rate(hot, sink, hot->gets);
	for (size_t i = 0; i < HOT_KEYS_SHOWN && ranking[i].gets > 0; i++) {
		struct stat_scope scope;
		const struct stat_sink *row = stat_scope_open(&scope, sink, "%zu:", i + 1);
		stat_escaped(row, "key", sample_key(ranking[i].sample));
		stat_format(row, "share", "%.4f", ranking[i].gets / hot->gets);
		print_rate(hot, row, ranking[i].gets);
	}
}
