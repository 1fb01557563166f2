// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Resizing an open cache, and changing its pools.

#include "cache/state.h"
#include "unit/cache/fixture.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define MODEL_KEYS 20000
#define MODEL_STEPS 150000

static uint64_t file_bytes(const struct rig *rig) {
	struct stat file;
	assert_int_equal(stat(rig->path, &file), 0);
	assert_int_equal(file.st_size, file.st_blocks * S_BLKSIZE);
	return (uint64_t)file.st_size;
}

static void resize_fully(struct rig *rig, uint64_t size_mib) {
	rig_resize(rig, size_mib);
	rig_settle(rig);
	assert_false(cache_memory_report(rig->cache).resizing);
	assert_int_equal(file_bytes(rig), size_mib * MEBIBYTE);
}

static void open_at(struct rig *rig, uint64_t size_mib) {
	rig->settings.size_bytes = size_mib * MEBIBYTE;
	rig->settings.value_limit_bytes = MEBIBYTE / 2;
	rig_open(rig);
}

static void fill(struct rig *rig, const char *prefix, uint32_t count, size_t length) {
	struct key key;
	for (uint32_t number = 0; number < count; number++)
		assert_int_equal(put_pattern(rig->worker, key_of(&key, prefix, number),
					     (struct pattern){1, length, 0}),
				 CACHE_OK);
}

static uint32_t count_hits(struct rig *rig, const char *prefix, uint32_t count) {
	struct key key;
	uint32_t hits = 0;
	for (uint32_t number = 0; number < count; number++)
		hits += get_pattern(rig->worker, key_of(&key, prefix, number)) != 0;
	return hits;
}

static void a_full_store_grows_and_loses_nothing(void **state) {
	struct rig *rig = *state;
	open_at(rig, 4);
	fill(rig, "old:", 60000, 30);
	uint32_t kept = count_hits(rig, "old:", 60000);
	assert_in_range(kept, 30000, 50000);
	static const uint64_t sizes_mib[] = {5, 6, 100};
	for (size_t i = 0; i < ARRAY_LENGTH(sizes_mib); i++) {
		resize_fully(rig, sizes_mib[i]);
		assert_int_equal(count_hits(rig, "old:", 60000), kept);
	}
	const struct store_geometry *geometry = &cache_store(rig->cache)->geometry;
	assert_int_equal(geometry->lane_count, store_geometry_of(100 * MEBIBYTE).lane_count);
	assert_int_equal(geometry->ghost_count, store_geometry_of(100 * MEBIBYTE).ghost_count);
	fill(rig, "new:", 900, 100000);
	assert_int_equal(count_hits(rig, "new:", 900), 900);
	assert_int_equal(count_hits(rig, "old:", 60000), kept);
	rig_assert_sound_and_flush(rig);
}

// What stays lies all over the store, since most of what was written around it has been deleted.
static void what_fits_outlasts_a_shrink(void **state) {
	struct rig *rig = *state;
	struct key key;
	uint64_t random_state = 1;
	rig->settings.stale_s = 0;
	open_at(rig, 48);
	fill(rig, "tiny:", 150000, 1);
	for (uint32_t number = 0; number < 16000; number++)
		put_pattern(rig->worker, key_of(&key, "mixed:", number),
			    (struct pattern){1, random_length(&random_state), number % 3 * 50});
	for (uint32_t number = 0; number < 150000; number++)
		if (number % 4 != 0) {
			delete_key(rig->worker, key_of(&key, "tiny:", number), 0);
			delete_key(rig->worker, key_of(&key, "mixed:", number), 0);
		}
	uint64_t index_bytes = cache_memory_report(rig->cache).index_bytes;
	resize_fully(rig, 12);
	assert_int_equal(rig_counter(rig, COUNTER_evictions), 0);
	assert_int_equal(count_hits(rig, "tiny:", 150000), 150000 / 4);
	assert_int_equal(count_hits(rig, "mixed:", 16000), 16000 / 4);
	assert_in_range(cache_memory_report(rig->cache).index_bytes, 0, index_bytes / 3);
	rig_assert_sound_and_flush(rig);
}

