// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "stats/hot_keys.h"

#include <math.h>

// A key that was asked for once is forgotten after a little over four half-lives.
#define FORGOTTEN_BELOW_REQUESTS 0.05
// A burst that fills a lane leaves more samples than this, even of the longest keys.
#define SMALL_BATCH_SAMPLES 16
#define SMALL_BATCH_SHARE_LIMIT 0.01

// The weights keep doubling during a burst, so its last few samples stand for most of it. Their
// keys would look hot by chance, unless the samples shared their weight evenly. That is no help to
// a heavy sample that comes almost alone, just after its lane was emptied, so its weight is cut.
static double weight_of_each(const struct hot_keys *hot, double requests, double samples) {
	if (samples > SMALL_BATCH_SAMPLES)
		return requests / samples;
	return MIN(requests / samples, MAX(SMALL_BATCH_SHARE_LIMIT * hot->requests, 1));
}

void hot_keys_add(struct hot_keys *hot, enum sample_kind kind, const struct key_sample *batch,
		  size_t count) {
	double requests = 0, samples = 0;
	for (const struct key_sample *sample = batch; sample < batch + count; sample++) {
		if (sample_kind_of(sample->outcome) != kind)
			continue;
		requests += sample->weight;
		samples++;
	}
	if (samples == 0)
		return;
	hot->requests += requests;
	double weight = weight_of_each(hot, requests, samples);
	hot->weight += weight * samples;
	for (const struct key_sample *sample = batch; sample < batch + count; sample++) {
		if (sample_kind_of(sample->outcome) != kind)
			continue;
		size_t slot = sketch_add(&hot->sketch, sample_key(sample), weight).slot;
		memcpy(&hot->samples[slot], sample, SAMPLE_HEADER_BYTES + sample->key_bytes);
	}
}

void hot_keys_decay(struct hot_keys *hot, uint64_t now_ms) {
	double elapsed_ms = hot->decayed_at_ms > 0 ? (double)(now_ms - hot->decayed_at_ms) : 0;
	double factor = exp2(-elapsed_ms / HOT_HALF_LIFE_MS);
	hot->decayed_at_ms = now_ms;
	hot->window_ms = (hot->window_ms + elapsed_ms) * factor;
	if (hot->requests == 0)
		return;
	sketch_decay(&hot->sketch, factor, FORGOTTEN_BELOW_REQUESTS);
	hot->requests *= factor;
	hot->weight *= factor;
	if (hot->weight < FORGOTTEN_BELOW_REQUESTS / 2)
		hot->requests = hot->weight = 0;
}

static double rate_of(const struct hot_keys *hot, double requests) {
	return 1000 * requests / MAX(hot->window_ms, 1);
}

void hot_keys_print(const struct hot_keys *hot, const char *rate_name,
		    const struct stat_writer *writer) {
	struct ranked_slot ranking[SKETCH_SLOTS];
	for (size_t i = 0; i < SKETCH_SLOTS; i++)
		ranking[i] = (struct ranked_slot){i, hot->sketch.slots[i].weight};
	sketch_sort(ranking);
	stat_format(writer, rate_name, "%.1f", rate_of(hot, hot->requests));
	for (size_t i = 0; i < HOT_KEYS_SHOWN && ranking[i].score > 0; i++) {
		const struct key_sample *sample = &hot->samples[ranking[i].slot];
		double share = ranking[i].score / hot->weight;
		struct stat_scope scope;
		const struct stat_writer *row = stat_scope_open(&scope, writer, "%zu:", i + 1);
		stat_bytes(row, "key", sample_key(sample));
		stat_format(row, "share", "%.4f", share);
		stat_format(row, rate_name, "%.1f", rate_of(hot, share * hot->requests));
		stat_text(row, "client", peer_format_host(&sample->peer).text);
	}
}
