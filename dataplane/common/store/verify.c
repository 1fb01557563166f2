// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/verify.h"

#include "common/base/parallel.h"
#include "common/store/reader.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#define BUCKETS_PER_PIECE 4096
#define PREFETCH_BUCKETS 4
#define SOUND FINDING_COUNT

struct walk {
	struct verification *verification;
	const struct store *store;
	uint32_t bucket_count;
	pthread_mutex_t lock; // over the verification's report and leftovers
};

static struct page_entry label_of(const struct store *store, const void *chunk) {
	return store->page_table[store_page_of(store, chunk)];
}

// 0 for a page that holds no items.
static uint32_t item_chunk_bytes(const struct store *store, struct page_entry label) {
	if (label.use == PAGE_FREE || label.use >= CLASS_LIMIT)
		return 0;
	uint32_t bytes = store->header->class_chunk_bytes[label.use];
	return bytes != 0 ? bytes : store->geometry.link_bytes;
}

static bool starts_item_chunk(const struct store *store, const void *address) {
	uint32_t chunk_bytes = address ? item_chunk_bytes(store, label_of(store, address)) : 0;
	if (chunk_bytes == 0)
		return false;
	uint32_t within_page =
		(uint32_t)(store_offset_of(store, address) & (store_page_bytes(store) - 1));
	return within_page % chunk_bytes == 0 &&
	       within_page + chunk_bytes <= store_page_bytes(store);
}

// False if something else has reached the chunk already.
static bool claim(const struct walk *walk, const void *chunk) {
	uint32_t line = store_line_of(walk->store, chunk);
	uint64_t bit = 1ULL << line % 64;
	return !(atomic_fetch_or_explicit(&walk->verification->reached[line / 64], bit,
					  memory_order_relaxed) &
		 bit);
}

static bool item_fits(const struct store *store, const struct item *item) {
	struct page_entry label = label_of(store, item);
	bool in_chained_class = store->header->class_chunk_bytes[label.use] == 0;
	if (item->key_bytes == 0 || item->key_bytes > KEY_LIMIT_BYTES ||
	    in_chained_class != !!(item->shape & SHAPE_CHAINED))
		return false;
	if ((item->shape & SHAPE_GUARD) && item_value_bytes(item) != sizeof(struct guard))
		return false;
	if (!in_chained_class)
		return item_total_bytes(item) <= item_chunk_bytes(store, label);
	return item_total_bytes(item) > store->geometry.link_bytes &&
	       item_value_bytes(item) <= VALUE_LIMIT_BYTES;
}

static bool share_a_slab(const struct store *store, const void *one, const void *other) {
	return label_of(store, one).use == label_of(store, other).use &&
	       (label_of(store, one).pool == label_of(store, other).pool ||
		store->header->prefix_count == 0);
}

static bool claim_chain(const struct walk *walk, const struct item *item) {
	const struct store *store = walk->store;
	struct value_cursor cursor = value_cursor_start(store, item);
	while (cursor.later_bytes > 0) {
		const struct link *link = link_at(store, cursor.next_line);
		if (!starts_item_chunk(store, link) || !share_a_slab(store, link, item) ||
		    !claim(walk, link))
			return false;
		value_cursor_advance(&cursor, cursor.length);
	}
	return *cursor.next_line == 0;
}

// A guard stands only beside a value that is deleted or awaits a fill: entry_open() removes dead
// ones. Beside any other, a set had not yet removed the guard or a delete had not yet hidden the
// value, and neither was acknowledged.
static bool guard_is_leftover(const struct store *store, const struct item *guard, uint64_t hash) {
	const struct item *value = index_find(store, item_key(guard), hash, KIND_VALUE).item;
	return value != NULL && !(item_state(value) & STATE_DELETED) && !item_awaits_fill(value);
}

static enum verify_finding check_slot(const struct walk *walk, const union slot *slot,
				      uint32_t position) {
	const struct store *store = walk->store;
	const struct item *item = word_item(store, slot_load(slot));
	if (!starts_item_chunk(store, item))
		return FINDING_bad_offset;
	if (!item_fits(store, item))
		return FINDING_bad_item;
	uint64_t hash = store_hash(store, item_key(item));
	if (hash_tag(hash) != word_tag(slot_load(slot)))
		return FINDING_bad_key;
	struct index_match first =
		index_find(store, item_key(item), hash, item->shape & SHAPE_GUARD);
	if (index_position(hash, walk->bucket_count) != position)
		return first.item == item ? FINDING_split_leftover : FINDING_bad_key;
	if (first.slot != slot)
		return FINDING_duplicate_key;
	if (item_serial(item) < 2 || item_serial(item) >= store->header->serial_high_water)
		return FINDING_bad_serial;
	if ((item->shape & SHAPE_GUARD) && guard_is_leftover(store, item, hash))
		return FINDING_guard_leftover;
	if (!claim(walk, item))
		return FINDING_bad_offset;
	return (item->shape & SHAPE_CHAINED) && !claim_chain(walk, item) ? FINDING_bad_chain
									 : SOUND;
}

