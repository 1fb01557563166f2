// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/store/verify.h"

#include "common/base/parallel.h"
#include "common/store/file.h"
#include "common/store/reader.h"

#include <errno.h>
#include <stdlib.h>

#define BUCKETS_PER_PIECE 4096
#define NO_FINDING FINDING_COUNT
// An item has 56 bits for its serial, and deadlines have 32 for their seconds.
#define SERIAL_LIMIT (1ULL << 55)
#define CLOCK_LIMIT_MS (1000ULL << 31)

// The number of the chained class, or 0 if the table is unsound.
static unsigned count_classes(const struct store *store) {
	const uint32_t *sizes = store->header->class_chunk_bytes;
	uint32_t previous = CACHE_LINE_BYTES - 1;
	unsigned number = 1;
	for (; number < CLASS_LIMIT - 1 && sizes[number] > previous && sizes[number] % 4 == 0;
	     number++)
		previous = sizes[number];
	return sizes[number] == 0 && previous == store->geometry.chunk_limit_bytes ? number : 0;
}

static bool page_table_is_sound(const struct store *store, unsigned class_count) {
	for (uint32_t page = 0; page < store->geometry.page_count; page++) {
		struct page_entry entry = store->page_table[page];
		if (entry.pool >= POOL_LIMIT ||
		    (entry.use > class_count && entry.use < PAGE_RETIRED) ||
		    (!geometry_has_page(&store->geometry, page) && entry.use != PAGE_FREE &&
		     entry.use != PAGE_RETIRED))
			return false;
	}
	return true;
}

static bool directory_is_sound(const struct store *store) {
	if (store->header->bucket_count != index_bucket_count(store))
		return false;
	bool *listed = calloc(store->geometry.page_count, sizeof(*listed));
	bool sound = listed != NULL;
	for (uint32_t i = 0; sound && i < index_segment_count(store); i++) {
		uint32_t page = store->directory[i];
		sound = page < store->geometry.page_count && !listed[page] &&
			store->page_table[page].use == PAGE_INDEX_SEGMENT;
		if (sound)
			listed[page] = true;
	}
	free(listed);
	return sound;
}

// Checks everything in front of the pages, which the walk then relies on. NULL if all is well.
static const char *unsound_part(const struct store *store) {
	const struct store_header *header = store->header;
	unsigned class_count = count_classes(store);
	if (class_count == 0)
		return "table of size classes";
	if (header->serial_high_water < 2 || header->serial_high_water > SERIAL_LIMIT ||
	    header->flushed_below_serial > header->serial_high_water)
		return "count of writes";
	if (header->heartbeat_ms < 1000 || header->heartbeat_ms > CLOCK_LIMIT_MS ||
	    (store_clock_is_current(store) && store_now_ms(store) > CLOCK_LIMIT_MS))
		return "clock";
	if (!page_table_is_sound(store, class_count))
		return "page table";
	return directory_is_sound(store) ? NULL : "index directory";
}

// 0 for a page that holds no items.
static uint32_t item_chunk_bytes(const struct store *store, struct page_entry entry) {
	if (entry.use == PAGE_FREE || entry.use >= CLASS_LIMIT)
		return 0;
	uint32_t bytes = store->header->class_chunk_bytes[entry.use];
	return bytes != 0 ? bytes : store->geometry.link_bytes;
}

static bool starts_item_chunk(const struct store *store, const void *address) {
	uint32_t chunk_bytes =
		address ? item_chunk_bytes(store, store_page_entry(store, address)) : 0;
	if (chunk_bytes == 0)
		return false;
	uint32_t within_page =
		(uint32_t)(store_offset_of(store, address) & (store_page_bytes(store) - 1));
	return within_page % chunk_bytes == 0 &&
	       within_page + chunk_bytes <= store_page_bytes(store);
}

// Notes that the walk has reached a chunk. False if it had already: two things lead to the chunk.
static bool reach(const struct verification *verification, const void *chunk) {
	return line_set_add(verification->reached, store_line_of(verification->store, chunk));
}

