// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What the cache keeps and what it loses: size classes, eviction, page moves and expiry.

#include "unit/cache/fixture.h"

static void fill(struct rig *rig, const char *prefix, uint32_t count, struct pattern pattern) {
	struct key key;
	for (uint32_t number = 0; number < count; number++)
		assert_int_equal(put_pattern(rig->worker, key_of(&key, prefix, number), pattern),
				 CACHE_OK);
}

// Reads each key, stores it on a miss, and returns the hits.
static uint32_t look_aside(struct rig *rig, const char *prefix, uint32_t count, size_t length) {
	uint32_t hits = 0;
	for (uint32_t number = 0; number < count; number++) {
		struct key storage;
		struct span key = key_of(&storage, prefix, number);
		if (get_pattern(rig->worker, key) != 0)
			hits++;
		else
			assert_int_equal(
				put_pattern(rig->worker, key, (struct pattern){1, length, 0}),
				CACHE_OK);
	}
	return hits;
}

static void classes_are_those_of_the_paper(void **state) {
	static const uint32_t sizes[] = {64, 68, 72, 80, 88, 96, 104, 112, 120, 128, 136, 148};
	struct rig *rig = *state;
	rig_open(rig);
	for (unsigned i = 0; i < ARRAY_LENGTH(sizes); i++)
		assert_int_equal(cache_class_report(rig->worker, i + 1).chunk_bytes, sizes[i]);
}

static void any_size_is_stored_after_any_history(void **state) {
	struct rig *rig = *state;
	uint64_t random_state = 1;
	rig_open(rig);
	fill(rig, "tiny:", 250000, (struct pattern){1, 0, 0});
	for (uint32_t generation = 1; generation < 3000; generation++) {
		struct key storage;
		struct span key =
			key_of(&storage, "k:", (uint32_t)random_below(&random_state, 500));
		size_t length =
			random_below(&random_state, 2ULL << random_below(&random_state, 17));
		if (generation % 300 == 0)
			length = TEST_VALUE_LIMIT_BYTES;
		assert_int_equal(
			put_pattern(rig->worker, key, (struct pattern){generation, length, 0}),
			CACHE_OK);
		assert_int_equal(get_pattern(rig->worker, key), generation);
	}
	rig_assert_sound_and_flush(rig);
}

static void every_length_round_trips_in_the_smallest_store(void **state) {
	struct rig *rig = *state;
	rig->settings.size_bytes = STORE_MINIMUM_BYTES;
	rig_open(rig);
	for (uint32_t length = 0; length < 7000; length++) {
		struct key storage;
		struct span key = key_of(&storage, "k:", length);
		assert_int_equal(
			put_pattern(rig->worker, key, (struct pattern){length + 1, length, 0}),
			CACHE_OK);
		assert_int_equal(get_pattern(rig->worker, key), length + 1);
	}
	rig_assert_sound_and_flush(rig);
}

static void a_scan_of_any_size_leaves_the_working_set(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	look_aside(rig, "hot:", 20000, 300);
	look_aside(rig, "hot:", 20000, 300);
	fill(rig, "scan:", 100000, (struct pattern){1, 300, 0});
	fill(rig, "wide:", 2000, (struct pattern){1, 20000, 0});
	assert_int_equal(look_aside(rig, "hot:", 20000, 300), 20000);
}

static void pages_follow_a_shift_in_sizes_and_then_rest(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	for (int pass = 0; pass < 4; pass++)
		look_aside(rig, "old:", 36000, 300);
	for (int pass = 0; pass < 4; pass++)
		look_aside(rig, "big:", 100, 90000);
	assert_true(look_aside(rig, "big:", 100, 90000) >= 95);
	for (int pass = 0; pass < 4; pass++)
		look_aside(rig, "new:", 26000, 300);
	uint64_t moved = rig_counter(rig, COUNTER_slabs_moved);
	assert_true(look_aside(rig, "new:", 26000, 300) >= 26000 * 95 / 100);
	assert_in_range(rig_counter(rig, COUNTER_slabs_moved) - moved, 0, 10);
}

static void steady_churn_in_two_classes_moves_few_pages(void **state) {
	struct rig *rig = *state;
	uint64_t moved = 0;
	rig_open(rig);
	for (uint32_t number = 0; number < 200000; number++) {
		struct key key;
		put_pattern(rig->worker, key_of(&key, "k:", number),
			    (struct pattern){1, number % 2 ? 100 : 900, 0});
		if (number == 100000)
			moved = rig_counter(rig, COUNTER_slabs_moved);
	}
	assert_in_range(rig_counter(rig, COUNTER_slabs_moved) - moved, 0, 5);
}