static void a_full_store_shrinks_to_what_it_would_hold_and_keeps_what_is_read(void **state) {
	struct rig *rig = *state;
	open_at(rig, 8);
	fill(rig, "cold:", 120000, 30);
	uint64_t capacity = rig_value_count(rig);
	resize_fully(rig, 32);
	fill(rig, "hot:", 40000, 30);
	assert_int_equal(count_hits(rig, "hot:", 40000), 40000);
	fill(rig, "later:", 200000, 30);
	resize_fully(rig, 8);
	assert_in_range(rig_value_count(rig), capacity * 98 / 100, capacity * 102 / 100);
	assert_int_equal(count_hits(rig, "hot:", 40000), 40000);
	rig_assert_sound_and_flush(rig);
}

// Each pool is then at its share or past it, and no write helps the shrink along.
static void fill_every_pool(struct rig *rig, size_t length) {
	struct key key;
	for (uint32_t number = 0; number < rig->settings.size_bytes / length; number++)
		put_pattern(rig->worker, key_of(&key, number % 4 == 0 ? "pool:" : "any:", number),
			    (struct pattern){1, length, 0});
}

// The first shrink of a store moves its tables out of pages that it cannot use until afterwards.
static void full_stores_shrink_whether_new_or_resized(void **state) {
	struct rig *rig = *state;
	static const uint64_t sizes_mib[][3] = {{8, 4, 3}, {7, 6, 2}, {40, 20, 9}, {5, 12, 11}};
	for (size_t i = 0; i < 2 * ARRAY_LENGTH(sizes_mib); i++) {
		rig->settings.plan = (struct pool_plan){0};
		if (i % 2 == 1)
			rig_add_pool(rig, "pool:", (struct pool_settings){.share_percent = 20});
		open_at(rig, sizes_mib[i / 2][0]);
		for (size_t next = 1; next < ARRAY_LENGTH(sizes_mib[0]); next++) {
			fill_every_pool(rig, i % 3 == 0 ? 9000 : 1000);
			resize_fully(rig, sizes_mib[i / 2][next]);
		}
		rig_assert_sound_and_flush(rig);
		rig_close(rig);
		unlink(rig->path);
	}
}

static void claimed_lanes_outlast_a_shrink(void **state) {
	struct rig *rig = *state;
	open_at(rig, 96);
	const struct store *store = cache_store(rig->cache);
	assert_false(store_claim_lanes(store, 13));
	assert_true(store_claim_lanes(store, 10));
	store->lanes[9].counters.named[COUNTER_get_hits] = 77;
	resize_fully(rig, 8);
	assert_int_equal(store->geometry.lane_count, 10);
	assert_false(store_claim_lanes(store, 11));
	resize_fully(rig, 104);
	assert_true(store_claim_lanes(store, 13));
	assert_int_equal(store->lanes[9].counters.named[COUNTER_get_hits], 77);
	assert_int_equal(store->lanes[12].counters.named[COUNTER_get_hits], 0);
}

static void note_visit(void *visits, const struct cache_walk_item *visited) {
	uint64_t number = 0;
	span_to_unsigned(span_skip(item_key(visited->item), strlen("stays:")), &number);
	((uint8_t *)visits)[number]++;
}

static void a_walk_sees_each_key_once_while_buckets_merge(void **state) {
	struct rig *rig = *state;
	uint8_t visits[8000] = {0};
	open_at(rig, 16);
	fill(rig, "gone:", 140000, 1);
	cache_flush(rig->worker, 1);
	fill(rig, "stays:", sizeof(visits), 1);
	rig_settle(rig);
	rig_resize(rig, 4);
	for (struct cache_cursor cursor = {0}; !cursor.finished;) {
		for (unsigned steps = 0; steps < 37 && !cursor.finished; steps++) {
			cache_worker_begin(rig->worker);
			cache_walk_step(rig->worker, &cursor, note_visit, visits);
			cache_worker_end(rig->worker);
		}
		rig_tick(rig);
	}
	assert_true(index_bucket_count(cache_store(rig->cache)) <= sizeof(visits) / 4 + 1);
	for (size_t i = 0; i < sizeof(visits); i++)
		assert_int_equal(visits[i], 1);
}