bool verify_item_fits(const struct store *store, const struct item *item) {
	struct page_entry entry = store_page_entry(store, item);
	bool in_chained_class = store->header->class_chunk_bytes[entry.use] == 0;
	if (item->key_bytes == 0 || item->key_bytes > KEY_LIMIT_BYTES ||
	    in_chained_class != !!(item->shape & SHAPE_CHAINED))
		return false;
	if ((item->shape & SHAPE_GUARD) && item_value_bytes(item) != sizeof(struct guard))
		return false;
	if (!in_chained_class)
		return item_total_bytes(item) <= item_chunk_bytes(store, entry);
	return item_total_bytes(item) > store->geometry.link_bytes &&
	       item_value_bytes(item) <= VALUE_LIMIT_BYTES;
}

static bool share_a_slab(const struct store *store, const void *one, const void *other) {
	return store_page_entry(store, one).use == store_page_entry(store, other).use &&
	       (store_page_entry(store, one).pool == store_page_entry(store, other).pool ||
		store->header->prefix_count == 0);
}

static bool reach_chain(const struct verification *verification, const struct item *item) {
	const struct store *store = verification->store;
	struct value_cursor cursor = value_cursor_start(store, item);
	while (cursor.later_bytes > 0) {
		const struct link *link = link_at(store, cursor.next_line);
		if (!starts_item_chunk(store, link) || !share_a_slab(store, link, item) ||
		    !reach(verification, link))
			return false;
		value_cursor_advance(&cursor, cursor.length);
	}
	return *cursor.next_line == 0;
}

// A finished write leaves a guard only beside a value that is deleted or awaits a fill, or beside
// none. Beside any other value, the kill came before a set had removed the guard or before a delete
// had hidden the value. Neither was acknowledged, so the guard may be dropped.
static bool guard_is_leftover(const struct store *store, const struct item *guard, uint64_t hash) {
	const struct item *value = index_find(store, item_key(guard), hash, KIND_VALUE).item;
	return value != NULL && !(item_state(value) & STATE_DELETED) && !item_awaits_fill(value);
}

static enum verify_finding check_slot(const struct verification *verification,
				      const union slot *slot, uint32_t position) {
	const struct store *store = verification->store;
	const struct item *item = word_item(store, slot_load(slot));
	if (!starts_item_chunk(store, item))
		return FINDING_bad_offset;
	if (!verify_item_fits(store, item))
		return FINDING_bad_item;
	uint64_t hash = store_hash(store, item_key(item));
	if (hash_tag(hash) != word_tag(slot_load(slot)))
		return FINDING_bad_key;
	struct index_match first =
		index_find(store, item_key(item), hash, item->shape & SHAPE_GUARD);
	if (index_position(hash, verification->bucket_count) != position)
		return first.item == item ? FINDING_split_leftover : FINDING_bad_key;
	if (first.slot != slot)
		return FINDING_duplicate_key;
	if (item_serial(item) < 2 || item_serial(item) >= store->header->serial_high_water)
		return FINDING_bad_serial;
	if ((item->shape & SHAPE_GUARD) && guard_is_leftover(store, item, hash))
		return FINDING_guard_leftover;
	if (!reach(verification, item))
		return FINDING_bad_offset;
	return (item->shape & SHAPE_CHAINED) && !reach_chain(verification, item) ? FINDING_bad_chain
										 : NO_FINDING;
}

static void note_finding(struct verification *verification, enum verify_finding finding,
			 const union slot *slot) {
	pthread_mutex_lock(&verification->lock);
	verification->report.findings[finding]++;
	if (finding == FINDING_split_leftover || finding == FINDING_guard_leftover)
		buffer_append(&verification->leftovers,
			      (struct span){(const char *)&slot, sizeof(void *)});
	pthread_mutex_unlock(&verification->lock);
}

