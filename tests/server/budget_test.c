// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/budget.h"

#include "base/random.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define HOLDINGS 20
#define UNIT_BYTES (2 * BUDGET_ALLOWANCE_BYTES)
#define LIMIT_BYTES (10 * UNIT_BYTES)

struct fixture {
	struct budget_account account; // first, for count_wake()
	struct budget budget;
	struct holding holdings[HOLDINGS];
	size_t wakes;
};

static void count_wake(struct budget_account *account) {
	((struct fixture *)account)->wakes++;
}

static void fixture_init(struct fixture *fixture) {
	*fixture = (struct fixture){0};
	budget_init(&fixture->budget, LIMIT_BYTES);
	budget_account_init(&fixture->account, count_wake);
	for (size_t i = 0; i < HOLDINGS; i++)
		fixture->holdings[i].account = &fixture->account;
}

static void charge(struct fixture *fixture, size_t holding, size_t units, bool progressed) {
	budget_charge(&fixture->budget, &fixture->holdings[holding], units * UNIT_BYTES,
		      progressed);
}

static struct holding *take_evicted(struct fixture *fixture) {
	return budget_take_evicted(&fixture->budget, &fixture->account);
}

static void dripping_is_not_progress(UNUSED void **state) {
	struct fixture fixture;
	fixture_init(&fixture);
	charge(&fixture, 0, 3, false);
	charge(&fixture, 1, 3, false);
	charge(&fixture, 2, 3, false);
	charge(&fixture, 0, 3, true);
	charge(&fixture, 1, 4, false);
	assert_null(take_evicted(&fixture));

	charge(&fixture, 3, 5, false);
	assert_int_equal(fixture.wakes, 1);
	assert_ptr_equal(take_evicted(&fixture), &fixture.holdings[1]);
	assert_ptr_equal(take_evicted(&fixture), &fixture.holdings[2]);
	assert_null(take_evicted(&fixture));
}

static void one_that_finishes_first_is_spared(UNUSED void **state) {
	struct fixture fixture;
	fixture_init(&fixture);
	charge(&fixture, 0, 6, false);
	charge(&fixture, 1, 6, false);
	charge(&fixture, 0, 0, true);
	assert_null(take_evicted(&fixture));
}

static void the_total_stays_true_and_within_the_limit(UNUSED void **state) {
	struct fixture fixture;
	fixture_init(&fixture);
	uint64_t random = 1;
	for (size_t step = 0; step < 100000; step++) {
		size_t holding = random_below(&random, HOLDINGS);
		size_t units = random_below(&random, 12);
		charge(&fixture, holding, units, random_below(&random, 2));
		if (random_below(&random, 2))
			take_evicted(&fixture);
		size_t total_bytes = 0;
		for (size_t i = 0; i < HOLDINGS; i++)
			total_bytes += fixture.holdings[i].evicted ? 0 : fixture.holdings[i].bytes;
		assert_int_equal(fixture.budget.held_bytes, total_bytes);
		assert_in_range(total_bytes, 0, LIMIT_BYTES);
	}
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(dripping_is_not_progress),
		cmocka_unit_test(one_that_finishes_first_is_spared),
		cmocka_unit_test(the_total_stays_true_and_within_the_limit),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
