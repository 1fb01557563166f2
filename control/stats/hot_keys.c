// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/hot_keys.h"

#include <math.h>
#include <stdlib.h>

// A key that was read once is forgotten after a little over four half-lives.
#define FORGOTTEN_BELOW_GETS 0.05
// The most gets that a sample stands for while its ring is not full.
#define USUAL_WEIGHT_LIMIT 64

static struct span sample_key(const struct key_sample *sample) {
	return (struct span){sample->key, sample->key_bytes};
}

static void count_sample(struct hot_keys *hot, const struct key_sample *sample, double gets) {
	struct sketch_position position = sketch_add(&hot->sketch, sample_key(sample), gets);
	if (position.is_new)
		hot->samples[position.slot] = *sample;
	hot->attributed_gets += gets;
}

// While a lane's ring is full its reader takes no samples, and the next sample carries the weight
// of all the gets in between. Adding that weight to the sample's own key would make a random key
// look hot. So a full batch, which means that the load goes on, shares its weight evenly. In a
// shorter batch the burst is over, and the excess counts in the rate of gets but for no key.
void hot_keys_collect(struct hot_keys *hot, struct lane *lane) {
	struct key_sample batch[SAMPLE_RING_SLOTS];
	size_t count = 0;
	double gets = 0;
	for (; count < SAMPLE_RING_SLOTS && lane_pop_sample(lane, &batch[count]); count++)
		gets += batch[count].weight;
	for (size_t i = 0; i < count; i++)
		count_sample(hot, &batch[i],
			     count == SAMPLE_RING_SLOTS ? gets / SAMPLE_RING_SLOTS
							: MIN(batch[i].weight, USUAL_WEIGHT_LIMIT));
	hot->gets += gets;
}

void hot_keys_decay(struct hot_keys *hot, uint64_t now_ms) {
	double elapsed_ms = hot->decayed_at_ms > 0 ? (double)(now_ms - hot->decayed_at_ms) : 0;
	double factor = exp2(-elapsed_ms / HOT_HALF_LIFE_MS);
	hot->decayed_at_ms = now_ms;
	hot->window_ms = (hot->window_ms + elapsed_ms) * factor;
	if (hot->gets == 0)
		return;
	sketch_decay(&hot->sketch, factor, FORGOTTEN_BELOW_GETS);
	hot->gets *= factor;
	hot->attributed_gets *= factor;
	if (hot->attributed_gets < FORGOTTEN_BELOW_GETS / 2)
		hot->gets = hot->attributed_gets = 0;
}

struct ranked_key {
	const struct key_sample *sample;
	double gets;
};

static int by_gets(const void *left, const void *right) {
	const struct ranked_key *first = left, *second = right;
	return (first->gets < second->gets) - (first->gets > second->gets);
}

static void print_rate(const struct hot_keys *hot, const struct stat_writer *writer, double gets) {
	stat_format(writer, "gets_per_second", "%.1f", 1000 * gets / MAX(hot->window_ms, 1));
}

void hot_keys_print(const struct hot_keys *hot, const struct stat_writer *writer) {
	struct ranked_key ranking[SKETCH_SLOTS];
	for (size_t i = 0; i < SKETCH_SLOTS; i++)
		ranking[i] = (struct ranked_key){&hot->samples[i], hot->sketch.slots[i].weight};
	qsort(ranking, SKETCH_SLOTS, sizeof(ranking[0]), by_gets);
	print_rate(hot, writer, hot->gets);
	for (size_t i = 0; i < HOT_KEYS_SHOWN && ranking[i].gets > 0; i++) {
		struct stat_scope scope;
		const struct stat_writer *row = stat_scope_open(&scope, writer, "%zu:", i + 1);
		stat_bytes(row, "key", sample_key(ranking[i].sample));
		double share = ranking[i].gets / hot->attributed_gets;
		stat_format(row, "share", "%.4f", share);
		print_rate(hot, row, share * hot->gets);
	}
}
