// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/budget.h"

#include "common/base/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define ACCOUNTS 20
#define UNIT_BYTES (2 * BUDGET_ALLOWANCE_BYTES)
#define LIMIT_BYTES (10 * UNIT_BYTES)

struct fixture {
	struct budget budget;
	struct budget_account accounts[ACCOUNTS];
};

static void fixture_init(struct fixture *fixture) {
	*fixture = (struct fixture){0};
	budget_init(&fixture->budget, LIMIT_BYTES, LIMIT_BYTES);
}

static void small_amounts_are_not_charged(UNUSED void **state) {
	struct fixture fixture;
	fixture_init(&fixture);
	budget_charge(&fixture.budget, &fixture.accounts[0], BUDGET_ALLOWANCE_BYTES);
	assert_int_equal(fixture.budget.held_bytes, 0);
	budget_charge(&fixture.budget, &fixture.accounts[0], UNIT_BYTES);
	assert_int_equal(fixture.budget.held_bytes, UNIT_BYTES);
}

static void reservations_are_granted_in_order_of_arrival(UNUSED void **state) {
	struct fixture fixture;
	fixture_init(&fixture);
	struct budget_account *accounts = fixture.accounts;
	static const size_t units[] = {6, 6, 1};
	for (size_t i = 0; i < ARRAY_LENGTH(units); i++)
		budget_request(&fixture.budget, &accounts[i], REQUEST_VALUE, units[i] * UNIT_BYTES);
	assert_true(budget_grant(&fixture.budget, 0));
	assert_int_equal(accounts[0].grant, GRANT_GIVEN);
	assert_int_equal(accounts[2].grant, GRANT_WAITING);
	budget_release(&fixture.budget, &accounts[0]);
	assert_false(budget_grant(&fixture.budget, 0));
	assert_int_equal(fixture.budget.held_bytes, 7 * UNIT_BYTES);
}

static void one_request_goes_on_unless_copies_are_over_the_limit(UNUSED void **state) {
	struct fixture fixture;
	fixture_init(&fixture);
	for (size_t i = 0; i < ACCOUNTS; i++) {
		budget_charge(&fixture.budget, &fixture.accounts[i], UNIT_BYTES);
		budget_request(&fixture.budget, &fixture.accounts[i], REQUEST_VALUE,
			       2 * UNIT_BYTES);
	}
	budget_grant(&fixture.budget, LIMIT_BYTES + 1);
	assert_int_equal(fixture.budget.granted_counts[REQUEST_VALUE], 0);
	budget_grant(&fixture.budget, 0);
	assert_int_equal(fixture.budget.granted_counts[REQUEST_VALUE], 1);
}

static void random_reservations_stay_within_the_limit_and_add_up(UNUSED void **state) {
	struct fixture fixture;
	fixture_init(&fixture);
	uint64_t seed = 1;
	for (int step = 0; step < 100000; step++) {
		struct budget_account *account = &fixture.accounts[random_below(&seed, ACCOUNTS)];
		if (account->grant == GRANT_NONE)
			budget_request(&fixture.budget, account, REQUEST_VALUE,
				       1 + random_below(&seed, LIMIT_BYTES / 2));
		else
			budget_release(&fixture.budget, account);
		bool is_short = budget_grant(&fixture.budget, 0);
		size_t granted_bytes = 0;
		bool any_waits = false;
		for (account = fixture.accounts; account < fixture.accounts + ACCOUNTS; account++) {
			any_waits |= account->grant == GRANT_WAITING;
			if (account->grant == GRANT_GIVEN)
				granted_bytes += account->reserved_bytes;
		}
		assert_int_equal(fixture.budget.held_bytes, granted_bytes);
		assert_in_range(granted_bytes, any_waits ? LIMIT_BYTES / 2 : 0, LIMIT_BYTES);
		assert_int_equal(is_short, any_waits);
	}
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_amounts_are_not_charged),
		cmocka_unit_test(reservations_are_granted_in_order_of_arrival),
		cmocka_unit_test(one_request_goes_on_unless_copies_are_over_the_limit),
		cmocka_unit_test(random_reservations_stay_within_the_limit_and_add_up),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
