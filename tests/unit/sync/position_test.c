// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Positions: their text in the position file, and their order.

#include "common/base/random.h"
#include "sync/core/position.h"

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
	while (position_set(&position, (struct commit_id){(uint32_t)random_next(&random) | 1U << 31,
							  UINT32_MAX, UINT64_MAX - position.count}))
		continue;
	assert_int_equal(position.count, POSITION_PARTITION_LIMIT);
	assert_true(position_parse(&again, SOURCE_MARIADB,
				   span_of(position_format(&position, SOURCE_MARIADB).text)));
	assert_memory_equal(&again, &position, sizeof(position));
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_texts_are_refused),
		cmocka_unit_test(position_covers_another_only_in_every_partition),
		cmocka_unit_test(partitions_that_the_reader_has_reached_are_dropped),
		cmocka_unit_test(longest_position_survives_its_text),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
