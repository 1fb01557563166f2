// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A write has its chunk, but the index needs a page and none is free. The only page that could be
// emptied is the one that the chunk is in.

#include "cache/cache.h"
#include "cache/operations.h"
#include "cache/state.h"
#include "store/reclaim.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include <cmocka.h>

#define VALUE_BYTES 1000
#define HANG_S 20

struct key {
	char text[16];
};

static struct key key_of(unsigned number) {
	struct key key;
	snprintf(key.text, sizeof(key.text), "%09u", number);
	return key;
}

static struct cache_result set(struct cache_worker *worker, unsigned number, size_t value_bytes) {
	static const char value[VALUE_BYTES];
	struct key key = key_of(number);
	cache_worker_begin(worker);
	struct cache_result result =
		cache_write(worker, &(struct write_request){span_of(key.text),
							    {value, value_bytes},
							    .deadline_s = DEADLINE_NEVER});
	cache_worker_end(worker);
	return result;
}

static void delete_range(struct cache_worker *worker, unsigned first, unsigned end) {
	cache_worker_begin(worker);
	for (unsigned number = first; number < end; number++) {
		struct key key = key_of(number);
		cache_delete(worker, &(struct delete_request){.key = span_of(key.text)});
	}
	cache_worker_end(worker);
	assert_true(heap_reclaim(&worker->cache->heap, worker->reader.counters));
}

// The next key after `number` that belongs in the first bucket.
static unsigned next_in_first_bucket(const struct store *store, unsigned number) {
	struct key key;
	do
		key = key_of(++number);
	while (index_position(store_hash(store, span_of(key.text)), INDEX_FIRST_BUCKETS) != 0);
	return number;
}

// Leaves two pages with five items and one. The next chunk comes from the second.
static void thin_out_two_pages(struct cache_worker *worker) {
	const struct item *first = set(worker, 0, VALUE_BYTES).item;
	unsigned per_page = heap_slab_of(&worker->cache->heap, first)->chunks_per_page;
	for (unsigned number = 1; number < 2 * per_page; number++)
		assert_int_equal(set(worker, number, VALUE_BYTES).status, CACHE_OK);
	delete_range(worker, 5, per_page);
	delete_range(worker, per_page + 1, 2 * per_page);
}

static void test_a_write_does_not_pin_the_page_that_it_waits_for(UNUSED void **state) {
	struct cache_settings settings = {
		.size_bytes = STORE_MINIMUM_BYTES,
		.value_limit_bytes = VALUE_BYTES,
		.growth_factor = 2,
	};
	struct cache *cache;
	struct error error;
	assert_int_equal(cache_open(&settings, &cache, &error), 0);
	struct cache_worker *worker = cache_worker_join(cache);
	thin_out_two_pages(worker);
	unsigned number = next_in_first_bucket(&cache->store, 1000);
	while (bucket_match(index_bucket(&cache->store, 0), 0) != 0) {
		assert_int_equal(set(worker, number, 1).status, CACHE_OK);
		number = next_in_first_bucket(&cache->store, number);
	}
	// As hold-offs do while the data plane is stalled.
	while (heap_alloc_page(&cache->heap, (struct page_entry){PAGE_INDEX_SEGMENT, 0},
			       FROM_RESERVE) != 0)
		continue;
	// Otherwise the write would call maintain(), which would fill the reserve first.
	worker->item_count_change = 0;

	alarm(HANG_S);
	assert_int_equal(set(worker, number, VALUE_BYTES).status, CACHE_OK);
	cache_worker_leave(worker);
	cache_close(cache);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_write_does_not_pin_the_page_that_it_waits_for),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
