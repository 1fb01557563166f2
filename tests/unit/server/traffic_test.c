// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Requests by prefix and by client behind a reader's own samplers, on a clock that the test moves.

#include "common/store/reader.h"
#include "stats/traffic.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define TICKS_PER_S (1000 / SAMPLE_WINDOW_MS)
#define DELETER_IPV4 0x0a000007

struct fixture {
	struct lane lane;
	struct traffic traffic;
	struct reader reader;
	uint64_t random_state;
	uint32_t client_ipv4;
	struct buffer printed;
};

static struct peer current_peer(const void *context) {
	const struct fixture *fixture = context;
	struct in6_addr address = {.s6_addr32 = {0, 0, htonl(0xffff), htonl(fixture->client_ipv4)}};
	return peer_of_datagram(address, 0);
}

static int set_up(void **state) {
	struct fixture *fixture = aligned_alloc(alignof(struct fixture), sizeof(*fixture));
	*state = memset(fixture, 0, sizeof(*fixture));
	fixture->printed = buffer_growing(SIZE_MAX);
	fixture->reader = (struct reader){.lane = &fixture->lane, .now_ms = SAMPLE_WINDOW_MS};
	reader_set_client(&fixture->reader, (struct reader_client){current_peer, NULL, fixture});
	reader_start_sample_window(&fixture->reader);
	traffic_reset(&fixture->traffic, fixture->reader.now_ms);
	return 0;
}

static int tear_down(void **state) {
	struct fixture *fixture = *state;
	buffer_free(&fixture->printed);
	free(fixture);
	return 0;
}

// `stem`, then one of a million names of letters, then an id. A client of 0 is any of a million.
static void send_requests(struct fixture *fixture, size_t count, enum key_outcome outcome,
			  const char *stem, uint32_t client_ipv4) {
	char key[64];
	size_t stem_bytes = strlen(stem);
	snprintf(key, sizeof(key), "%s?????:123", stem);
	for (size_t i = 0; i < count; i++) {
		uint64_t bits = random_next(&fixture->random_state);
		for (size_t letter = 0; letter < 5; letter++)
			key[stem_bytes + letter] = (char)('a' + (bits >> 4 * letter & 15));
		fixture->client_ipv4 = client_ipv4 != 0 ? client_ipv4 : (uint32_t)(bits >> 44);
		reader_note_request(&fixture->reader, span_of(key), outcome, NULL);
	}
}

static void end_tick(struct fixture *fixture) {
	for (struct key_sample sample; lane_pop_sample(&fixture->lane, &sample);)
		traffic_add(&fixture->traffic, &sample);
	traffic_advance(&fixture->traffic, fixture->reader.now_ms += SAMPLE_WINDOW_MS);
	reader_start_sample_window(&fixture->reader);
}

static void note_stat(void *printed, struct span name, struct span value) {
	buffer_append_format(printed, "\n%.*s %.*s", SPAN_FORMAT(name), SPAN_FORMAT(value));
}

// The value lasts until the next call.
static const char *stat_of(struct fixture *fixture, enum traffic_group group, const char *name) {
	struct buffer *printed = &fixture->printed;
	buffer_truncate(printed, 0);
	traffic_print(&fixture->traffic, group, &(struct stat_writer){note_stat, printed});
	buffer_append(printed, (struct span){"", 1});
	char start[64];
	int start_bytes = snprintf(start, sizeof(start), "\n%s ", name);
	char *value = strstr(printed->data, start);
	assert_non_null(value);
	value += start_bytes;
	return strsep(&value, "\n");
}

static uint64_t number_of(struct fixture *fixture, enum traffic_group group, const char *name) {
	return strtoull(stat_of(fixture, group, name), NULL, 10);
}

// Half a million reads a second and 500 deletes, each with a prefix and a client of its own.
static void run_crowd(struct fixture *fixture, int seconds, size_t deleters_per_s) {
	for (int tick = 0; tick < seconds * TICKS_PER_S; tick++) {
		send_requests(fixture, 500000 / TICKS_PER_S, KEY_HIT, "", 0);
		send_requests(fixture, deleters_per_s / TICKS_PER_S, KEY_DELETE,
			      "shop:cart:", DELETER_IPV4);
		send_requests(fixture, 500 / TICKS_PER_S, KEY_DELETE, "", 0);
		end_tick(fixture);
	}
}

static void a_deleter_is_named_among_a_million_readers(void **state) {
	struct fixture *fixture = *state;
	run_crowd(fixture, 2, 0);
	run_crowd(fixture, 1, 2000);
	assert_string_equal(stat_of(fixture, TRAFFIC_BY_BOTH, "1:client"), "10.0.0.7");
	assert_string_equal(stat_of(fixture, TRAFFIC_BY_BOTH, "1:prefix"), "shop:cart:");
	run_crowd(fixture, 4, 2000);
	for (enum traffic_group group = 0; group < TRAFFIC_GROUPS; group++) {
		assert_in_range(number_of(fixture, group, "1:deletes_per_second"), 1900, 2100);
		assert_in_range(number_of(fixture, group, "1:deletes"), 9500, 10500);
		assert_in_range(number_of(fixture, group, "total:hits_per_second"), 490000, 510000);
	}
}

static void a_row_outlasts_its_requests_by_minutes(void **state) {
	struct fixture *fixture = *state;
	send_requests(fixture, 3, KEY_DELETE, "", DELETER_IPV4);
	for (int tick = 0; tick < 120 * TICKS_PER_S; tick++)
		end_tick(fixture);
	send_requests(fixture, 1, KEY_MISS, "", DELETER_IPV4 + 1);
	end_tick(fixture);
	assert_string_equal(stat_of(fixture, TRAFFIC_BY_CLIENT, "1:client"), "10.0.0.8");
	assert_string_equal(stat_of(fixture, TRAFFIC_BY_CLIENT, "2:deletes_per_second"), "0.0");
	assert_int_equal(number_of(fixture, TRAFFIC_BY_CLIENT, "2:deletes"), 3);
}

static void bursts_that_outrun_the_ring_are_counted_in_full(void **state) {
	struct fixture *fixture = *state;
	for (int burst = 0; burst < 50; burst++) {
		send_requests(fixture, 20000, KEY_SET, "", DELETER_IPV4);
		end_tick(fixture);
		end_tick(fixture);
	}
	assert_in_range(number_of(fixture, TRAFFIC_BY_CLIENT, "1:sets"), 950000, 1050000);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_deleter_is_named_among_a_million_readers, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_row_outlasts_its_requests_by_minutes, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(bursts_that_outrun_the_ring_are_counted_in_full,
						set_up, tear_down),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
