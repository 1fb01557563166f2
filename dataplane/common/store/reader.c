// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/reader.h"

#include "common/store/ghost.h"

void reader_init(struct reader *reader, const struct store *store, struct lane *lane) {
	*reader = (struct reader){
		.store = store,
		.lane = lane,
		.counters = &lane->counters,
		.random_state = clock_steady_ns(),
	};
	for (size_t kind = 0; kind < SAMPLE_KINDS; kind++)
		reader->samplers[kind] = (struct sampler){
			.countdown = 1,
			.weight = 1,
			.usual_weight = 1,
			.random_state = random_next(&reader->random_state),
		};
	reader_refresh(reader);
}

void reader_start_sample_window(struct reader *reader) {
	for (size_t kind = 0; kind < SAMPLE_KINDS; kind++)
		sampler_start_window(&reader->samplers[kind], reader->lane,
				     reader->now_ms - reader->window_began_ms);
	reader->window_began_ms = reader->now_ms;
}

void reader_describe(const struct reader *reader, struct span key, enum key_outcome outcome,
		     const struct item *item, struct key_sample *sample) {
	memset(sample, 0, SAMPLE_HEADER_BYTES);
	sample->peer = reader_peer(reader);
	sample->weight = 1;
	sample->outcome = (uint8_t)outcome;
	sample->key_bytes = (uint8_t)MIN(key.length, KEY_LIMIT_BYTES);
	memcpy(sample->key, key.data, sample->key_bytes);
	if (item == NULL)
		return;
	struct page_entry page = store_page_entry(reader->store, item);
	sample->class_number = (uint8_t)MIN(page.use, CLASS_LIMIT - 1);
	sample->value_bytes = item_value_bytes(item);
}

__attribute__((noinline)) void reader_sample(struct reader *reader, struct span key,
					     enum key_outcome outcome, const struct item *item) {
	enum sample_kind kind = sample_kind_of(outcome);
	struct key_sample sample;
	reader_describe(reader, key, outcome, item, &sample);
	if (kind == SAMPLE_READ && reader->client.on_read != NULL)
		reader->client.on_read(reader->client.context, &sample);
	if (reader->samplers[kind].countdown == 0)
		sampler_take(&reader->samplers[kind], reader->lane, &sample);
}

// Kept out of the batches' loops, which are laid out for hits.
__attribute__((noinline, flatten)) void reader_count_miss(struct reader *reader, struct span key,
							  uint64_t hash, const struct item *found) {
	uint8_t pool = store_pool_of(reader->store, key);
	COUNT(reader->counters, get_misses);
	counter_add(&reader->counters->pool_misses[pool], 1);
	enum key_outcome outcome = KEY_MISS;
	if (found == NULL) {
		ghost_note_miss(reader->store, pool, hash);
	} else if (!(item_state(found) & STATE_DELETED)) {
		if (reader_sees_flushed(reader, found)) {
			COUNT(reader->counters, get_flushed);
			outcome = KEY_FLUSHED;
		} else if (reader_sees_dead(reader, found)) {
			COUNT(reader->counters, get_expired);
			outcome = KEY_EXPIRED;
		}
	}
	reader_note_request(reader, key, outcome, NULL);
}

bool reader_sees_open_lease(const struct reader *reader, const struct item *guard) {
	return guard != NULL && (item_state(guard) & STATE_WON) &&
	       !reader_sees_dead(reader, guard) &&
	       reader->now_ms < item_guard(guard).lease_until_ms;
}

const struct item *reader_stale_value(const struct reader *reader, const struct item *value) {
	bool offered = value != NULL && !reader_sees_dead(reader, value) &&
		       !(value->shape & SHAPE_PLACEHOLDER);
	return offered ? value : NULL;
}
