// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/reader.h"

#include "common/base/random.h"
#include "common/store/ghost.h"

// The number of gets between two samples is random, or periodic traffic could hide a hot key.
#define SAMPLE_GAP_LIMIT 64
// While the ring of samples is full, that number doubles at each try, up to about this.
#define SAMPLE_BACKOFF_LIMIT 4096
#define SAMPLE_WEIGHT_LIMIT (1U << 20)

void reader_init(struct reader *reader, const struct store *store, struct lane *lane) {
	*reader = (struct reader){
		.store = store,
		.lane = lane,
		.counters = &lane->counters,
		.sample_countdown = 1,
		.sample_weight = 1,
		.random_state = clock_steady_ns(),
	};
	reader_refresh(reader);
}

__attribute__((noinline)) void reader_sample(struct reader *reader, struct span key) {
	if (lane_push_sample(reader->lane, key, reader->sample_weight))
		reader->sample_weight = 0;
	uint32_t gap = 1 + (uint32_t)random_below(&reader->random_state, SAMPLE_GAP_LIMIT) +
		       MIN(reader->sample_weight, SAMPLE_BACKOFF_LIMIT);
	reader->sample_countdown = gap;
	reader->sample_weight = MIN(reader->sample_weight + gap, SAMPLE_WEIGHT_LIMIT);
}

// Kept out of the batches' loops, which are laid out for hits.
__attribute__((noinline, flatten)) void reader_count_miss(struct reader *reader, struct span key,
							  const struct item *found) {
	uint8_t pool = store_pool_of(reader->store, key);
	COUNT(reader->counters, get_misses);
	counter_add(&reader->counters->pool_misses[pool], 1);
	if (found == NULL) {
		ghost_note_miss(reader->store, pool, store_hash(reader->store, key));
	} else if (!(item_state(found) & STATE_DELETED)) {
		if (reader_sees_flushed(reader, found))
			COUNT(reader->counters, get_flushed);
		else if (reader_sees_dead(reader, found))
			COUNT(reader->counters, get_expired);
	}
	if (--reader->sample_countdown == 0)
		reader_sample(reader, key);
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
