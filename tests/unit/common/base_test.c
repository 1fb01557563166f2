// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Spans, buffers, the byte queue and the option parser.

#include "common/base/buffer.h"
#include "common/base/byte_queue.h"
#include "common/base/options.h"
#include "common/base/random.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static void numbers_print_and_read_as_libc_has_them(UNUSED void **state) {
	uint64_t random_state = 1;
	for (int i = 0; i < 10000; i++) {
		uint64_t number = random_next(&random_state) >> random_below(&random_state, 64);
		uint64_t read_back;
		char expected[32];
		char storage[32];
		struct buffer text = buffer_fixed(storage, sizeof(storage));
		snprintf(expected, sizeof(expected), "%" PRIu64, number);
		buffer_append_unsigned(&text, number);
		assert_true(span_equal(buffer_span(&text), span_of(expected)));
		assert_true(span_to_unsigned(buffer_span(&text), &read_back));
		assert_int_equal(read_back, number);
	}
}

static void only_digits_that_fit_are_a_number(UNUSED void **state) {
	static const char *const refused[] = {
		"", "-1", "+1", " 1", "1 ", "1x", "18446744073709551616"};
	uint64_t number;
	for (size_t i = 0; i < ARRAY_LENGTH(refused); i++)
		assert_false(span_to_unsigned(span_of(refused[i]), &number));
	assert_true(span_to_unsigned(SPAN("18446744073709551615"), &number));
}

static void words_taken_together_are_those_taken_one_by_one(UNUSED void **state) {
	uint64_t random_state = 1;
	for (int round = 0; round < 10000; round++) {
		char text[80];
		struct span together = {text, random_below(&random_state, sizeof(text) + 1)};
		struct span singly = together;
		for (size_t i = 0; i < together.length; i++)
			text[i] = "  !\xa0\0key"[random_below(&random_state, 8)];
		struct span words[8];
		size_t limit = 1 + random_below(&random_state, ARRAY_LENGTH(words));
		for (size_t count; (count = span_take_words(&together, words, limit)) > 0;) {
			assert_in_range(count, together.length > 0 ? limit : 1, limit);
			for (size_t i = 0; i < count; i++) {
				struct span word = span_take_word(&singly);
				assert_ptr_equal(words[i].data, word.data);
				assert_int_equal(words[i].length, word.length);
			}
		}
		assert_int_equal(span_take_word(&singly).length, 0);
	}
}

static void a_buffer_stops_at_its_limit_and_says_so(UNUSED void **state) {
	struct buffer buffer = buffer_growing(5000);
	assert_non_null(buffer_extend(&buffer, 4999));
	buffer_append(&buffer, SPAN("ab"));
	assert_true(buffer.overflowed);
	assert_int_equal(buffer.length, 4999);
	assert_null(buffer_extend(&buffer, SIZE_MAX));
	buffer_truncate(&buffer, 0);
	assert_false(buffer.overflowed);
	buffer_free(&buffer);
}

static void control_bytes_are_escaped(UNUSED void **state) {
	char storage[64];
	struct buffer buffer = buffer_fixed(storage, sizeof(storage));
	buffer_append_escaped(&buffer, SPAN("a\033[2J\n\x9b"));
	assert_true(span_equal(buffer_span(&buffer), SPAN("a\\x1b[2J\\x0a\\x9b")));
}

struct settings {
	uint64_t size_bytes;
	uint64_t mode;
};

static const struct option_row rows[] = {
	{"size", 's', OPTION_BYTES, offsetof(struct settings, size_bytes), "SIZE", "1k", 1,
	 GIBIBYTE, .help = ""},
	{"mode", 0, OPTION_CHOICE, offsetof(struct settings, mode), "off|on", "off", .help = ""},
};
static const struct option_table table = {"test", .summary = "", .rows = rows,
					  .row_count = ARRAY_LENGTH(rows)};

static int parse(struct settings *settings, const char *word, struct error *error) {
	char *argv[] = {(char *)"test", (char *)word, NULL};
	options_set_defaults(&table, settings);
	return options_parse(&table, settings, 2, argv, error);
}

static void options_take_units_and_choices(UNUSED void **state) {
	struct settings settings;
	struct error error;
	assert_int_equal(parse(&settings, "-s3M", &error), 2);
	assert_int_equal(settings.size_bytes, 3 * MEBIBYTE);
	assert_int_equal(parse(&settings, "--mode=ON", &error), 2);
	assert_int_equal(settings.mode, 1);
	assert_int_equal(settings.size_bytes, KIBIBYTE);
}

static void a_bad_option_is_named(UNUSED void **state) {
	static const char *const cases[][2] = {
		{"--size=2g", "size"},  {"--size=-1", "size"},   {"--size=17179869185g", "size"},
		{"--mode=o", "off|on"}, {"-s", "needs a value"}, {"--sizes", "--sizes"},
		{"stray", "stray"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct settings settings;
		struct error error;
		assert_true(parse(&settings, cases[i][0], &error) < 0);
		assert_non_null(strstr(error.text, cases[i][1]));
	}
}

static void a_queue_gives_its_bytes_back_in_order(UNUSED void **state) {
	const size_t limit_bytes = 5000;
	struct byte_queue queue = byte_queue_growing(limit_bytes);
	uint64_t random_state = 1;
	size_t added = 0, taken = 0;
	for (int i = 0; i < 20000; i++) {
		size_t count = 1 + random_below(&random_state, 2000);
		char *space = byte_queue_reserve(&queue, count);
		assert_int_equal(space != NULL, added - taken + count <= limit_bytes);
		for (; space != NULL && count > 0; count--, queue.bytes.length++)
			*space++ = (char)(added++ % 101);
		if (added > taken && random_below(&random_state, 20) == 0)
			assert_true(byte_queue_resize(&queue, added - taken));
		struct span front = byte_queue_span(&queue);
		assert_int_equal(front.length, added - taken);
		count = random_below(&random_state, front.length + 1) / 2;
		byte_queue_consume(&queue, count);
		for (size_t j = 0; j < count; j++)
			assert_true(front.data[j] == (char)(taken++ % 101));
	}
	byte_queue_free(&queue);
}

static void an_emptied_queue_reuses_its_space(UNUSED void **state) {
	struct byte_queue queue = byte_queue_growing(8);
	for (int i = 0; i < 3; i++) {
		buffer_append(&queue.bytes, SPAN("sixsix"));
		struct span front = byte_queue_span(&queue);
		assert_int_equal(front.length, 6);
		byte_queue_consume(&queue, front.length);
		assert_true(span_equal(front, SPAN("sixsix")));
	}
	byte_queue_free(&queue);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_print_and_read_as_libc_has_them),
		cmocka_unit_test(only_digits_that_fit_are_a_number),
		cmocka_unit_test(words_taken_together_are_those_taken_one_by_one),
		cmocka_unit_test(a_buffer_stops_at_its_limit_and_says_so),
		cmocka_unit_test(a_queue_gives_its_bytes_back_in_order),
		cmocka_unit_test(an_emptied_queue_reuses_its_space),
		cmocka_unit_test(control_bytes_are_escaped),
		cmocka_unit_test(options_take_units_and_choices),
		cmocka_unit_test(a_bad_option_is_named),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
