// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Serving a store whose queues have not been rebuilt yet. No test ticks until it has seen that.

#include "cache/recovery.h"
#include "unit/cache/fixture.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

static void restart_unbuilt(struct rig *rig) {
	rig_close(rig);
	rig->settings.rebuild_first_limit_bytes = 1;
	rig_open(rig);
	assert_true(cache_memory_report(rig->cache).rebuilding);
	// The start itself checks one bucket.
	assert_in_range(rig_value_count(rig), 0, 3 * BUCKET_SLOTS);
}

static void put(struct rig *rig, const char *prefix, uint32_t number, struct pattern pattern) {
	struct key key;
	assert_int_equal(put_pattern(rig->worker, key_of(&key, prefix, number), pattern), CACHE_OK);
}

static uint32_t get(struct rig *rig, const char *prefix, uint32_t number) {
	struct key key;
	return get_pattern(rig->worker, key_of(&key, prefix, number));
}

static void gets_sets_and_deletes_need_no_rebuild(void **state) {
	struct rig *rig = *state;
	struct key key;
	uint64_t random_state = 3;
	rig->settings.size_bytes = 32 * MEBIBYTE;
	rig_open(rig);
	for (uint32_t number = 0; number < 9000; number++)
		put(rig, "k:", number, (struct pattern){1, random_length(&random_state), 0});
	restart_unbuilt(rig);
	for (uint32_t number = 0; number < 9000; number += 3) {
		assert_int_equal(delete_key(rig->worker, key_of(&key, "k:", number), 0), CACHE_OK);
		put(rig, "k:", number + 1, (struct pattern){2, random_length(&random_state), 0});
	}
	for (unsigned pass = 0; pass < 2; pass++) {
		for (uint32_t number = 0; number < 9000; number++)
			assert_int_equal(get(rig, "k:", number), (3 - number % 3) % 3);
		rig_settle(rig);
	}
	assert_int_equal(rig_value_count(rig), 6000);
	rig_assert_sound_and_flush(rig);
}

// A tenth of the store is written anew, in values of another size class or of the same.
static void write_to_full_store(struct rig *rig, size_t old_length, size_t new_length) {
	uint32_t old_count = (uint32_t)(rig->settings.size_bytes / (old_length + 40));
	uint32_t new_count = (uint32_t)(rig->settings.size_bytes / (new_length + 60) / 10);
	rig_open(rig);
	for (uint32_t number = 0; number < old_count; number++)
		put(rig, "old:", number, (struct pattern){1, old_length, 0});
	uint64_t held = rig_value_count(rig);
	restart_unbuilt(rig);
	for (uint32_t number = 0; number < new_count; number++)
		put(rig, "new:", number, (struct pattern){1, new_length, 0});
	uint64_t kept = 0;
	for (uint32_t number = 0; number < old_count; number++)
		kept += get(rig, "old:", number);
	assert_in_range(kept, held * 85 / 100, held);
	for (uint32_t number = 0; number < new_count; number++)
		assert_int_equal(get(rig, "new:", number), 1);
	rig_assert_sound_and_flush(rig);
	rig_close(rig);
	unlink(rig->path);
}

static void a_full_store_evicts_only_old_items_and_no_more_than_it_must(void **state) {
	static const size_t lengths[] = {100, 20000};
	for (size_t i = 0; i < 4; i++)
		write_to_full_store(*state, lengths[i / 2], lengths[i % 2]);
}

static void a_full_pool_that_refuses_writes_keeps_its_keys_and_no_write_waits_for_it(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig->settings.stale_s = 0;
	rig_add_pool(rig, "k:",
		     (struct pool_settings){.share_bytes = MEBIBYTE, .refuse_when_full = true});
	rig_open(rig);
	uint32_t count = 0;
	while (put_pattern(rig->worker, key_of(&key, "k:", count), (struct pattern){1, 50, 0}) ==
	       CACHE_OK)
		count++;
	delete_key(rig->worker, key_of(&key, "k:", count - 1), 0);
	restart_unbuilt(rig);
	assert_int_equal(
		put_pattern(rig->worker, key_of(&key, "k:", count), (struct pattern){1, 50, 0}),
		CACHE_NO_MEMORY);
	put(rig, "k:", 0, (struct pattern){2, 50, 0});
	assert_in_range(rig_value_count(rig), 1, count * 2 / 3);
	rig_settle(rig);
	put(rig, "k:", count, (struct pattern){1, 50, 0});
	assert_int_equal(get(rig, "k:", 0), 2);
	for (uint32_t number = 1; number < count - 1; number++)
		assert_int_equal(get(rig, "k:", number), 1);
}

