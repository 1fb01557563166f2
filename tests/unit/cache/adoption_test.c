// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What a store carries from one control plane to the next: clocks, flushes, pools, and damage.

#include "common/store/file.h"
#include "common/store/verify.h"
#include "unit/cache/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static void restart(struct rig *rig) {
	rig_close(rig);
	rig_open(rig);
}

static void deadlines_carry_on_across_a_reboot(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	put_pattern(rig->worker, SPAN("brief"), (struct pattern){1, 10, 50});
	put_pattern(rig->worker, SPAN("longer"), (struct pattern){1, 10, 200});
	// Another boot, whose time since boot is unrelated, 100 s after the last heartbeat.
	struct store_header *header = cache_store(rig->cache)->header;
	header->boot_id[0] ^= 1;
	header->clock_offset_ms += 123456789;
	header->heartbeat_wall_ms -= 100000;
	struct store reader;
	struct error error;
	assert_int_equal(store_attach(&reader, rig->path, &error), -EAGAIN);
	restart(rig);
	assert_int_equal(get_pattern(rig->worker, SPAN("brief")), 0);
	rig_pass_time(rig, 90);
	assert_int_equal(get_pattern(rig->worker, SPAN("longer")), 1);
	rig_pass_time(rig, 10);
	assert_int_equal(get_pattern(rig->worker, SPAN("longer")), 0);
}

static void a_delayed_flush_comes_due_after_a_restart(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	put_pattern(rig->worker, SPAN("before"), (struct pattern){1, 10, 0});
	cache_flush(rig->worker, cache_deadline_s(rig->worker, 100));
	restart(rig);
	assert_int_equal(get_pattern(rig->worker, SPAN("before")), 1);
	rig_pass_time(rig, 100);
	restart(rig);
	assert_int_equal(get_pattern(rig->worker, SPAN("before")), 0);
	put_pattern(rig->worker, SPAN("after"), (struct pattern){1, 10, 0});
	cache_flush(rig->worker, cache_deadline_s(rig->worker, 100));
	assert_int_equal(get_pattern(rig->worker, SPAN("before")), 0);
	assert_int_equal(get_pattern(rig->worker, SPAN("after")), 1);
}

static void items_follow_a_changed_plan_of_pools(void **state) {
	struct rig *rig = *state;
	struct key key;
	rig_add_pool(rig, "gone:", (struct pool_settings){.share_bytes = MEBIBYTE});
	rig_add_pool(rig, "kept:", (struct pool_settings){.share_bytes = MEBIBYTE});
	rig_open(rig);
	static const char *const prefixes[] = {"gone:", "kept:", "new:"};
	for (uint32_t number = 0; number < 300; number++)
		put_pattern(rig->worker, key_of(&key, prefixes[number % 3], number),
			    (struct pattern){number + 1, 50ULL * number, 0});
	rig->settings.plan = (struct pool_plan){0};
	rig_add_pool(rig, "kept:", (struct pool_settings){.share_bytes = MEBIBYTE});
	rig_add_pool(rig, "new:",
		     (struct pool_settings){.share_bytes = 4 * MEBIBYTE, .refuse_when_full = true});
	restart(rig);
	for (unsigned pool = 0; pool < 3; pool++)
		assert_int_equal(cache_pool_report(rig->cache, pool).values, 100);
	for (uint32_t number = 0; number < 300; number++)
		assert_int_equal(
			get_pattern(rig->worker, key_of(&key, prefixes[number % 3], number)),
			number + 1);
	rig_assert_sound_and_flush(rig);
}

static void a_lease_holds_across_a_restart_and_its_token_is_not_reused(void **state) {
	struct rig *rig = *state;
	rig_open(rig);
	cache_worker_begin(rig->worker);
	uint64_t token = cache_lease_get(rig->worker, SPAN("k")).token;
	cache_worker_end(rig->worker);
	restart(rig);
	cache_worker_begin(rig->worker);
	assert_int_equal(cache_lease_get(rig->worker, SPAN("k")).token, LEASE_TOKEN_WAIT);
	assert_true(cache_lease_get(rig->worker, SPAN("other")).token > token);
	struct write_request fill = {.key = SPAN("k"),
				     .mode = WRITE_LEASE_FILL,
				     .lease_token = token,
				     .deadline_s = DEADLINE_NEVER};
	assert_int_equal(cache_write(rig->worker, &fill).status, CACHE_OK);
	cache_worker_end(rig->worker);
}

static struct index_match find(const struct store *store, const char *key) {
	return index_find(store, span_of(key), store_hash(store, span_of(key)), KIND_VALUE);
}

static void inflict(const struct store *store, enum verify_finding finding) {
	struct index_match small = find(store, "small");
	struct bucket *bucket = index_bucket_of(store, store_hash(store, SPAN("small")));
	if (finding == FINDING_bad_overflow)
		bucket->overflow_line = store_line_of(store, bucket);
	else if (finding == FINDING_bad_offset)
		small.slot->word += 1 << SLOT_OFFSET_SHIFT;
	else if (finding == FINDING_bad_item)
		small.item->value_bytes = 60000;
	else if (finding == FINDING_bad_key)
		*(char *)item_key(small.item).data = 'S';
	else if (finding == FINDING_bad_chain)
		link_at(store, &item_chain(find(store, "large").item)->first_line)->next_line = 0;
	else if (finding == FINDING_bad_serial)
		small.item->serial_high = 1;
	else
		bucket->slots[BUCKET_SLOTS - 1].word = small.slot->word;
}

static uint64_t hash_file(const struct rig *rig) {
	int descriptor = open(rig->path, O_RDONLY | O_CLOEXEC);
	void *bytes = mmap(NULL, rig->settings.size_bytes, PROT_READ, MAP_SHARED, descriptor, 0);
	uint64_t hash = XXH3_64bits(bytes, rig->settings.size_bytes);
	munmap(bytes, rig->settings.size_bytes);
	close(descriptor);
	return hash;
}

static void each_kind_of_damage_is_found_and_refused(void **state) {
	struct rig *rig = *state;
	rig->settings.size_bytes = STORE_MINIMUM_BYTES;
	for (enum verify_finding finding = 0; finding <= FINDING_duplicate_key; finding++) {
		struct verify_report report;
		struct error error;
		struct cache *refused;
		rig->settings.discard_unusable = true;
		rig_open(rig);
		assert_int_equal(rig_value_count(rig), 0);
		put_pattern(rig->worker, SPAN("small"), (struct pattern){1, 10, 0});
		put_pattern(rig->worker, SPAN("large"), (struct pattern){1, 50000, 0});
		inflict(cache_store(rig->cache), finding);
		assert_int_equal(verify_check(cache_store(rig->cache), &report, &error), 0);
		assert_int_equal(report.findings[finding], 1);
		rig_close(rig);
		uint64_t hash = hash_file(rig);
		rig->settings.discard_unusable = false;
		assert_int_equal(cache_open(&rig->settings, &refused, &error), -EUCLEAN);
		assert_non_null(strstr(error.text, "--discard-store"));
		assert_int_equal(hash_file(rig), hash);
	}
}

int main(void) {
	const struct CMUnitTest tests[] = {
		RIG_TEST(deadlines_carry_on_across_a_reboot),
		RIG_TEST(a_delayed_flush_comes_due_after_a_restart),
		RIG_TEST(items_follow_a_changed_plan_of_pools),
		RIG_TEST(a_lease_holds_across_a_restart_and_its_token_is_not_reused),
		RIG_TEST(each_kind_of_damage_is_found_and_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
