// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/host_port.h"

#include <net/if.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static void each_spelling_reads_as_its_host_and_port(UNUSED void **state) {
	static const char *const cases[][2] = {
		{"cache", "cache:7"},
		{"cache:65535", "cache:65535"},
		{"10.0.0.1:1", "10.0.0.1:1"},
		{"[::1]", "[::1]:7"},
		{"[::1]:9", "[::1]:9"},
		{"::1", "[::1]:7"},
		{"::", "[::]:7"},
		{"1:2::3", "[1:2::3]:7"},
		{"fe80::1%eth0", "[fe80::1%eth0]:7"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct host_port name;
		assert_true(host_port_parse(&name, span_of(cases[i][0]), 7));
		char *text = host_port_format(&name);
		assert_string_equal(text, cases[i][1]);
		free(text);
	}
}

static void anything_else_is_refused(UNUSED void **state) {
	static const char *const cases[] = {
		"",          ":1",   "cache:", "cache:0", "cache:65536", "cache:+1",
		"cache:1:2", "[::1", "[::1]9", "[]:1",    "[::1]:x"};
	struct host_port name;
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_false(host_port_parse(&name, span_of(cases[i]), 7));
	char too_long[HOST_LIMIT_BYTES + 1];
	memset(too_long, 'a', sizeof(too_long));
	assert_false(host_port_parse(&name, (struct span){too_long, sizeof(too_long)}, 7));
}

static void a_socket_address_needs_a_port_and_takes_no_name(UNUSED void **state) {
	union socket_address bare, spelled;
	assert_true(socket_address_parse(&bare, "9150"));
	assert_true(socket_address_parse(&spelled, "[::ffff:127.0.0.1]:9150"));
	assert_true(socket_address_equal(&bare, &spelled));
	assert_true(socket_address_parse(&spelled, "[fe80::1%lo]:9150"));
	assert_int_equal(spelled.ipv6.sin6_scope_id, if_nametoindex("lo"));
	static const char *const cases[] = {"0",   "65536",          "127.0.0.1",
					    "::1", "localhost:9150", "10.1:9150"};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
		assert_false(socket_address_parse(&bare, cases[i]));
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_spelling_reads_as_its_host_and_port),
		cmocka_unit_test(anything_else_is_refused),
		cmocka_unit_test(a_socket_address_needs_a_port_and_takes_no_name),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