// The old values on most pages have been read, so the new ones are soon alone in the small queues.
static void new_values_get_their_time_in_the_small_queues(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	for (uint32_t number = 0; number < 14000; number++) {
		put(rig, "old:", number, (struct pattern){1, 1000, 0});
		get(rig, "old:", number);
	}
	for (uint32_t number = 0; rig_counter(rig, COUNTER_evictions) == 0; number++)
		put(rig, "unread:", number, (struct pattern){1, 1000, 0});
	restart_unbuilt(rig);
	for (uint32_t number = 0; number < 600; number++)
		put(rig, "new:", number, (struct pattern){1, 1000, 0});
	uint32_t hits = 0;
	for (uint32_t number = 0; number < 600; number++)
		hits += get(rig, "new:", number);
	// A step of eviction may run on from the last old value into the new ones.
	assert_in_range(hits, 580, 600);
}

static void holdoffs_outlast_values_that_are_not_yet_on_a_queue(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig_open(rig);
	for (uint32_t number = 0; number < 20000; number++)
		put(rig, "k:", number, (struct pattern){1, 1000, 0});
	for (uint32_t number = 0; number < 8000; number++) {
		if (number == 4000)
			restart_unbuilt(rig);
		assert_int_equal(delete_key(rig->worker, key_of(&key, "held:", number), 600),
				 CACHE_NOT_FOUND);
	}
	assert_int_equal(rig_counter(rig, COUNTER_guard_evictions), 0);
}

// Overwrites spread each chain over several pages.
static void fill_with_chains(struct rig *rig) {
	uint64_t random_state = 5;
	for (uint32_t step = 0; step < 3000; step++)
		put(rig, "k:", (uint32_t)random_below(&random_state, 1000),
		    (struct pattern){1, 5000 + random_below(&random_state, 40000), 0});
}

// Values of other lengths put their first chunks where the old ones had their links.
static void a_new_item_in_a_freed_link_is_not_adopted(void **state) {
	struct rig *rig = *state;
	uint64_t random_state = 7;
	rig_open(rig);
	fill_with_chains(rig);
	restart_unbuilt(rig);
	for (uint32_t generation = 2; generation < 6; generation++)
		for (uint32_t number = 0; number < 1000; number += 10)
			put(rig, "k:", number,
			    (struct pattern){generation, 9000 + random_below(&random_state, 9000),
					     0});
	rig_settle(rig);
	uint64_t found = 0;
	for (uint32_t number = 0; number < 1000; number++)
		found += get(rig, "k:", number) != 0;
	assert_int_equal(rig_value_count(rig), found);
	rig_assert_sound_and_flush(rig);
}

// A reload checks its pools with a worker that never writes, and so never reports its count itself.
static void items_that_a_change_of_pools_adopts_are_counted(void **state) {
	struct rig *rig = *state;
	struct error error;
	rig_open(rig);
	fill_with_chains(rig);
	uint64_t held = rig_value_count(rig);
	restart_unbuilt(rig);
	rig_add_pool(rig, "k:", (struct pool_settings){.share_percent = 10});
	assert_int_equal(cache_check_change(rig->worker, &rig->settings, &error), 0);
	assert_int_equal(rig->cache->item_count, held);
}

static void a_share_that_may_fit_after_the_rebuild_is_refused_with_that_advice(void **state) {
	struct rig *rig = *state;
	struct error error;
	struct key key;
	rig_add_pool(rig, "k:",
		     (struct pool_settings){.share_bytes = 4 * MEBIBYTE, .refuse_when_full = true});
	rig->settings.stale_s = 0;
	rig_open(rig);
	for (uint32_t number = 0; number < 3000; number++)
		put(rig, "k:", number, (struct pattern){1, 1000, 0});
	for (uint32_t number = 0; number < 3000; number++)
		if (number % 10 != 0)
			delete_key(rig->worker, key_of(&key, "k:", number), 0);
	restart_unbuilt(rig);
	rig->settings.plan.pools[1].share_bytes = MEBIBYTE;
	assert_int_equal(rig_change(rig, &error), -ENOSPC);
	assert_non_null(strstr(error.text, "try again once the store is rebuilt"));
	rig_settle(rig);
	assert_int_equal(rig_change(rig, &error), 0);
}

static void forget_owners_of_links(struct rig *rig) {
	const struct store *store = cache_store(rig->cache);
	struct key key;
	for (uint32_t number = 0; number < 1000; number++) {
		const struct item *item =
			lookup_of(cache_worker_reader(rig->worker), key_of(&key, "k:", number))
				.item;
		struct link *link = item ? item_first_link(store, item) : NULL;
		for (; link != NULL; link = link_at(store, &link->next_line))
			link->owner_line = 0;
	}
}

static void write_small_values_then_read_chains(struct rig *rig) {
	for (uint32_t number = 0; number < 5000; number++)
		put(rig, "new:", number, (struct pattern){1, 1000, 0});
	rig_settle(rig);
	for (uint32_t number = 0; number < 1000; number++)
		get(rig, "k:", number);
	rig_assert_sound_and_flush(rig);
}

