// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The checks on everything in front of the pages, which the walk then relies on.

#include "common/store/file.h"
#include "common/store/verify.h"

#include <errno.h>
#include <stdlib.h>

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
		struct page_entry label = store->page_table[page];
		if (label.pool >= POOL_LIMIT ||
		    (label.use > class_count && label.use < PAGE_OVERFLOW_BUCKETS) ||
		    (page < store->geometry.first_page && label.use != PAGE_FREE))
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

int verify_header(const struct store *store, struct error *error) {
	const char *part = unsound_part(store);
	return part ? error_set(error, -EUCLEAN, "its %s is unsound", part) : 0;
}