// A reader that missed a key during a split would not look again if a merge had undone the split.
static void a_grace_period_parts_splits_from_merges(void **state) {
	struct rig *rig = *state;
	open_at(rig, 8);
	const struct store_header *header = cache_store(rig->cache)->header;
	fill(rig, "gone:", 20000, 1);
	rig_assert_sound_and_flush(rig);
	rig_resize(rig, 4);
	uint32_t split_epoch = 0, merge_epoch = 0;
	for (uint32_t bucket_count = header->bucket_count; header->bucket_count == bucket_count;) {
		merge_epoch = header->epoch_requested;
		assert_true(cache_tick(rig->worker) || cache_needs_pause(rig->cache));
		if (!rig->cache->heap.index_is_fixed)
			split_epoch = header->epoch_requested;
		if (cache_needs_pause(rig->cache))
			cache_use_pause(rig->worker);
	}
	assert_true(merge_epoch > split_epoch);
	// Nor may a split clear a merged bucket that a reader is still in.
	uint32_t merged_count = header->bucket_count;
	fill(rig, "new:", 10000, 1);
	assert_int_equal(header->bucket_count, merged_count);
}

static void shares_wait_for_the_store_to_grow(void **state) {
	struct rig *rig = *state;
	rig->settings.refuse_when_full = true;
	rig_add_pool(rig, "pool:", (struct pool_settings){.share_percent = 25});
	open_at(rig, 4);
	rig_resize(rig, 16);
	fill(rig, "any:", 1000, 1000);
	rig_settle(rig);
	assert_int_equal(cache_pool_report(rig->cache, 1).share_bytes, 4 * MEBIBYTE);
}

static void a_growth_that_fails_leaves_the_shares_alone(void **state) {
	struct rig *rig = *state;
	struct rlimit limit;
	rig_add_pool(rig, "pool:", (struct pool_settings){.share_bytes = MEBIBYTE});
	open_at(rig, 4);
	rig_resize(rig, 16);
	getrlimit(RLIMIT_FSIZE, &limit);
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){12 * MEBIBYTE, limit.rlim_max});
	rig_settle(rig);
	setrlimit(RLIMIT_FSIZE, &limit);
	assert_true(cache_memory_report(rig->cache).resize_failed);
	assert_int_equal(file_bytes(rig), 4 * MEBIBYTE);
	assert_int_equal(cache_pool_report(rig->cache, 1).share_bytes, MEBIBYTE);
}

static void a_start_with_more_memory_and_a_new_pool_loses_nothing(void **state) {
	struct rig *rig = *state;
	uint64_t random_state = 9;
	struct key key;
	open_at(rig, 8);
	for (uint32_t number = 0; number < 12000; number++)
		put_pattern(rig->worker, key_of(&key, number % 2 ? "pool:" : "any:", number),
			    (struct pattern){1, random_length(&random_state), 0});
	uint64_t held = rig_value_count(rig);
	rig_close(rig);
	rig_add_pool(rig, "pool:", (struct pool_settings){.share_percent = 50});
	open_at(rig, 24);
	rig_settle(rig);
	assert_int_equal(rig_value_count(rig), held);
	assert_int_equal(cache_pool_report(rig->cache, 1).values, count_hits(rig, "pool:", 12000));
}

// A data plane raises its claim before it looks at the limit, and may be stopped in between.
static void a_claim_of_too_many_lanes_does_not_change_the_layout(void **state) {
	struct rig *rig = *state;
	open_at(rig, 4);
	cache_store(rig->cache)->header->lanes_claimed = 200;
	resize_fully(rig, 5);
	assert_int_equal(cache_store(rig->cache)->geometry.lane_count, 4);
}

