// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The parsers of lines, meta flags and binary headers.

#include "common/base/random.h"
#include "common/proto/binary.h"
#include "common/proto/meta.h"
#include "common/proto/reply.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define assert_span(actual, literal) assert_true(span_equal(actual, SPAN(literal)))

static void a_line_is_split_into_its_parts(UNUSED void **state) {
	struct request request;
	assert_int_equal(request_parse(SPAN("cas  key 1 2 30 4 noreply \r\nrest"), &request),
			 PARSE_OK);
	assert_int_equal(request.command, COMMAND_CAS);
	assert_span(request.key, "key");
	assert_span(request.arguments, " 1 2 30 4");
	assert_true(request.noreply);
	assert_int_equal(request.line_bytes, 28);
	assert_int_equal(request.body_bytes, 32);
}

static void every_command_is_found_by_its_name(UNUSED void **state) {
	for (enum command command = 0; command <= COMMAND_UNKNOWN; command++)
		assert_int_equal(command_find(command_table[command].name), command);
}

static void check_line_limit(const char *start, size_t limit_bytes) {
	struct request request;
	char *line = test_malloc(limit_bytes + 1);
	memset(line, ' ', limit_bytes);
	put_bytes(line, span_of(start));
	line[limit_bytes] = '\n';
	assert_int_equal(request_parse((struct span){line, limit_bytes - 1}, &request),
			 PARSE_INCOMPLETE);
	assert_int_equal(request_parse((struct span){line, limit_bytes}, &request), PARSE_OVERSIZE);
	assert_int_equal(request_parse((struct span){line, limit_bytes + 1}, &request),
			 PARSE_OVERSIZE);
	line[limit_bytes - 1] = '\n';
	assert_int_equal(request_parse((struct span){line, limit_bytes}, &request), PARSE_OK);
	test_free(line);
}

static void limits_do_not_depend_on_how_much_has_arrived(UNUSED void **state) {
	check_line_limit("mg k", LINE_LIMIT_BYTES);
	check_line_limit("gats 0 k", KEYS_LINE_LIMIT_BYTES);
}

static void a_long_key_is_found_wherever_it_is(UNUSED void **state) {
	uint64_t seed = 1;
	for (unsigned round = 0; round < 2000; round++) {
		struct buffer line = buffer_growing(4096);
		bool fits = true;
		buffer_append(&line, SPAN("get"));
		for (unsigned i = 0; i < 6; i++) {
			int length =
				(int)random_below(&seed, 4) + (random_below(&seed, 2) ? 1 : 248);
			buffer_append_format(&line, " %0*d", length, 0);
			fits &= length <= KEY_LIMIT_BYTES;
		}
		buffer_append(&line, SPAN("\r\n"));
		struct request request;
		assert_int_equal(request_parse(buffer_span(&line), &request),
				 fits ? PARSE_OK : PARSE_INVALID);
		buffer_free(&line);
	}
}

static void check_field(uint64_t number) {
	char expected[32];
	char actual[1 + NUMBER_ROOM_BYTES + 1];
	snprintf(expected, sizeof(expected), " %" PRIu64, number);
	*put_field(actual, number) = '\0';
	assert_string_equal(actual, expected);
}

static void numbers_print_as_printf_prints_them(UNUSED void **state) {
	uint64_t power = 1;
	for (unsigned digits = 1; digits <= 20; digits++, power *= 10) {
		check_field(power - 1);
		check_field(power);
	}
	check_field(UINT64_MAX);
	uint64_t seed = 2;
	for (uint64_t number = 0; number < 100000; number++) {
		check_field(number);
		check_field(random_next(&seed) >> number % 64);
	}
}

static const char *parse_meta(const char *line, struct meta *meta) {
	struct request request;
	assert_int_equal(request_parse(span_of(line), &request), PARSE_OK);
	return meta_parse(&request, meta);
}

static void meta_keys_are_decoded(UNUSED void **state) {
	struct meta meta;
	assert_null(parse_meta("mg +/8A b\n", &meta));
	assert_span(meta.key, "\xfb\xff\0");
	assert_null(parse_meta("mg YWJjZGU= b\n", &meta));
	assert_span(meta.key, "abcde");
	assert_null(parse_meta("mg YQ== b\n", &meta));
	assert_span(meta.key, "a");
	assert_non_null(parse_meta("mg ==== b\n", &meta));
	assert_non_null(parse_meta("mg Y=Q= b\n", &meta));
	assert_non_null(parse_meta("mg YQ b\n", &meta));
}

static void only_known_letters_are_flags(UNUSED void **state) {
	for (unsigned letter = '!'; letter <= UINT8_MAX; letter++) {
		char line[32];
		struct meta meta;
		snprintf(line, sizeof(line), "ms YQ== 1 %c1\n", letter);
		assert_int_equal(parse_meta(line, &meta) == NULL,
				 strchr("bcfhklqstuvxCDEFIJLMNOPRTV", (int)letter) != NULL);
	}
}

static void a_binary_request_is_known_by_its_head(UNUSED void **state) {
	char bytes[] = "\x80\x11\0\1\x08\0\0\0"
		       "\0\0\1\x09"
		       "abcd\0\0\0\0\0\0\0\7"
		       "\0\0\1\2\0\0\0\3k";
	struct span head = {bytes, sizeof(bytes) - 1};
	struct binary_request request;
	for (size_t length = 0; length < head.length; length++)
		assert_int_equal(binary_parse((struct span){bytes, length}, &request),
				 PARSE_INCOMPLETE);
	assert_int_equal(binary_parse(head, &request), PARSE_OK);
	assert_true(request.command == COMMAND_SET && request.traits & TRAIT_QUIET);
	assert_span(request.key, "k");
	assert_int_equal(request.cas, 7);
	assert_int_equal(request.value_bytes, 256);
	assert_int_equal(binary_extra(&request, 0, 4), 0x102);
	assert_int_equal(binary_extra(&request, 6, 4), 0);
	bytes[1] = 0x7f;
	assert_int_equal(binary_parse(head, &request), PARSE_INVALID);
	bytes[1] = 0; // a get has neither extras nor a value
	assert_int_equal(binary_parse(head, &request), PARSE_OVERSIZE);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_line_is_split_into_its_parts),
		cmocka_unit_test(every_command_is_found_by_its_name),
		cmocka_unit_test(limits_do_not_depend_on_how_much_has_arrived),
		cmocka_unit_test(a_long_key_is_found_wherever_it_is),
		cmocka_unit_test(numbers_print_as_printf_prints_them),
		cmocka_unit_test(meta_keys_are_decoded),
		cmocka_unit_test(only_known_letters_are_flags),
		cmocka_unit_test(a_binary_request_is_known_by_its_head),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