// This is what a kill of a release of format 1 may leave.
static void a_suspect_store_does_not_rely_on_the_owners_in_its_links(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	fill_with_chains(rig);
	forget_owners_of_links(rig);
	cache_store(rig->cache)->header->is_suspect = true;
	rig_close(rig);
	rig->settings.rebuild_first_limit_bytes = 1;
	rig_open(rig);
	write_small_values_then_read_chains(rig);
	assert_false(cache_store(rig->cache)->header->is_suspect);
}

static void assert_stops_for_damage(struct rig *rig, void (*work)(struct rig *rig)) {
	rig_close(rig);
	rig->settings.rebuild_first_limit_bytes = 1;
	pid_t child = fork_child();
	if (child == 0) {
		rig_open(rig);
		work(rig);
		_exit(0);
	}
	int status;
	waitpid(child, &status, 0);
	assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
}

static void sweep_one_page_and_settle(struct rig *rig) {
	const struct item *item = lookup_of(cache_worker_reader(rig->worker), SPAN("next")).item;
	recovery_sweep_page(rig->worker, store_page_of(cache_store(rig->cache), item));
	rig_settle(rig);
}

// The large value's last links share a page with the next value. They seem unused and are freed, so
// their item must not be adopted later.
static void links_with_damaged_owners_stop_the_run(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	put_pattern(rig->worker, SPAN("first"), (struct pattern){1, 5000, 0});
	put(rig, "k:", 0, (struct pattern){1, 40000, 0});
	put_pattern(rig->worker, SPAN("next"), (struct pattern){1, 5000, 0});
	forget_owners_of_links(rig);
	assert_stops_for_damage(rig, sweep_one_page_and_settle);
}

// Copies the key's slot to the parent of its bucket, as a merge does. False unless that bucket is
// the last, and its parent has room.
static bool begin_merging(const struct store *store, struct span key) {
	uint64_t hash = store_hash(store, key);
	uint32_t last = index_bucket_count(store) - 1;
	if (last < INDEX_FIRST_BUCKETS || index_position(hash, last + 1) != last)
		return false;
	struct bucket *parent = index_bucket(store, index_parent(last));
	unsigned vacant = bucket_match(parent, 0);
	if (vacant != 0)
		parent->slots[__builtin_ctz(vacant)].word =
			slot_load(index_find(store, key, hash, KIND_VALUE).slot);
	return vacant != 0;
}

static bool any_key_begins_merging(const struct store *store, uint32_t count, uint32_t *number) {
	struct key key;
	for (*number = 1; *number <= count && count % 1000 == 0; ++*number)
		if (begin_merging(store, key_of(&key, "k:", *number)))
			return true;
	return false;
}

static void a_key_that_a_kill_left_in_two_buckets_can_be_written_at_once(void **state) {
	struct rig *rig = *state;
	uint32_t number = 0, merging;
	rig_open(rig);
	do
		put(rig, "k:", ++number, (struct pattern){1, 1, 0});
	while (!any_key_begins_merging(cache_store(rig->cache), number, &merging));
	restart_unbuilt(rig);
	put(rig, "k:", merging, (struct pattern){2, 1, 0});
	rig_settle(rig);
	assert_int_equal(get(rig, "k:", merging), 2);
	rig_assert_sound_and_flush(rig);
}

static void damage_that_is_found_later_stops_the_run_and_the_next_refuses_the_store(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	put_pattern(rig->worker, SPAN("key"), (struct pattern){1, 10, 0});
	cache_worker_begin(rig->worker);
	*(char *)item_key(lookup_of(cache_worker_reader(rig->worker), SPAN("key")).item).data = 'K';
	cache_worker_end(rig->worker);
	assert_stops_for_damage(rig, rig_settle);
	struct error error;
	assert_int_equal(cache_open(&rig->settings, &rig->cache, &error), -EUCLEAN);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(gets_sets_and_deletes_need_no_rebuild),
		RIG_TEST(a_full_store_evicts_only_old_items_and_no_more_than_it_must),
		RIG_TEST(a_full_pool_that_refuses_writes_keeps_its_keys_and_no_write_waits_for_it),
		RIG_TEST(new_values_get_their_time_in_the_small_queues),
		RIG_TEST(holdoffs_outlast_values_that_are_not_yet_on_a_queue),
		RIG_TEST(a_new_item_in_a_freed_link_is_not_adopted),
		RIG_TEST(items_that_a_change_of_pools_adopts_are_counted),
		RIG_TEST(a_share_that_may_fit_after_the_rebuild_is_refused_with_that_advice),
		RIG_TEST(a_suspect_store_does_not_rely_on_the_owners_in_its_links),
		RIG_TEST(links_with_damaged_owners_stop_the_run),
		RIG_TEST(a_key_that_a_kill_left_in_two_buckets_can_be_written_at_once),
		RIG_TEST(damage_that_is_found_later_stops_the_run_and_the_next_refuses_the_store),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