// False if it had a finding.
static bool check_slots(struct verification *verification, const struct bucket *bucket,
			uint32_t position, struct verify_report *sums) {
	bool clean = true;
	for (const union slot *slot = bucket->slots; slot < bucket->slots + BUCKET_SLOTS; slot++) {
		if (slot_load(slot) >> SLOT_OFFSET_SHIFT == 0)
			continue;
		enum verify_finding finding = check_slot(verification, slot, position);
		if (finding != NO_FINDING) {
			note_finding(verification, finding, slot);
			clean = false;
			continue;
		}
		sums->items++;
		sums->item_bytes +=
			item_total_bytes(word_item(verification->store, slot_load(slot)));
	}
	return clean;
}

static bool check_chain(struct verification *verification, uint32_t position,
			struct verify_report *sums) {
	const struct store *store = verification->store;
	const struct bucket *bucket = index_bucket(store, position);
	if (!reach(verification, bucket))
		return true;
	bool clean = check_slots(verification, bucket, position, sums);
	for (unsigned depth = 1; bucket->overflow_line != 0; depth++) {
		bucket = bucket_overflow(store, bucket);
		if (bucket == NULL || depth == INDEX_CHAIN_LIMIT ||
		    store_page_entry(store, bucket).use != PAGE_OVERFLOW_BUCKETS ||
		    !reach(verification, bucket)) {
			note_finding(verification, FINDING_bad_overflow, NULL);
			return false;
		}
		clean &= check_slots(verification, bucket, position, sums);
	}
	return clean;
}

bool verify_bucket(struct verification *verification, uint32_t position) {
	return check_chain(verification, position, &(struct verify_report){0});
}

void verify_prefetch(const struct verification *verification, uint32_t position) {
	const struct store *store = verification->store;
	if (position >= verification->bucket_count)
		return;
	const struct bucket *bucket = index_bucket(store, position);
	prefetch(bucket_overflow(store, bucket));
	for (unsigned i = 0; i < BUCKET_SLOTS; i++) {
		const struct item *item = word_item(store, slot_load(&bucket->slots[i]));
		if (item == NULL)
			continue;
		prefetch(item);
		prefetch((const char *)item + CACHE_LINE_BYTES - 1);
		prefetch((const void *)&verification->reached
				 .words[store_line_of(store, item) / 64]);
	}
}

static void check_buckets(void *context, uint64_t first, uint64_t end) {
	struct verification *verification = context;
	struct verify_report sums = {0};
	for (uint32_t position = (uint32_t)first; position < end; position++) {
		verify_prefetch(verification, position + VERIFY_PREFETCH_BUCKETS);
		check_chain(verification, position, &sums);
	}
	pthread_mutex_lock(&verification->lock);
	verification->report.items += sums.items;
	verification->report.item_bytes += sums.item_bytes;
	pthread_mutex_unlock(&verification->lock);
}

struct line_set line_set_create(const struct store *store) {
	return (struct line_set){calloc(store->geometry.size_bytes / CACHE_LINE_BYTES / 64,
					sizeof(_Atomic uint64_t))};
}

static int report_no_memory(struct error *error) {
	return error_set(error, -ENOMEM, "there is too little memory to check the store");
}

int verify_start(struct verification *verification, const struct store *store,
		 struct error *error) {
	*verification = (struct verification){store, index_bucket_count(store),
					      .lock = PTHREAD_MUTEX_INITIALIZER,
					      .leftovers = buffer_growing(SIZE_MAX)};
	const char *part = unsound_part(store);
	if (part != NULL)
		return error_set(error, -EUCLEAN, "its %s is unsound", part);
	verification->reached = line_set_create(store);
	return verification->reached.words != NULL ? 0 : report_no_memory(error);
}

int verify_run(struct verification *verification, const struct store *store, unsigned thread_count,
	       struct error *error) {
	int status = verify_start(verification, store, error);
	if (status < 0)
		return status;
	parallel_for(thread_count, verification->bucket_count, BUCKETS_PER_PIECE, check_buckets,
		     verification);
	return verification->leftovers.overflowed ? report_no_memory(error) : 0;
}

void verify_free(struct verification *verification) {
	free(verification->reached.words);
	verification->reached.words = NULL;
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
