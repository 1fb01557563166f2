// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The hot keys behind a reader's own sampler, on a clock that the test moves.

#include "common/store/sampler.h"
#include "stats/samples.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#define TICK_MS SAMPLE_WINDOW_MS

struct fixture {
	struct lane lane;
	struct hot_keys hot;
	struct sampler sampler;
	struct key_sample batch[LANE_SAMPLE_LIMIT];
	uint64_t now_ms;
	uint64_t random_state;
	// What was printed last.
	char top_key[KEY_LIMIT_BYTES + 1];
	double top_share;
	double gets_per_second;
};

static int set_up(void **state) {
	struct fixture *fixture = aligned_alloc(alignof(struct fixture), sizeof(*fixture));
	*state = memset(fixture, 0, sizeof(*fixture));
	sampler_start_window(&fixture->sampler, &fixture->lane, TICK_MS);
	hot_keys_decay(&fixture->hot, ++fixture->now_ms);
	return 0;
}

static int tear_down(void **state) {
	free(*state);
	return 0;
}

static void take_sample(struct fixture *fixture, const char *key) {
	struct key_sample sample = {.key_bytes = (uint8_t)strlen(key)};
	memcpy(sample.key, key, sample.key_bytes);
	sampler_take(&fixture->sampler, &fixture->lane, &sample);
}

// Every fifth get is for `favourite`, if any, and the rest are spread over a million keys.
static void run_gets(struct fixture *fixture, int gets, const char *favourite) {
	for (int get = 0; get < gets; get++) {
		if (--fixture->sampler.countdown > 0)
			continue;
		char key[16];
		unsigned number = (unsigned)random_below(&fixture->random_state, 1000000);
		snprintf(key, sizeof(key), "%u", number);
		take_sample(fixture, get % 5 == 0 && favourite != NULL ? favourite : key);
	}
}

static void empty_lane(struct fixture *fixture) {
	size_t count = 0;
	while (lane_pop_sample(&fixture->lane, &fixture->batch[count]))
		count++;
	hot_keys_add(&fixture->hot, SAMPLE_READ, fixture->batch, count);
}

static void run_ticks(struct fixture *fixture, int ticks, int gets_per_tick,
		      const char *favourite) {
	for (int tick = 0; tick < ticks; tick++) {
		run_gets(fixture, gets_per_tick, favourite);
		hot_keys_decay(&fixture->hot, fixture->now_ms += TICK_MS);
		empty_lane(fixture);
		sampler_start_window(&fixture->sampler, &fixture->lane, TICK_MS);
	}
}

static void note_stat(void *context, struct span name, struct span value) {
	struct fixture *fixture = context;
	char text[sizeof(fixture->top_key)];
	snprintf(text, sizeof(text), "%.*s", SPAN_FORMAT(value));
	if (span_equal(name, SPAN("1:key")))
		memcpy(fixture->top_key, text, sizeof(text));
	else if (span_equal(name, SPAN("1:share")))
		fixture->top_share = strtod(text, NULL);
	else if (span_equal(name, SPAN("gets_per_second")))
		fixture->gets_per_second = strtod(text, NULL);
}

static const char *top_key(struct fixture *fixture) {
	fixture->top_key[0] = '\0';
	hot_keys_print(&fixture->hot, "gets_per_second", &(struct stat_writer){note_stat, fixture});
	return fixture->top_key;
}

static void figures_hold_at_five_million_gets_a_second(void **state) {
	struct fixture *fixture = *state;
	run_ticks(fixture, 500, 100000, "favourite");
	assert_string_equal(top_key(fixture), "favourite");
	assert_in_range(100 * fixture->top_share, 18, 21);
	assert_in_range(fixture->gets_per_second, 4900000, 5100000);
}

static void the_key_after_a_burst_is_not_blamed_for_it(void **state) {
	struct fixture *fixture = *state;
	run_ticks(fixture, 1, 100000, "favourite");
	run_ticks(fixture, 1, 0, "");
	assert_in_range(fixture->hot.requests, 80000, 120000);
	assert_int_equal(fixture->sampler.countdown, 1);
	assert_int_equal(fixture->sampler.weight, 1);
}

// The last samples of a burst stand for thousands of gets each.
static void no_key_of_a_burst_is_hot_by_chance(void **state) {
	struct fixture *fixture = *state;
	run_ticks(fixture, 1, 100000, NULL);
	assert_string_not_equal(top_key(fixture), "");
	assert_true(fixture->top_share < 0.01);
}

// A sampler chooses a weight by how full its lane is. If the lane is then emptied, as by a control
// plane that is short of CPU and comes late, a sample of great weight can be alone in its batch.
static void nor_is_one_hot_by_when_the_lane_was_emptied(void **state) {
	struct fixture *fixture = *state;
	for (int trial = 0; trial < 2000; trial++) {
		memset(&fixture->hot, 0, sizeof(fixture->hot));
		for (int request = 0; request < 100; request++) {
			if (random_below(&fixture->random_state, 10) == 0)
				sampler_start_window(&fixture->sampler, &fixture->lane, TICK_MS);
			if (random_below(&fixture->random_state, 20) == 0)
				empty_lane(fixture);
			run_gets(fixture, 100, "favourite");
		}
		empty_lane(fixture);
		assert_string_equal(top_key(fixture), "favourite");
		assert_in_range(100 * fixture->top_share, 8, 35);
	}
}

static void a_burst_of_long_keys_has_its_whole_share(void **state) {
	struct fixture *fixture = *state;
	char key[KEY_LIMIT_BYTES + 1] = "";
	memset(key, 'k', KEY_LIMIT_BYTES);
	run_ticks(fixture, 100, 5, NULL);
	for (int get = 0; get < 4500; get++)
		if (--fixture->sampler.countdown == 0)
			take_sample(fixture, key);
	empty_lane(fixture);
	assert_string_equal(top_key(fixture), key);
	assert_in_range(100 * fixture->top_share, 85, 95);
}

static void recent_traffic_counts_most(void **state) {
	struct fixture *fixture = *state;
	run_ticks(fixture, 3000, 500, "old");
	run_ticks(fixture, 3 * HOT_HALF_LIFE_MS / 2 / TICK_MS, 500, "new");
	assert_string_equal(top_key(fixture), "new");
	run_ticks(fixture, 30 * HOT_HALF_LIFE_MS / TICK_MS, 0, "");
	assert_string_equal(top_key(fixture), "");
	assert_true(fixture->gets_per_second == 0);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(figures_hold_at_five_million_gets_a_second, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_key_after_a_burst_is_not_blamed_for_it, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(no_key_of_a_burst_is_hot_by_chance, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(nor_is_one_hot_by_when_the_lane_was_emptied, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_burst_of_long_keys_has_its_whole_share, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(recent_traffic_counts_most, set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