static void note_finding(struct walk *walk, enum verify_finding finding, const union slot *slot) {
	pthread_mutex_lock(&walk->lock);
	walk->verification->report.findings[finding]++;
	if (finding == FINDING_split_leftover || finding == FINDING_guard_leftover)
		buffer_append(&walk->verification->leftovers,
			      (struct span){(const char *)&slot, sizeof(void *)});
	pthread_mutex_unlock(&walk->lock);
}

static const struct bucket *follow_overflow(struct walk *walk, const struct bucket *bucket,
					    unsigned depth) {
	if (bucket->overflow_line == 0)
		return NULL;
	const struct bucket *next = bucket_overflow(walk->store, bucket);
	if (next != NULL && depth < INDEX_CHAIN_LIMIT &&
	    label_of(walk->store, next).use == PAGE_OVERFLOW_BUCKETS && claim(walk, next))
		return next;
	note_finding(walk, FINDING_bad_overflow, NULL);
	return NULL;
}

static void check_chain(struct walk *walk, uint32_t position, struct verify_report *sums) {
	const struct bucket *bucket = index_bucket(walk->store, position);
	for (unsigned depth = 1; bucket != NULL; bucket = follow_overflow(walk, bucket, depth++))
		for (const union slot *slot = bucket->slots; slot < bucket->slots + BUCKET_SLOTS;
		     slot++) {
			if (slot_load(slot) >> SLOT_OFFSET_SHIFT == 0)
				continue;
			enum verify_finding finding = check_slot(walk, slot, position);
			if (finding != SOUND) {
				note_finding(walk, finding, slot);
				continue;
			}
			sums->items++;
			sums->item_bytes +=
				item_total_bytes(word_item(walk->store, slot_load(slot)));
		}
}

static void prefetch_bucket_items(const struct walk *walk, const struct bucket *bucket) {
	prefetch(bucket_overflow(walk->store, bucket));
	for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
		const struct item *item = word_item(walk->store, slot_load(&bucket->slots[i]));
		if (item == NULL)
			continue;
		prefetch(item);
		prefetch((const char *)item + CACHE_LINE_BYTES - 1);
		prefetch((const void *)&walk->verification
				 ->reached[store_line_of(walk->store, item) / 64]);
	}
}

static void check_buckets(void *context, uint64_t first, uint64_t end) {
	struct walk *walk = context;
	struct verify_report sums = {0};
	for (uint32_t position = (uint32_t)first; position < end; position++) {
		if (position + PREFETCH_BUCKETS < end)
			prefetch_bucket_items(
				walk, index_bucket(walk->store, position + PREFETCH_BUCKETS));
		check_chain(walk, position, &sums);
	}
	pthread_mutex_lock(&walk->lock);
	walk->verification->report.items += sums.items;
	walk->verification->report.item_bytes += sums.item_bytes;
	pthread_mutex_unlock(&walk->lock);
}

int verify_run(struct verification *verification, const struct store *store, unsigned thread_count,
	       struct error *error) {
	*verification =
		(struct verification){.store = store, .leftovers = buffer_growing(SIZE_MAX)};
	int status = verify_header(store, error);
	if (status < 0)
		return status;
	verification->reached = calloc(store->geometry.size_bytes / CACHE_LINE_BYTES / 64,
				       sizeof(*verification->reached));
	struct walk walk = {verification, store, index_bucket_count(store),
			    PTHREAD_MUTEX_INITIALIZER};
	if (verification->reached != NULL)
		parallel_for(thread_count, walk.bucket_count, BUCKETS_PER_PIECE, check_buckets,
			     &walk);
	if (verification->reached == NULL || verification->leftovers.overflowed)
		return error_set(error, -ENOMEM, "there is too little memory to check the store");
	return 0;
}

void verify_free(struct verification *verification) {
	free(verification->reached);
	verification->reached = NULL;
	buffer_free(&verification->leftovers);
}

int verify_check(const struct store *store, struct verify_report *report, struct error *error) {
	struct verification verification;
	int status = verify_run(&verification, store, 1, error);
	*report = verification.report;
	verify_free(&verification);
	return status;
}

uint64_t verify_damage(const struct verify_report *report) {
	uint64_t count = 0;
#define ADD_IF_DAMAGE(name, is_damage, help) \
	count += report->findings[FINDING_##name] * (is_damage);
	VERIFY_FINDINGS(ADD_IF_DAMAGE)
	return count;
}
