// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The work that one write or one tick may do, counted in items, in stores far larger than that.

#include "unit/cache/fixture.h"

#include "cache/eviction.h"
#include "cache/expiry.h"
#include "cache/page_move.h"

#define STORE_BYTES (32 * MEBIBYTE)
// What a test item takes beside its value: the header, the flags and the key.
#define OVERHEAD_BYTES (sizeof(struct item) + sizeof(uint32_t) + 16)
// The most items that a page of that store holds.
#define PAGE_ITEMS 512
// Early promotion, requeueing at each of three limits, spread removals, and a page to free and
// drain for the write and another for the reserve.
#define WRITE_WORK_LIMIT (PAGE_ITEMS + 3 * REQUEUE_LIMIT + SPREAD_LIMIT + 4 * PAGE_ITEMS)

static const struct pattern tiny = {1, 20, 0};

static void open_store(struct rig *rig) {
	rig->settings.size_bytes = STORE_BYTES;
	rig_open(rig);
}

static void put(struct rig *rig, const char *prefix, uint32_t number, struct pattern pattern) {
	struct key key;
	assert_int_equal(put_pattern(rig->worker, key_of(&key, prefix, number), pattern), CACHE_OK);
}

// Stores keys until the first eviction, and returns how many.
static uint32_t fill_store(struct rig *rig, struct pattern pattern) {
	uint32_t count = 0;
	for (; rig_counter(rig, COUNTER_evictions) == 0; count++)
		put(rig, "old:", count, pattern);
	return count;
}

static uint32_t read_keys(struct rig *rig, uint32_t first, uint32_t end, uint32_t stride) {
	uint32_t hits = 0;
	struct key key;
	for (uint32_t number = first; number < end; number += stride)
		hits += get_pattern(rig->worker, key_of(&key, "old:", number)) != 0;
	return hits;
}

// Looking at a chunk costs an eighth of moving or removing an item.
static uint64_t work_done(struct rig *rig) {
	return rig_counter(rig, COUNTER_moves_to_warm) + rig_counter(rig, COUNTER_evictions) +
	       rig_counter(rig, COUNTER_reclaimed) +
	       rig_counter(rig, COUNTER_slab_reassign_rescues) +
	       rig_counter(rig, COUNTER_crawler_items_checked) / 8;
}

static uint64_t most_work_of_a_write(struct rig *rig, uint32_t count, struct pattern pattern) {
	uint64_t most = 0;
	for (uint32_t number = 0; number < count; number++) {
		uint64_t before = work_done(rig);
		put(rig, "new:", number, pattern);
		most = MAX(most, work_done(rig) - before);
	}
	return most;
}

static void a_write_passes_few_read_items(void **state) {
	struct rig *rig = *state;
	open_store(rig);
	uint32_t count = fill_store(rig, tiny);
	for (int pass = 0; pass < 3; pass++)
		read_keys(rig, 0, count, 1);
	assert_in_range(most_work_of_a_write(rig, 20000, tiny), REQUEUE_LIMIT, WRITE_WORK_LIMIT);
	assert_in_range(rig_counter(rig, COUNTER_evicted_active), 1, count / 100);
}

static void the_limit_costs_items_read_once_before_those_read_often(void **state) {
	struct rig *rig = *state;
	open_store(rig);
	uint32_t count = fill_store(rig, tiny);
	read_keys(rig, 0, count, 1);
	uint32_t often = read_keys(rig, 0, count, 7);
	assert_in_range(most_work_of_a_write(rig, 1500, tiny), REQUEUE_LIMIT, WRITE_WORK_LIMIT);
	assert_true(rig_counter(rig, COUNTER_evicted_active) >= 1000);
	assert_int_equal(read_keys(rig, 0, count, 7), often);
}

static struct pattern pattern_of_class(struct rig *rig, unsigned class_number) {
	size_t chunk_bytes = cache_class_report(rig->worker, class_number).chunk_bytes;
	return (struct pattern){1, chunk_bytes - OVERHEAD_BYTES, 0};
}