static void assert_refused(struct rig *rig, const char *reason) {
	struct error error;
	assert_true(rig_change(rig, &error) < 0);
	if (strstr(error.text, reason) == NULL)
		fail_msg("%s", error.text);
	rig->settings = *cache_settings(rig->cache);
}

static void a_change_that_overfills_a_refusing_pool_is_refused(void **state) {
	struct rig *rig = *state;
	struct pool_plan *plan = &rig->settings.plan;
	rig_add_pool(rig, "login:",
		     (struct pool_settings){.share_percent = 25, .refuse_when_full = true});
	open_at(rig, 16);
	fill(rig, "login:", 3000, 956);
	fill(rig, "cart:", 2000, 956);
	rig->settings.size_bytes = 8 * MEBIBYTE;
	assert_refused(rig, "pool login: evicts nothing, and its items need about 3.16");
	plan->pools[1].share_percent = 10;
	assert_refused(rig, "it would have 1.62 MB of 16");
	plan->prefixes[plan->prefix_count++] = (struct pool_prefix){1, 5, "cart:"};
	assert_refused(rig, "need about 5.2");
	rig_add_pool(rig, "cart:",
		     (struct pool_settings){.share_bytes = MEBIBYTE, .refuse_when_full = true});
	assert_refused(rig, "pool cart: evicts nothing");
	rig_add_pool(rig, "cart:", (struct pool_settings){.share_bytes = 8 * MEBIBYTE});
	assert_refused(rig, "70% is the most");
	resize_fully(rig, 13);
	assert_int_equal(count_hits(rig, "login:", 3000), 3000);
}

// No check can see this, as the pool fills only after the size has been accepted.
static void a_shrink_that_no_longer_fits_is_given_up(void **state) {
	struct rig *rig = *state;
	rig->settings.refuse_when_full = true;
	open_at(rig, 16);
	rig_resize(rig, 4);
	fill(rig, "k:", 8000, 956);
	rig_settle(rig);
	struct memory_report memory = cache_memory_report(rig->cache);
	assert_true(memory.resize_failed && !memory.resizing);
	assert_int_equal(memory.wanted_bytes, 16 * MEBIBYTE);
	assert_int_equal(count_hits(rig, "k:", 8000), 8000);
	resize_fully(rig, 10);
	assert_false(cache_memory_report(rig->cache).resize_failed);
	assert_int_equal(count_hits(rig, "k:", 8000), 8000);
}

static void values_follow_their_prefix_and_keep_their_timers(void **state) {
	struct rig *rig = *state;
	struct key key;
	struct error error;
	static const char *const prefixes[] = {"gone:", "kept:", "new:", "other:"};
	rig_add_pool(rig, "gone:", (struct pool_settings){.share_bytes = MEBIBYTE});
	rig_add_pool(rig, "kept:", (struct pool_settings){.share_bytes = MEBIBYTE});
	open_at(rig, 32);
	for (uint32_t number = 0; number < 800; number++)
		put_pattern(rig->worker, key_of(&key, prefixes[number % 4], number),
			    (struct pattern){1, 10ULL * number, number / 4 % 2 * 30});
	rig->settings.plan = (struct pool_plan){0};
	rig_add_pool(rig, "kept:", (struct pool_settings){.share_bytes = MEBIBYTE});
	rig_add_pool(rig, "new:",
		     (struct pool_settings){.share_bytes = 4 * MEBIBYTE, .refuse_when_full = true});
	assert_int_equal(rig_change(rig, &error), 1);
	assert_null(rig->worker->reservation.size_class); // the old classes have been freed
	rig_settle(rig);
	for (unsigned pool = 0; pool < 3; pool++)
		assert_int_equal(cache_pool_report(rig->cache, pool).values, pool == 0 ? 400 : 200);
	rig_pass_time(rig, 31);
	rig_settle(rig);
	assert_int_equal(rig_value_count(rig), 400);
	rig_assert_sound_and_flush(rig);
}

