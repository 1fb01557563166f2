// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/base/random.h"
#include "stats/prefix_stats.h"
#include "stats/stats.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

struct fixture {
	struct prefix_stats stats;
	struct prefix_summary summary;
	uint64_t random_state;
};

static int set_up(void **state) {
	*state = calloc(1, sizeof(struct fixture));
	return *state == NULL;
}

static int tear_down(void **state) {
	free(*state);
	return 0;
}

// Counts one key: `front`, a random word of letters, then `back`.
static void add_key(struct fixture *fixture, const char *front, const char *back) {
	char word[9] = "", key[128];
	for (size_t i = 0; i + 1 < sizeof(word); i++)
		word[i] = (char)('a' + random_below(&fixture->random_state, 26));
	snprintf(key, sizeof(key), "%s%s%s", front, word, back);
	prefix_stats_add(&fixture->stats, span_of(key),
			 &(struct prefix_counts){.items = 1, .bytes = 100});
}

static uint64_t items_in_row(const struct prefix_summary *summary, const char *prefix) {
	for (size_t i = 0; i < summary->row_count; i++)
		if (span_equal(prefix_text(&summary->rows[i]), span_of(prefix)))
			return summary->rows[i].counts.items;
	return 0;
}

static void assert_rows_add_up(const struct fixture *fixture) {
	uint64_t items = fixture->summary.other.items;
	for (size_t i = 0; i < fixture->summary.row_count; i++)
		items += fixture->summary.rows[i].counts.items;
	assert_int_equal(items, fixture->stats.total.items);
}

static void a_prefix_ends_where_the_id_begins(void **state) {
	(void)state;
	static const char *const cases[][2] = {
		{"sess_k2j4", "sess_"},
		{"user:8812:profile", "user:"},
		{"user:7:profile", "user:"},
		{"shop:v2:cart:9", "shop:v2:cart:"},
		{"memc.sess.key.ab12", "memc.sess.key."},
		{":1:django.contrib.x", ":1:django.contrib."},
		{"/img/logo", "/img/"},
		{"user8812", "user"},
		{"550e8400-e29b-41d4", ""},
		{"af31c09e77", ""},
		{"plain", ""},
		{":::", ""},
	};
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		struct span key = span_of(cases[i][0]);
		size_t length = 0;
		while (prefix_extend(key, length) > 0)
			length = prefix_extend(key, length);
		char found[PREFIX_TEXT_BYTES + 1];
		snprintf(found, sizeof(found), "%.*s", (int)length, key.data);
		assert_string_equal(found, cases[i][1]);
	}
}

static void a_role_takes_a_whole_word(void **state) {
	(void)state;
	assert_string_equal(prefix_role(SPAN("app:SESS_")), "sessions");
	assert_string_equal(prefix_role(SPAN("lock2:")), "locks");
	assert_null(prefix_role(SPAN("block:")));
	assert_null(prefix_role(SPAN("author:")));
}

static void one_namespace_is_split_into_its_kinds(void **state) {
	struct fixture *fixture = *state;
	for (int i = 0; i < 10000; i++) {
		add_key(fixture, "app:page:", "");
		add_key(fixture, "app:user:", ":profile");
	}
	add_key(fixture, "app:lock:", "");
	add_key(fixture, "app:rare:", "");
	prefix_stats_summarize(&fixture->stats, &fixture->summary);
	assert_int_equal(fixture->summary.row_count, 4);
	assert_int_equal(items_in_row(&fixture->summary, "app:page:"), 10000);
	assert_int_equal(items_in_row(&fixture->summary, "app:user:"), 10000);
	assert_int_equal(items_in_row(&fixture->summary, "app:lock:"), 1);
	assert_int_equal(items_in_row(&fixture->summary, "app:"), 1);
	assert_rows_add_up(fixture);
}

static void a_heavy_prefix_is_found_among_countless_others(void **state) {
	struct fixture *fixture = *state;
	for (int i = 0; i < 500000; i++) {
		add_key(fixture, "", ":x");
		if (i >= 250000 && i % 25 == 0)
			add_key(fixture, "late:", "");
	}
	prefix_stats_summarize(&fixture->stats, &fixture->summary);
	assert_in_range(items_in_row(&fixture->summary, "late:"), 9900, 10000);
	assert_rows_add_up(fixture);
}

static void any_bytes_make_a_key(void **state) {
	struct fixture *fixture = *state;
	static const char alphabet[] = "ab1:_\0\xff";
	for (int i = 0; i < 100000; i++) {
		size_t length = 1 + random_below(&fixture->random_state, i % 2 ? 8 : 250);
		char *key = malloc(length); // of its exact size, for ASan
		for (size_t j = 0; j < length; j++)
			key[j] = alphabet[random_below(&fixture->random_state, i % 3 ? 7 : 2)];
		prefix_stats_add(&fixture->stats, (struct span){key, length},
				 &(struct prefix_counts){.items = 1, .bytes = length});
		free(key);
	}
	prefix_stats_summarize(&fixture->stats, &fixture->summary);
	assert_in_range(fixture->summary.row_count, 1, PREFIX_SUMMARY_ROWS);
	assert_rows_add_up(fixture);
}

static void only_so_many_audits_are_open_at_once(void **state) {
	(void)state;
	struct stats *stats = stats_create();
	struct report *audits[17], *another;
	for (size_t i = 0; i < ARRAY_LENGTH(audits); i++)
		assert_int_equal(report_open_stats(stats, SPAN("audit"), &audits[i]), 0);
	assert_int_equal(report_open_stats(stats, SPAN("audit"), &another), -ENOMEM);
	assert_int_equal(report_open_stats(stats, SPAN(""), &another), 0);
	report_close(another);
	report_close(audits[0]);
	assert_int_equal(report_open_stats(stats, SPAN("audit"), &audits[0]), 0);
	for (size_t i = 0; i < ARRAY_LENGTH(audits); i++)
		report_close(audits[i]);
	stats_destroy(stats);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
	const struct CMUnitTest tests[] = {
		TEST(a_prefix_ends_where_the_id_begins),
		TEST(a_role_takes_a_whole_word),
		TEST(one_namespace_is_split_into_its_kinds),
		TEST(a_heavy_prefix_is_found_among_countless_others),
		TEST(any_bytes_make_a_key),
		TEST(only_so_many_audits_are_open_at_once),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
