// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The parser that strangers reach, on logins with random damage.

#include "common/server/login.h"

#include "common/base/random.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define ROUNDS 5000
#define TEXT_LOGIN "set auth 0 0 10\r\napp secret\r\n"
#define SASL_LOGIN                                               \
	"\x80\x21\0\5\0\0\0\0\0\0\0\x10\0\0\0\0\0\0\0\0\0\0\0\0" \
	"PLAIN\0app\0secret"

static const struct serving_settings settings = {.security.sasl = true};

static bool lies_within(struct span part, struct span whole) {
	return part.length == 0 ||
	       (part.data >= whole.data && part.data + part.length <= whole.data + whole.length);
}

// The input gets memory of its exact size, so that a sanitizer sees any read past it.
static struct login_step read_copy(const char *bytes, size_t length) {
	char storage[256], *copy = malloc(length);
	struct buffer output = buffer_fixed(storage, sizeof(storage));
	assert_non_null(copy);
	struct span input = {memcpy(copy, bytes, length), length};
	struct login_step step = login_read(&settings, input, &output);
	assert_false(output.overflowed);
	assert_true(step.consumed_bytes <= length);
	assert_int_equal(step.consumed_bytes > 0, step.status == SESSION_PAUSED);
	struct span request = {copy, step.consumed_bytes};
	assert_true(lies_within(step.user, request) && lies_within(step.password, request));
	if (step.status == SESSION_NEEDS_INPUT || step.is_attempt)
		assert_int_equal(output.length, 0);
	free(copy);
	return step;
}

static void both_logins_give_the_user_and_the_password(UNUSED void **state) {
	const struct span logins[] = {SPAN(TEXT_LOGIN), SPAN(SASL_LOGIN)};
	for (size_t i = 0; i < ARRAY_LENGTH(logins); i++) {
		struct login_step step = login_read(&settings, logins[i], &(struct buffer){0});
		assert_true(step.is_attempt);
		assert_true(span_equal(step.user, SPAN("app")));
		assert_true(span_equal(step.password, SPAN("secret")));
	}
}

static void the_outcome_is_bounded_and_the_same_in_any_pieces(UNUSED void **state) {
	uint64_t seed = 1;
	for (size_t round = 0; round < ROUNDS; round++) {
		struct span login = round % 2 ? SPAN(TEXT_LOGIN) : SPAN(SASL_LOGIN);
		char bytes[LOGIN_LIMIT_BYTES] = "";
		memcpy(bytes, login.data, login.length);
		for (uint64_t changes = random_next(&seed) % 4; changes > 0; changes--)
			bytes[random_next(&seed) % login.length] = (char)random_next(&seed);
		struct login_step whole = read_copy(bytes, sizeof(bytes));
		assert_int_not_equal(whole.status, SESSION_NEEDS_INPUT);
		for (size_t length = 1; length <= login.length; length++) {
			struct login_step part = read_copy(bytes, length);
			if (part.status == SESSION_NEEDS_INPUT)
				continue;
			assert_int_equal(part.consumed_bytes, whole.consumed_bytes);
			assert_int_equal(part.is_attempt, whole.is_attempt);
		}
	}
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_logins_give_the_user_and_the_password),
		cmocka_unit_test(the_outcome_is_bounded_and_the_same_in_any_pieces),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