static void hot_items_outlive_their_page(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig_open(rig);
	fill(rig, "k:", 35000, (struct pattern){1, 300, 0});
	for (uint32_t number = 0; number < 35000; number += 10)
		get_pattern(rig->worker, key_of(&key, "k:", number));
	fill(rig, "wide:", 30000, (struct pattern){1, 1000, 0});
	assert_true(rig_counter(rig, COUNTER_slab_reassign_rescues) > 0);
	assert_true(rig_counter(rig, COUNTER_slabs_moved) > 300);
	for (uint32_t number = 0; number < 35000; number += 10)
		assert_int_equal(get_pattern(rig->worker, key_of(&key, "k:", number)), 1);
}

static void unread_items_go_at_their_deadline_and_no_sooner(void **state) {
	static const uint32_t ttls_s[] = {5, 60, 61, 70, 5000};
	struct rig *rig = *state;
	rig_open(rig);
	fill(rig, "never:", 100, (struct pattern){1, 10, 0});
	for (size_t i = 0; i < ARRAY_LENGTH(ttls_s); i++) {
		fill(rig, "ttl:", 3000, (struct pattern){1, 10, ttls_s[i]});
		fill(rig, "chain:", 3, (struct pattern){1, 50000, ttls_s[i]});
		rig_pass_time(rig, ttls_s[i] - 3);
		rig_settle(rig);
		assert_int_equal(rig_value_count(rig), 3103);
		rig_pass_time(rig, 3);
		rig_settle(rig);
		assert_int_equal(rig_value_count(rig), 100);
	}
}

static void touch(struct rig *rig, struct span key, int64_t exptime) {
	cache_worker_begin(rig->worker);
	struct fetch_request request = {
		.key = key, .deadline_s = {true, cache_deadline_s(rig->worker, exptime)}};
	assert_int_equal(cache_fetch(rig->worker, &request).status, CACHE_OK);
	cache_worker_end(rig->worker);
}

static void a_touch_moves_the_moment_of_freeing(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	put_pattern(rig->worker, SPAN("longer"), (struct pattern){1, 10, 5});
	put_pattern(rig->worker, SPAN("shorter"), (struct pattern){1, 10, 0});
	touch(rig, SPAN("longer"), 5 + 64);
	touch(rig, SPAN("shorter"), 5);
	rig_pass_time(rig, 6);
	rig_settle(rig);
	assert_int_equal(rig_value_count(rig), 1);
	assert_int_equal(get_pattern(rig->worker, SPAN("longer")), 1);
	rig_pass_time(rig, 64);
	rig_settle(rig);
	assert_int_equal(rig_value_count(rig), 0);
}

// No tick runs here, so the writer itself must find the dead, in classes other than its own.
static void the_dead_and_the_deleted_go_before_the_living(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig_open(rig);
	fill(rig, "live:", 8000, (struct pattern){1, 300, 0});
	fill(rig, "short:", 8000, (struct pattern){1, 400, 2});
	fill(rig, "long:", 6000, (struct pattern){1, 500, 100});
	fill(rig, "gone:", 5000, (struct pattern){1, 600, 0});
	rig_pass_time(rig, 101);
	for (uint32_t number = 0; number < 5000; number++)
		delete_key(rig->worker, key_of(&key, "gone:", number), 0);
	fill(rig, "new:", 30000, (struct pattern){1, 300, 0});
	assert_int_equal(rig_counter(rig, COUNTER_evictions), 0);
}

static enum cache_status add_key(struct rig *rig, struct span key) {
	struct write_request add = {.key = key, .mode = WRITE_ADD, .deadline_s = DEADLINE_NEVER};
	cache_worker_begin(rig->worker);
	enum cache_status status = cache_write(rig->worker, &add).status;
	cache_worker_end(rig->worker);
	return status;
}

static void hold_offs_are_evicted_last(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	delete_key(rig->worker, SPAN("held"), 600);
	fill(rig, "k:", 400000, (struct pattern){1, 30, 0});
	assert_int_equal(add_key(rig, SPAN("held")), CACHE_NOT_STORED);
	assert_true(rig_counter(rig, COUNTER_evictions) > 100000);
}

static void count_sighting(void *context, const struct cache_walk_item *visited) {
	uint8_t *seen = context;
	uint64_t number;
	if (span_to_unsigned(item_key(visited->item), &number))
		seen[number]++;
}