// Fifty classes hold items of all ages and have no chunk to spare. The best order would take most
// of a page from each before any had a whole one.
static void a_page_for_a_new_class_costs_few_evictions(void **state) {
	struct rig *rig = *state;
	uint32_t count = 0;
	rig->settings.growth_factor = 1.01;
	open_store(rig);
	for (; cache_memory_report(rig->cache).free_page_bytes > MEBIBYTE; count++)
		put(rig, "old:", count, pattern_of_class(rig, 1 + count % 50));
	for (unsigned number = 1; number <= 50; number++)
		while (cache_class_report(rig->worker, number).free_chunks > 0)
			put(rig, "old:", count++, pattern_of_class(rig, number));
	assert_in_range(most_work_of_a_write(rig, 400, (struct pattern){1, 4000, 0}), SPREAD_LIMIT,
			SPREAD_LIMIT + 3 * PAGE_ITEMS);
}

// Each page has a dead item or two, so the sweep always finds some and never enough.
static void a_write_does_not_finish_the_sweep(void **state) {
	struct rig *rig = *state;
	open_store(rig);
	for (uint32_t number = 0; rig_counter(rig, COUNTER_evictions) == 0; number++)
		put(rig, "old:", number,
		    (struct pattern){1, tiny.length, number % 400 == 0 ? 100 : 0});
	rig_pass_time(rig, 101);
	assert_in_range(most_work_of_a_write(rig, 10, (struct pattern){1, 4000, 0}), 1,
			WRITE_WORK_LIMIT);
}

static void a_full_pool_does_not_clear_up_for_the_others(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig_add_pool(rig, "new:",
		     (struct pool_settings){.share_bytes = MEBIBYTE, .refuse_when_full = true});
	open_store(rig);
	uint32_t stored = 0;
	while (put_pattern(rig->worker, key_of(&key, "new:", stored), tiny) == CACHE_OK)
		stored++;
	fill_store(rig, (struct pattern){1, tiny.length, 100});
	rig_pass_time(rig, 101);
	uint64_t before = work_done(rig);
	assert_int_equal(put_pattern(rig->worker, key_of(&key, "new:", stored), tiny),
			 CACHE_NO_MEMORY);
	assert_in_range(work_done(rig) - before, 1, WRITE_WORK_LIMIT);
	// Its own dead items it must find, although the sweep has passed them.
	cache_flush(rig->worker, 1);
	assert_in_range(most_work_of_a_write(rig, 10, (struct pattern){1, 4000, 0}), 1,
			WRITE_WORK_LIMIT);
}

static void adoption_leaves_no_chunks_for_a_write_to_free(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	put(rig, "old:", 0, tiny);
	rig_close(rig);
	rig_open(rig);
	assert_int_equal(cache_memory_report(rig->cache).retired_bytes, 0);
}

// The sweep passes the first page, which a new item keeps in use. Then the last page is drained,
// and the only room for its items is on the first.
static void a_flushed_item_does_not_move_behind_the_sweep(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig->settings.stale_s = 0;
	rig_open(rig);
	uint32_t count = 20 * PAGE_ITEMS;
	for (uint32_t number = 0; number < count; number++)
		put(rig, "old:", number, tiny);
	delete_key(rig->worker, key_of(&key, "old:", 0), 0);
	rig_settle(rig);
	cache_flush(rig->worker, 1);
	put(rig, "new:", 0, tiny);
	for (uint32_t number = count - PAGE_ITEMS; number < count - 1; number++)
		delete_key(rig->worker, key_of(&key, "old:", number), 0);
	expiry_run(rig->worker, 2 * PAGE_ITEMS * REMOVAL_EFFORT);
	page_move_free_page(rig->worker, page_move_find_source(rig->cache, POOL_WILDCARD, NULL));
	rig_settle(rig);
	assert_int_equal(rig_value_count(rig), 1);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_write_passes_few_read_items),
		RIG_TEST(the_limit_costs_items_read_once_before_those_read_often),
		RIG_TEST(a_page_for_a_new_class_costs_few_evictions),
		RIG_TEST(a_write_does_not_finish_the_sweep),
		RIG_TEST(a_full_pool_does_not_clear_up_for_the_others),
		RIG_TEST(adoption_leaves_no_chunks_for_a_write_to_free),
		RIG_TEST(a_flushed_item_does_not_move_behind_the_sweep),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
