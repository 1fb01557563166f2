// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Positions: their text in the position file, and their order.

#include "common/base/random.h"
#include "sync/core/position.h"
#include "sync/postgresql/snapshot.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static struct position parse(const char *text) {
	struct position position;
	assert_true(position_parse(&position, SOURCE_MARIADB, span_of(text)));
	return position;
}

static bool covers(const char *text, const char *target_text) {
	struct position position = parse(text), target = parse(target_text);
	return position_covers(&position, &target);
}

static void bad_texts_are_refused(UNUSED void **state) {
	static const char *const gtids[] = {"0-1", "0-1-2-3", "0-1-2,0-1-3",
					    ",",   "0:1",     "4294967296-1-1"};
	static const char *const offsets[] = {"0", "0:", "0-1-2", "0:-1", "0:9223372036854775808"};
	struct position position;
	for (size_t i = 0; i < ARRAY_LENGTH(gtids); i++)
		assert_false(position_parse(&position, SOURCE_MARIADB, span_of(gtids[i])));
	for (size_t i = 0; i < ARRAY_LENGTH(offsets); i++)
		assert_false(position_parse(&position, SOURCE_KAFKA, span_of(offsets[i])));
}

static void position_covers_another_only_in_every_partition(UNUSED void **state) {
	assert_true(covers("0-1-5,7-1-2", "7-9-2,0-1-4"));
	assert_true(covers("0-1-5", ""));
	assert_false(covers("0-1-5,7-1-1", "0-1-4,7-1-2"));
	assert_false(covers("0-1-5", "7-1-1"));
}

static void partitions_that_the_reader_has_reached_are_dropped(UNUSED void **state) {
	struct position position = parse("0-1-5,1-1-5,2-1-5,3-1-5"),
			reader = parse("0-1-5,1-1-4,2-1-6");
	position_drop_reached(&position, &reader);
	assert_string_equal(position_format(&position, SOURCE_MARIADB).text, "1-1-5,3-1-5");
}

static void longest_position_survives_its_text(UNUSED void **state) {
	struct position position = {0}, again;
	uint64_t random = 4;
	while (position_set(
		&position,
		(struct commit_id){.partition = (uint32_t)random_next(&random) | 1U << 31,
				   .server_id = UINT32_MAX,
				   .sequence = UINT64_MAX - position.count}))
		continue;
	assert_int_equal(position.count, POSITION_ENTRY_LIMIT);
	assert_true(position_parse(&again, SOURCE_MARIADB,
				   span_of(position_format(&position, SOURCE_MARIADB).text)));
	assert_memory_equal(&again, &position, sizeof(position));
}

#define UUID "0102f304-0506-0708-090a-0b0c0d0e0fff"

static void expect_text(enum source_kind kind, const char *text, const char *expected) {
	struct position position;
	assert_int_equal(position_parse(&position, kind, span_of(text)), expected != NULL);
	if (expected != NULL)
		assert_string_equal(position_format(&position, kind).text, expected);
}

static void gtid_sets_and_lsns_read_as_their_servers_write_them(UNUSED void **state) {
	expect_text(SOURCE_MYSQL, UUID ":7:1-5:job:2,\n" UUID ":6", UUID ":1-7," UUID ":job:2-2");
	expect_text(SOURCE_POSTGRESQL, "16/b374D848", "16/B374D848");
	expect_text(SOURCE_POSTGRESQL, "FFFFFFFF/0", "FFFFFFFF/0");
	static const char *const sets[] = {UUID,
					   UUID ":0",
					   UUID ":5-4",
					   UUID ":1-",
					   UUID ":job",
					   "x:1",
					   UUID ":tag_that_is_longer_than_32_bytes_:1"};
	static const char *const lsns[] = {"16",          "16/",     "/1", "1/2/3",
					   "1/123456789", "1/2,1/3", "1/G"};
	for (size_t i = 0; i < ARRAY_LENGTH(sets); i++)
		expect_text(SOURCE_MYSQL, sets[i], NULL);
	for (size_t i = 0; i < ARRAY_LENGTH(lsns); i++)
		expect_text(SOURCE_POSTGRESQL, lsns[i], NULL);
}

static void gtid_set_agrees_with_a_bitmap(UNUSED void **state) {
	uint64_t random = 5;
	for (size_t round = 0; round < 300; round++) {
		struct position set;
		bool has[2][72] = {0};
		set.count = 0;
		for (size_t step = 0; step < 40; step++) {
			struct commit_id added = {.first = 1 + random_below(&random, 64)};
			added.origin.tag[0] = (char)random_below(&random, 2);
			added.sequence = added.first + random_below(&random, step % 4 + 1);
			assert_true(position_set(&set, added));
			memset(&has[(int)added.origin.tag[0]][added.first], true,
			       added.sequence - added.first + 1);
			size_t intervals = 0;
			for (int tag = 0; tag < 2; tag++)
				for (uint64_t number = 1; number < 72; number++) {
					struct commit_id one = {.first = number,
								.sequence = number,
								.origin.tag = {(char)tag}};
					assert_int_equal(position_has(&set, &one),
							 has[tag][number]);
					intervals += has[tag][number] && !has[tag][number - 1];
				}
			assert_int_equal(set.count, intervals);
		}
	}
}

static void snapshot_shows_only_transactions_that_have_ended(UNUSED void **state) {
	assert_true(snapshot_shows(SPAN("10:20:10,14"), 9));
	assert_true(snapshot_shows(SPAN("10:20:10,14"), 19));
	assert_false(snapshot_shows(SPAN("10:20:10,14"), 14));
	assert_false(snapshot_shows(SPAN("10:20:10,14"), 20));
	assert_false(snapshot_shows(SPAN(""), 1));
	// The low half has wrapped around.
	assert_true(snapshot_shows(SPAN("4294967290:4294967300:4294967290"), UINT32_MAX));
	assert_false(snapshot_shows(SPAN("4294967290:4294967300:4294967299"), 3));
	assert_false(snapshot_shows(SPAN("4294967290:4294967295:"), 3));
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_texts_are_refused),
		cmocka_unit_test(position_covers_another_only_in_every_partition),
		cmocka_unit_test(partitions_that_the_reader_has_reached_are_dropped),
		cmocka_unit_test(longest_position_survives_its_text),
		cmocka_unit_test(gtid_sets_and_lsns_read_as_their_servers_write_them),
		cmocka_unit_test(gtid_set_agrees_with_a_bitmap),
		cmocka_unit_test(snapshot_shows_only_transactions_that_have_ended),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