static void a_walk_sees_each_key_once_while_the_index_grows(void **state) {
	struct rig *rig = *state;
	uint8_t seen[6000] = {0};
	rig_open(rig);
	fill(rig, "", ARRAY_LENGTH(seen), (struct pattern){1, 1, 0});
	uint32_t buckets_before = index_bucket_count(cache_store(rig->cache));
	uint32_t added = 0;
	for (struct cache_cursor cursor = {0}; !cursor.finished;) {
		struct key key;
		cache_walk_step(rig->worker, &cursor, count_sighting, seen);
		for (int i = 0; i < 8 && added < 60000; i++)
			put_pattern(rig->worker, key_of(&key, "more:", added++),
				    (struct pattern){1, 1, 0});
	}
	assert_true(index_bucket_count(cache_store(rig->cache)) > 4 * buckets_before);
	for (size_t i = 0; i < ARRAY_LENGTH(seen); i++)
		assert_int_equal(seen[i], 1);
}

static uint32_t count_present(struct rig *rig, const char *prefix, uint32_t count) {
	uint32_t present = 0;
	struct key key;
	for (uint32_t number = 0; number < count; number++)
		present += get_pattern(rig->worker, key_of(&key, prefix, number)) != 0;
	return present;
}

static void a_share_is_taken_back_and_then_kept(void **state) {
	struct rig *rig = *state;
	rig_add_pool(rig, "a:", (struct pool_settings){.share_bytes = 4 * MEBIBYTE});
	rig_add_pool(rig, "b:", (struct pool_settings){.share_bytes = 4 * MEBIBYTE});
	rig_open(rig);
	fill(rig, "b:", 60000, (struct pattern){1, 300, 0});
	assert_true(cache_pool_report(rig->cache, 2).page_bytes > 12 * MEBIBYTE);
	fill(rig, "a:", 11000, (struct pattern){1, 300, 0});
	fill(rig, "b:", 60000, (struct pattern){1, 900, 0});
	fill(rig, "wild:", 300000, (struct pattern){1, 1, 0});
	assert_int_equal(count_present(rig, "a:", 11000), 11000);
	assert_true(cache_pool_report(rig->cache, 2).page_bytes >= 4 * MEBIBYTE);
	rig_assert_sound_and_flush(rig);
}

static void a_full_pool_that_refuses_loses_nothing_and_takes_overwrites(void **state) {
	struct rig *rig = *state;
	struct key key;
	uint32_t stored = 0;
	rig_add_pool(rig, "lock:",
		     (struct pool_settings){.share_bytes = MEBIBYTE, .refuse_when_full = true});
	rig_open(rig);
	fill(rig, "wild:", 60000, (struct pattern){1, 300, 0});
	while (put_pattern(rig->worker, key_of(&key, "lock:", stored),
			   (struct pattern){1, 200, 0}) == CACHE_OK)
		stored++;
	assert_in_range(stored, MEBIBYTE / 270, MEBIBYTE / 244);
	fill(rig, "lock:", stored, (struct pattern){2, 200, 0});
	assert_int_equal(
		put_pattern(rig->worker, key_of(&key, "lock:", 0), (struct pattern){3, 2000, 0}),
		CACHE_NO_MEMORY);
	fill(rig, "wild:", 60000, (struct pattern){1, 900, 0});
	// All but the value that the failed set was meant to replace.
	assert_int_equal(count_present(rig, "lock:", stored), stored - 1);
}

static void hold_offs_in_a_full_pool_do_not_eat_the_others(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig_add_pool(rig, "lock:",
		     (struct pool_settings){.share_bytes = MEBIBYTE, .refuse_when_full = true});
	rig_open(rig);
	fill(rig, "wild:", 60000, (struct pattern){1, 300, 0});
	for (uint32_t number = 0; number < 40000; number++) {
		delete_key(rig->worker, key_of(&key, "lock:", number), 600);
		// A change of size frees pages, which refill the reserve.
		put_pattern(rig->worker, key_of(&key, "more:", number),
			    (struct pattern){1, 100 + number / 1000 % 8 * 250, 0});
	}
	assert_in_range(cache_pool_report(rig->cache, 1).page_bytes, MEBIBYTE, MEBIBYTE * 17 / 16);
}

static void a_flood_of_hold_offs_loses_neither_the_hot_set_nor_a_hold_off(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig_open(rig);
	look_aside(rig, "hot:", 30000, 300);
	look_aside(rig, "hot:", 30000, 300);
	fill(rig, "cold:", 30000, (struct pattern){1, 300, 0});
	uint32_t held = 0;
	for (uint32_t number = 0; number < 300000; number++)
		held += delete_key(rig->worker, key_of(&key, "absent:", held), 600) ==
			CACHE_NOT_FOUND;
	assert_in_range(held, MEBIBYTE / 100, 3 * MEBIBYTE / 100);
	assert_int_equal(rig_counter(rig, COUNTER_holdoff_overflows), 300000 - held);
	assert_int_equal(count_present(rig, "hot:", 30000), 30000);
	for (uint32_t number = 0; number < held; number++)
		assert_int_equal(add_key(rig, key_of(&key, "absent:", number)), CACHE_NOT_STORED);
	// Deletes without a hold-off, of a value, or that lengthen a hold-off all still work.
	assert_int_equal(delete_key(rig->worker, SPAN("other"), 0), CACHE_NOT_FOUND);
	assert_int_equal(delete_key(rig->worker, key_of(&key, "hot:", 0), 600), CACHE_OK);
	assert_int_equal(delete_key(rig->worker, key_of(&key, "absent:", 0), 601), CACHE_NOT_FOUND);
	rig_pass_time(rig, 603);
	rig_settle(rig);
	assert_int_equal(delete_key(rig->worker, SPAN("other"), 600), CACHE_NOT_FOUND);
}

