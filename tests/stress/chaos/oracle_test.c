// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The checked load can find only the faults that its oracle rejects, so this shows it each kind.

#include "stress/chaos/oracle.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define KEPT 2
#define LOOSE 3
#define VALUE_BYTES 61

static int open_oracle(void **state) {
	*state = malloc(sizeof(struct oracle));
	return *state != NULL && oracle_init(*state) ? 0 : -1;
}

static int close_oracle(void **state) {
	oracle_free(*state);
	free(*state);
	return 0;
}

// Sends writes until one is of the kind wanted. Those before it go unanswered.
static uint32_t send_write(struct oracle *oracle, uint32_t key, bool is_delete) {
	uint32_t version = oracle_begin_write(oracle, key);
	while (version_is_delete(key, version) != is_delete)
		version = oracle_begin_write(oracle, key);
	return version;
}

static uint32_t land_write(struct oracle *oracle, uint32_t key, bool is_delete) {
	uint32_t version = send_write(oracle, key, is_delete);
	oracle_acknowledge(oracle, key, version);
	return version;
}

static enum verdict show(struct oracle *oracle, struct reading reading, uint32_t version) {
	char storage[VALUE_BYTES];
	struct buffer value = buffer_fixed(storage, sizeof(storage));
	value_append(&value, reading.key, version, VALUE_BYTES);
	return oracle_check_hit(oracle, reading, buffer_span(&value),
				version_flags(reading.key, version), 0);
}

static enum verdict show_now(struct oracle *oracle, uint32_t key, uint32_t version) {
	return show(oracle, oracle_begin_read(oracle, key), version);
}

static enum verdict miss_now(struct oracle *oracle, uint32_t key) {
	return oracle_check_miss(oracle, oracle_begin_read(oracle, key));
}

static void test_any_wrong_byte_is_torn(void **state) {
	char storage[VALUE_BYTES];
	struct buffer value = buffer_fixed(storage, sizeof(storage));
	value_append(&value, KEPT, 5, VALUE_BYTES);
	assert_int_equal(value_version(KEPT, buffer_span(&value)), 5);
	assert_int_equal(value_version(LOOSE, buffer_span(&value)), 0);
	for (size_t i = 0; i < VALUE_BYTES; i++) {
		assert_int_equal(value_version(KEPT, (struct span){storage, i}), 0);
		storage[i] ^= 1;
		assert_int_equal(value_version(KEPT, buffer_span(&value)), 0);
		storage[i] ^= 1;
	}
	assert_int_equal(oracle_check_hit(*state, (struct reading){KEPT, 0}, buffer_span(&value),
					  version_flags(KEPT, 5) + 1, 0),
			 VERDICT_TORN);
}

static void test_an_acknowledgement_ends_older_values(void **state) {
	for (int is_delete = 0; is_delete <= 1; is_delete++) {
		uint32_t old = land_write(*state, LOOSE, false);
		struct reading overlapping = oracle_begin_read(*state, LOOSE);
		land_write(*state, LOOSE, is_delete);
		assert_int_equal(show(*state, overlapping, old), VERDICT_SOUND);
		assert_int_equal(show_now(*state, LOOSE, old), VERDICT_STALE);
	}
}

static void test_an_unanswered_write_stays_once_seen(void **state) {
	uint32_t old = land_write(*state, KEPT, false);
	uint32_t unanswered = send_write(*state, KEPT, false);
	assert_int_equal(show_now(*state, KEPT, old), VERDICT_SOUND);
	assert_int_equal(show_now(*state, KEPT, unanswered), VERDICT_SOUND);
	assert_int_equal(show_now(*state, KEPT, old), VERDICT_STALE);
	assert_int_equal(show_now(*state, KEPT, unanswered + 1), VERDICT_UNWRITTEN);
}

static void test_a_refused_set_leaves_no_value(void **state) {
	for (uint32_t key = KEPT; key <= LOOSE; key++) {
		uint32_t old = land_write(*state, key, false);
		uint32_t refused = send_write(*state, key, false);
		oracle_refuse(*state, key, refused);
		assert_int_equal(show_now(*state, key, refused), VERDICT_UNWRITTEN);
		assert_int_equal(show_now(*state, key, old), VERDICT_STALE);
		assert_int_equal(miss_now(*state, key), VERDICT_SOUND);
	}
}

static void test_a_miss_during_a_set_is_a_loss_if_the_set_is_stored(void **state) {
	uint32_t old = land_write(*state, KEPT, false);
	uint32_t next = send_write(*state, KEPT, false);
	assert_int_equal(next, old + 1);
	assert_int_equal(miss_now(*state, KEPT), VERDICT_SOUND);
	assert_int_equal(oracle_check_earlier_miss(*state, KEPT, next), VERDICT_LOST);
	oracle_note_unanswered(*state, KEPT, next);
	assert_int_equal(oracle_check_earlier_miss(*state, KEPT, next + 1), VERDICT_SOUND);
}

static void test_a_kept_key_misses_only_after_a_delete(void **state) {
	assert_int_equal(miss_now(*state, KEPT), VERDICT_SOUND);
	land_write(*state, KEPT, false);
	land_write(*state, LOOSE, false);
	assert_int_equal(miss_now(*state, KEPT), VERDICT_LOST);
	assert_int_equal(miss_now(*state, LOOSE), VERDICT_SOUND);
	send_write(*state, KEPT, true);
	assert_int_equal(miss_now(*state, KEPT), VERDICT_SOUND);
}

static void test_a_token_has_one_owner(void **state) {
	assert_int_equal(oracle_check_cas(*state, KEPT, 1, 70), VERDICT_SOUND);
	assert_int_equal(oracle_check_cas(*state, KEPT, 1, 70), VERDICT_SOUND);
	assert_int_equal(oracle_check_cas(*state, KEPT, 1, 71), VERDICT_TOKEN_CHANGED);
	assert_int_equal(oracle_check_cas(*state, KEPT, 2, 70), VERDICT_TOKEN_REUSED);
	assert_int_equal(oracle_check_cas(*state, LOOSE, 1, 70), VERDICT_TOKEN_REUSED);
	assert_int_equal(oracle_check_token(*state, 72), VERDICT_SOUND);
	assert_int_equal(oracle_check_token(*state, 72), VERDICT_TOKEN_REUSED);
}

#define LEDGER_TEST(name) cmocka_unit_test_setup_teardown(name, open_oracle, close_oracle)

int main(void) {
	const struct CMUnitTest tests[] = {
		LEDGER_TEST(test_any_wrong_byte_is_torn),
		LEDGER_TEST(test_an_acknowledgement_ends_older_values),
		LEDGER_TEST(test_an_unanswered_write_stays_once_seen),
		LEDGER_TEST(test_a_refused_set_leaves_no_value),
		LEDGER_TEST(test_a_miss_during_a_set_is_a_loss_if_the_set_is_stored),
		LEDGER_TEST(test_a_kept_key_misses_only_after_a_delete),
		LEDGER_TEST(test_a_token_has_one_owner),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
