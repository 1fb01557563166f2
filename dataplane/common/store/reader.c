// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/reader.h"

#include "common/base/assertions.h"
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

// A hit costs two cache misses: the bucket and the item. A batch takes all its keys through one
// stage before the next, and prefetches for the next as it goes, so that their misses overlap.
//
// Where speculative store bypass is off, as on most cloud hosts, a load waits for the address of
// every earlier store. So the stages that follow pointers store only into arrays, whose addresses
// are known at once, and the marks and counts come last.
struct stages {
	uint64_t hashes[LOOKUP_BATCH];
	struct bucket *buckets[LOOKUP_BATCH];
	struct index_match *matches;
};

static inline void fetch_buckets(const struct store *store, const struct span *keys, size_t count,
				 struct stages *stages) {
	uint32_t bucket_count = index_bucket_count(store);
	for (size_t i = 0; i < count; i++) {
		uint64_t hash = store_hash(store, keys[i]);
		struct bucket *bucket = index_bucket(store, index_position(hash, bucket_count));
		prefetch(bucket);
		stages->hashes[i] = hash;
		stages->buckets[i] = bucket;
	}
}

// Guesses the key's entry by its tag. False if no slot of the bucket has the tag.
static inline bool fetch_item(const struct store *store, struct stages *stages, size_t i) {
	struct index_match guess = index_guess(store, stages->buckets[i], stages->hashes[i]);
	stages->matches[i] = guess;
	if (guess.item == NULL)
		return false;
	prefetch(guess.item);
	prefetch((const char *)guess.item + CACHE_LINE_BYTES);
	return true;
}

// A few keys are in their bucket's first overflow bucket, which gets a second pass. Keys further
// down a chain are rare, and are left to confirm().
static inline void fetch_items(const struct store *store, size_t count, struct stages *stages) {
	uint32_t in_overflow = 0;
	for (size_t i = 0; i < count; i++)
		if (UNLIKELY(!fetch_item(store, stages, i))) {
			stages->buckets[i] = bucket_overflow(store, stages->buckets[i]);
			prefetch(stages->buckets[i]);
			in_overflow |= (uint32_t)(stages->buckets[i] != NULL) << i;
		}
	for (; in_overflow != 0; in_overflow &= in_overflow - 1)
		fetch_item(store, stages, (size_t)__builtin_ctz(in_overflow));
}

static __attribute__((noinline, flatten)) struct index_match
search_in_full(const struct store *store, struct span key, uint64_t hash) {
	return index_find(store, key, hash, KIND_VALUE);
}

// Compares each guess's key, and searches in the ordinary way where the guess was wrong. A right
// guess cannot be too old, since its slot was loaded after the request came (invariant 2).
static inline void confirm(const struct reader *reader, const struct span *keys, size_t count,
			   struct stages *stages, const struct item **items) {
	uint64_t first_serial = reader_first_live_serial(reader);
	uint32_t now_s = reader->now_s;
	for (size_t i = 0; i < count; i++) {
		if (UNLIKELY(!item_answers_to(stages->matches[i].item, keys[i], KIND_VALUE)))
			stages->matches[i] =
				search_in_full(reader->store, keys[i], stages->hashes[i]);
		const struct item *item = stages->matches[i].item;
		items[i] = LIKELY(item != NULL && item_is_live(item, now_s, first_serial)) ? item
											   : NULL;
	}
}

static inline void record(struct reader *reader, const struct span *keys, size_t count,
			  const struct index_match *matches, const struct item *const *items) {
	for (size_t i = 0; i < count; i++) {
		if (LIKELY(items[i] != NULL)) {
			reader_mark(matches[i].slot);
			reader_count_hit(reader, items[i]);
		} else {
			reader_count_miss(reader, keys[i], matches[i].item);
		}
	}
}

static inline void find(const struct reader *reader, const struct span *keys, size_t count,
			struct index_match *matches, const struct item **items) {
	DEBUG_ASSERT(count <= LOOKUP_BATCH);
	// A copy that nothing else can write, so that its fields may stay in registers.
	const struct store store = *reader->store;
	struct stages stages;
	stages.matches = matches;
	fetch_buckets(&store, keys, count, &stages);
	fetch_items(&store, count, &stages);
	confirm(reader, keys, count, &stages, items);
}

// Most gets over TCP have one key. It has no others to overlap with, so it needs no stages.
static inline const struct item *find_one(const struct reader *reader, struct span key,
					  uint64_t hash, struct index_match *match) {
	*match = index_find(reader->store, key, hash, KIND_VALUE);
	return match->item != NULL && reader_sees_live(reader, match->item) ? match->item : NULL;
}

__attribute__((flatten)) void reader_find_batch(const struct reader *reader,
						struct lookups *lookups, size_t count) {
	if (count == 1)
		lookups->items[0] =
			find_one(reader, lookups->keys[0],
				 store_hash(reader->store, lookups->keys[0]), lookups->matches);
	else
		find(reader, lookups->keys, count, lookups->matches, lookups->items);
}

void reader_record_batch(struct reader *reader, const struct lookups *lookups, size_t count) {
	record(reader, lookups->keys, count, lookups->matches, lookups->items);
}

__attribute__((flatten)) void reader_get_batch(struct reader *reader, const struct span *keys,
					       size_t count, const struct item **items) {
	struct index_match matches[LOOKUP_BATCH];
	find(reader, keys, count, matches, items);
	record(reader, keys, count, matches, items);
}

__attribute__((flatten)) const struct item *reader_get(struct reader *reader, struct span key,
						       uint64_t hash) {
	struct index_match match;
	const struct item *item = find_one(reader, key, hash, &match);
	record(reader, &key, 1, &match, &item);
	return item;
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

bool reader_lease_get(struct reader *reader, struct span key, uint64_t hash,
		      struct lease_answer *answer) {
	struct index_match value = index_find(reader->store, key, hash, KIND_VALUE);
	bool live = value.item != NULL && reader_sees_live(reader, value.item);
	if (live && !item_awaits_fill(value.item)) {
		reader_mark(value.slot);
		reader_count_hit(reader, value.item);
		*answer = (struct lease_answer){0, value.item};
		return true;
	}
	if (!(live && item_has_meta_lease(value.item)) &&
	    !reader_sees_open_lease(reader, index_find(reader->store, key, hash, KIND_GUARD).item))
		return false;
	COUNT(reader->counters, lease_waits);
	reader_count_miss(reader, key, value.item);
	*answer = (struct lease_answer){LEASE_TOKEN_WAIT, reader_stale_value(reader, value.item)};
	return true;
}