// One of a few plans, in all of which the keys of "keep:" are never evicted.
static void choose_pools(struct rig *rig, uint64_t *random_state) {
	rig->settings.plan = (struct pool_plan){0};
	if (random_below(random_state, 2) == 0)
		rig_add_pool(rig, "any:0000000", (struct pool_settings){.share_percent = 10});
	rig_add_pool(rig, random_below(random_state, 2) == 0 ? "keep:" : "kee",
		     (struct pool_settings){.share_bytes = MEBIBYTE, .refuse_when_full = true});
	if (random_below(random_state, 2) == 0)
		rig_add_pool(rig, "any:00000001", (struct pool_settings){.share_percent = 15});
}

static void change_something(struct rig *rig, uint64_t *random_state) {
	uint64_t choice = random_below(random_state, 4);
	if (choice == 0)
		choose_pools(rig, random_state);
	else
		rig->settings.size_bytes = (4 + random_below(random_state, 24)) * MEBIBYTE;
	if (choice == 1) {
		rig_close(rig);
		rig_open(rig);
	} else {
		rig_resize(rig, rig->settings.size_bytes / MEBIBYTE);
	}
}

// Each change comes before the last has ended, as often as not.
static void no_series_of_changes_makes_a_value_wrong(void **state) {
	struct rig *rig = *state;
	uint64_t random_state = 17;
	uint32_t *generations = test_calloc(MODEL_KEYS, sizeof(*generations));
	rig->settings.rebuild_first_limit_bytes = 1;
	choose_pools(rig, &random_state);
	open_at(rig, 8);
	for (uint32_t step = 1; step <= MODEL_STEPS; step++) {
		struct key storage;
		uint32_t number = (uint32_t)random_below(&random_state, MODEL_KEYS);
		bool is_kept = number % 16 == 0;
		struct span key = key_of(&storage, is_kept ? "keep:" : "any:", number);
		uint32_t found = get_pattern(rig->worker, key);
		if (found != 0 || is_kept)
			assert_int_equal(found, generations[number]);
		generations[number] = step % 7 == 0 ? 0 : step;
		size_t length = is_kept ? step % 100 : random_length(&random_state);
		if (generations[number] == 0)
			delete_key(rig->worker, key, 0);
		else
			assert_int_equal(
				put_pattern(rig->worker, key, (struct pattern){step, length, 0}),
				CACHE_OK);
		if (step % 4 == 0)
			rig_tick(rig);
		if (random_below(&random_state, 2000) == 0)
			change_something(rig, &random_state);
	}
	test_free(generations);
	rig_assert_sound_and_flush(rig);
	assert_int_equal(file_bytes(rig), rig->settings.size_bytes);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(a_full_store_grows_and_loses_nothing),
		RIG_TEST(what_fits_outlasts_a_shrink),
		RIG_TEST(a_full_store_shrinks_to_what_it_would_hold_and_keeps_what_is_read),
		RIG_TEST(full_stores_shrink_whether_new_or_resized),
		RIG_TEST(claimed_lanes_outlast_a_shrink),
		RIG_TEST(a_walk_sees_each_key_once_while_buckets_merge),
		RIG_TEST(a_grace_period_parts_splits_from_merges),
		RIG_TEST(shares_wait_for_the_store_to_grow),
		RIG_TEST(a_growth_that_fails_leaves_the_shares_alone),
		RIG_TEST(a_start_with_more_memory_and_a_new_pool_loses_nothing),
		RIG_TEST(a_claim_of_too_many_lanes_does_not_change_the_layout),
		RIG_TEST(a_change_that_overfills_a_refusing_pool_is_refused),
		RIG_TEST(a_shrink_that_no_longer_fits_is_given_up),
		RIG_TEST(values_follow_their_prefix_and_keep_their_timers),
		RIG_TEST(no_series_of_changes_makes_a_value_wrong),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
