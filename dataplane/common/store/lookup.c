// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A hit costs two cache misses: the bucket and the item. All the keys go through one stage before
// any goes through the next, and each stage prefetches for the next. The CPU waits for memory about
// once a stage, however many keys there are, so a longer batch is cheaper for each key.
//
// Where speculative store bypass is off, as on most cloud hosts, a load waits for the address of
// every earlier store. So the stages store only into arrays, whose addresses are known at once.

#include "common/store/lookup.h"

// More keys than this at a time gain nothing, and their lines may leave the cache before their use.
#define STAGE_KEYS 128
// Every item has this much prefetched, before its size is known.
#define HEAD_PREFETCH_BYTES (2 * (size_t)CACHE_LINE_BYTES)
// And then up to this much. The CPU's own prefetcher follows a longer copy.
#define ITEM_PREFETCH_BYTES 1024

struct lookup_list {
	struct lookup *lookups[STAGE_KEYS];
	size_t count;
};

static inline void fetch_buckets(const struct store *store, struct lookup *lookup,
				 const struct lookup *end) {
	uint32_t bucket_count = index_bucket_count(store);
	for (; lookup < end; lookup++) {
		lookup->hash = store_hash(store, lookup->key);
		lookup->bucket = index_bucket(store, index_position(lookup->hash, bucket_count));
		prefetch(lookup->bucket);
	}
}

static inline void prefetch_head(const struct item *item) {
	prefetch(item);
	prefetch((const char *)item + CACHE_LINE_BYTES);
}

// Guesses each key's entry by its tag. A few keys are in their bucket's first overflow bucket. They
// get no guess, but that bucket is prefetched, and in a second pass their item.
static inline void fetch_items(const struct store *store, struct lookup *lookup,
			       const struct lookup *end) {
	struct lookup_list overflowed;
	overflowed.count = 0;
	for (; lookup < end; lookup++) {
		lookup->match = index_guess(store, lookup->bucket, lookup->hash);
		if (LIKELY(lookup->match.item != NULL)) {
			prefetch_head(lookup->match.item);
		} else if ((lookup->bucket = bucket_overflow(store, lookup->bucket)) != NULL) {
			prefetch(lookup->bucket);
			overflowed.lookups[overflowed.count++] = lookup;
		}
	}
	for (size_t i = 0; i < overflowed.count; i++) {
		lookup = overflowed.lookups[i];
		const struct item *item = index_guess(store, lookup->bucket, lookup->hash).item;
		if (item != NULL)
			prefetch_head(item);
	}
}

static inline void prefetch_rest(const struct item *item) {
	const char *end = item_value_start(item) + item->value_bytes;
	const char *line =
		(const char *)item - (uintptr_t)item % CACHE_LINE_BYTES + HEAD_PREFETCH_BYTES;
	if (LIKELY(end <= line))
		return;
	for (end = MIN(end, (const char *)item + ITEM_PREFETCH_BYTES); line < end;
	     line += CACHE_LINE_BYTES)
		prefetch(line);
}

static __attribute__((noinline, flatten)) void search(const struct reader *reader,
						      struct lookup *lookup) {
	lookup->match = index_find(reader->store, lookup->key, lookup->hash, KIND_VALUE);
	const struct item *item = lookup->match.item;
	lookup->item = item != NULL && reader_sees_live(reader, item) ? item : NULL;
}

// Compares each guess's key. A right guess cannot be too old, since its slot was loaded after the
// request came (invariant 2). The other keys are searched for in the ordinary way, and last, since
// their items were the last to be prefetched.
static inline void confirm(const struct reader *reader, struct lookup *lookup,
			   const struct lookup *end) {
	uint64_t first_live_serial = reader_first_live_serial(reader);
	uint32_t now_s = reader->now_s;
	struct lookup_list unconfirmed;
	unconfirmed.count = 0;
	for (; lookup < end; lookup++) {
		const struct item *item = lookup->match.item;
		if (LIKELY(item_answers_to(item, lookup->key, KIND_VALUE) &&
			   item_is_live(item, now_s, first_live_serial))) {
			prefetch_rest(item);
			lookup->item = item;
		} else {
			unconfirmed.lookups[unconfirmed.count++] = lookup;
		}
	}
	for (size_t i = 0; i < unconfirmed.count; i++)
		search(reader, unconfirmed.lookups[i]);
}

HOT_LOOP void lookups_find(const struct reader *reader, struct lookup *lookups, size_t count) {
	// A copy that nothing else can write, so that its fields may stay in registers.
	const struct store store = *reader->store;
	for (size_t done = 0; done < count; done += STAGE_KEYS) {
		struct lookup *first = lookups + done,
			      *end = lookups + MIN(count, done + STAGE_KEYS);
		fetch_buckets(&store, first, end);
		fetch_items(&store, first, end);
		confirm(reader, first, end);
	}
}

// One key has no others to overlap with, so it needs no stages.
struct lookup lookup_of(const struct reader *reader, struct span key) {
	struct lookup lookup = {key, .hash = store_hash(reader->store, key)};
	search(reader, &lookup);
	return lookup;
}

const struct item *lookup_get(struct reader *reader, struct span key) {
	struct lookup lookup = lookup_of(reader, key);
	lookup_record(reader, &lookup);
	return lookup.item;
}

size_t lookups_of_words(const struct reader *reader, struct span keys, struct lookup *lookups) {
	struct span words[LOOKUP_BATCH];
	size_t count = span_take_words(&keys, words, LOOKUP_BATCH);
	for (size_t i = 0; i < count; i++)
		lookups[i].key = words[i];
	if (count == 1)
		lookups[0] = lookup_of(reader, words[0]);
	else
		lookups_find(reader, lookups, count);
	return count;
}

bool lookup_has_open_lease(const struct reader *reader, const struct lookup *lookup) {
	return reader_sees_open_lease(
		reader, index_find(reader->store, lookup->key, lookup->hash, KIND_GUARD).item);
}

bool lookup_lease(struct reader *reader, const struct lookup *lookup, struct lease_answer *answer) {
	if (lookup_is_filled(lookup)) {
		lookup_record(reader, lookup);
		*answer = (struct lease_answer){0, lookup->item};
		return true;
	}
	if (!item_has_meta_lease(lookup->item) && !lookup_has_open_lease(reader, lookup))
		return false;
	const struct item *value = lookup->match.item;
	COUNT(reader->counters, lease_waits);
	reader_count_miss(reader, lookup->key, lookup->hash, value);
	access_note_miss(reader, lookup->hash, value);
	*answer = (struct lease_answer){LEASE_TOKEN_WAIT, reader_stale_value(reader, value)};
	return true;
}