static void pages_that_expiry_frees_do_not_go_to_a_flood_of_hold_offs(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig_open(rig);
	fill(rig, "brief:", 60000, (struct pattern){1, 300, 1});
	rig_pass_time(rig, 3);
	rig_settle(rig);
	uint32_t held = 0;
	while (delete_key(rig->worker, key_of(&key, "absent:", held), 600) == CACHE_NOT_FOUND)
		held++;
	assert_in_range(held, MEBIBYTE / 100, 3 * MEBIBYTE / 100);
}

static void a_value_that_cannot_fit_its_pool_evicts_nothing(void **state) {
	struct rig *rig = *state;
	struct pattern large = {1, 3 * MEBIBYTE, 0};
	rig_add_pool(rig, "a:", (struct pool_settings){.share_bytes = 2 * MEBIBYTE});
	rig_open(rig);
	assert_int_equal(put_pattern(rig->worker, SPAN("a:borrows"), large), CACHE_OK);
	delete_key(rig->worker, SPAN("a:borrows"), 0);
	fill(rig, "a:", 5000, (struct pattern){1, 300, 0});
	fill(rig, "wild:", 60000, (struct pattern){1, 300, 0});
	assert_int_equal(put_pattern(rig->worker, SPAN("a:large"), large), CACHE_NO_MEMORY);
	assert_int_equal(count_present(rig, "a:", 5000), 5000);
}

// Each key is read once, after 11000 others: LRU would always hit, and a queue of a tenth never.
static void the_small_queue_grows_for_recency_and_yields_to_a_working_set(void **state) {
	struct rig *rig = *state;
	struct key key;
	uint32_t hits = 0;
	rig_open(rig);
	for (uint32_t number = 11000; number < 100000; number++) {
		struct pattern pattern = {1, 1000, 0};
		put_pattern(rig->worker, key_of(&key, "k:", number), pattern);
		if (get_pattern(rig->worker, key_of(&key, "k:", number - 11000)) == 0)
			put_pattern(rig->worker, key_of(&key, "k:", number - 11000), pattern);
		else
			hits += number >= 90000;
	}
	assert_in_range(hits, 9500, 10000);
	for (int pass = 0; pass < 4; pass++)
		look_aside(rig, "hot:", 6000, 1000);
	fill(rig, "scan:", 50000, (struct pattern){1, 1000, 0});
	assert_in_range(count_present(rig, "hot:", 6000), 5700, 6000);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(classes_are_those_of_the_paper),
		RIG_TEST(any_size_is_stored_after_any_history),
		RIG_TEST(every_length_round_trips_in_the_smallest_store),
		RIG_TEST(a_scan_of_any_size_leaves_the_working_set),
		RIG_TEST(pages_follow_a_shift_in_sizes_and_then_rest),
		RIG_TEST(steady_churn_in_two_classes_moves_few_pages),
		RIG_TEST(hot_items_outlive_their_page),
		RIG_TEST(unread_items_go_at_their_deadline_and_no_sooner),
		RIG_TEST(a_touch_moves_the_moment_of_freeing),
		RIG_TEST(the_dead_and_the_deleted_go_before_the_living),
		RIG_TEST(hold_offs_are_evicted_last),
		RIG_TEST(a_walk_sees_each_key_once_while_the_index_grows),
		RIG_TEST(a_share_is_taken_back_and_then_kept),
		RIG_TEST(a_full_pool_that_refuses_loses_nothing_and_takes_overwrites),
		RIG_TEST(hold_offs_in_a_full_pool_do_not_eat_the_others),
		RIG_TEST(a_flood_of_hold_offs_loses_neither_the_hot_set_nor_a_hold_off),
		RIG_TEST(pages_that_expiry_frees_do_not_go_to_a_flood_of_hold_offs),
		RIG_TEST(a_value_that_cannot_fit_its_pool_evicts_nothing),
		RIG_TEST(the_small_queue_grows_for_recency_and_yields_to_a_working_set),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
