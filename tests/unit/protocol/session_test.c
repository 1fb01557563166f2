// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Sessions on a real cache: however input arrives and output drains, the replies are the same.

#include "common/base/random.h"
#include "common/proto/binary.h"
#include "protocol/session.h"
#include "stats/stats.h"

#include <endian.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define VALUE_LIMIT 1024
#define WHOLE_TURN ((struct session_turn){SIZE_MAX, SIZE_MAX})

struct rig {
	struct service service;
	struct cache_worker *worker;
	struct session *session;
	struct buffer output;
};

static void rig_open(struct rig *rig) {
	static const struct cache_settings settings = {
		.size_bytes = 8 * MEBIBYTE,
		.value_limit_bytes = VALUE_LIMIT,
		.smallest_chunk_bytes = 64,
		.growth_factor = 1.25,
		.lease_s = 1000,
		.stale_s = 1000,
	};
	struct error error;
	*rig = (struct rig){.output = buffer_growing(SIZE_MAX)};
	assert_int_equal(cache_open(&settings, &rig->service.cache, &error), 0);
	rig->worker = cache_worker_join(rig->service.cache);
	rig->service.stats = stats_create();
	stats_start(rig->service.stats, rig->service.cache, &(struct server_stats_hooks){0});
	rig->session = session_create(&rig->service, rig->worker, false);
	cache_worker_begin(rig->worker);
}

static void rig_close(struct rig *rig) {
	cache_worker_end(rig->worker);
	session_destroy(rig->session);
	cache_worker_leave(rig->worker);
	cache_close(rig->service.cache);
	stats_destroy(rig->service.stats);
	buffer_free(&rig->output);
}

static struct session_outcome rig_run(struct rig *rig, struct span input) {
	return session_run(rig->session, input, &rig->output, WHOLE_TURN);
}

static void assert_output(const struct rig *rig, struct span expected) {
	assert_int_equal(rig->output.length, expected.length);
	assert_memory_equal(rig->output.data, expected.data, expected.length);
}

static void append_filler(struct buffer *stream, size_t count) {
	for (size_t i = 0; i < count; i++)
		buffer_append(stream, SPAN("7"));
}

static void append_text_request(struct buffer *stream, uint64_t *seed) {
	static const char *const requests[] = {
		"set a 1 0 2\r\n10\r\n",
		"add b 0 0 3 noreply\r\nx\ny\r\n",
		"append b 0 0 1\r\nz\r\n",
		"get a b  c a \r\n",
		"gats 0 b a\n",
		"incr a 5\r\n",
		"delete a\r\n",
		"mg c v N0 k\r\n",
		"ms c 2 c Oo\r\nhi\r\n",
		"md c I q\r\n",
		"ma a v\r\n",
		"lease-get a\r\n",
		"set a x 0 4\r\nmn\r\n\r\n",
		"\r\n",
		"set a 0 0 1\r\nlong\r\n",
		"flush_all\r\n",
		"bogus\r\n",
		"get",
	};
	size_t choice = random_below(seed, ARRAY_LENGTH(requests) + 2);
	if (choice < ARRAY_LENGTH(requests)) {
		buffer_append(stream, span_of(requests[choice]));
	} else if (choice % 2 == 0) {
		size_t length = VALUE_LIMIT + random_below(seed, 2);
		buffer_append_format(stream, "set c 0 0 %zu\r\n", length);
		append_filler(stream, length);
		buffer_append(stream, SPAN("\r\n"));
	} else {
		buffer_append(stream, SPAN("get"));
		for (size_t count = random_below(seed, 300); count > 0; count--)
			buffer_append_format(stream, " %c", (char)('a' + count % 4));
		buffer_append(stream, SPAN("\r\n"));
	}
}

static void append_binary_request(struct buffer *stream, uint64_t *seed) {
	// The opcode, and the lengths of the extras, the key and the value.
	static const uint16_t shapes[][4] = {
		{0x00, 0, 1, 0},
		{0x0d, 0, 2, 0},
		{0x01, 8, 1, 3},
		{0x11, 8, 2, VALUE_LIMIT},
		{0x01, 8, 1, VALUE_LIMIT + 1},
		{0x04, 0, 2, 0},
		{0x05, 20, 1, 0},
		{0x0a, 0, 0, 0},
		{0x0e, 0, 1, 1},
		{0x1d, 4, 2, 0},
		{0x7f, 3, 4, 50},
	};
	const uint16_t *shape = shapes[random_below(seed, ARRAY_LENGTH(shapes))];
	struct binary_header header = {
		.magic = BINARY_REQUEST_MAGIC,
		.opcode = (uint8_t)shape[0],
		.extras_bytes = (uint8_t)shape[1],
		.key_bytes = htobe16(shape[2]),
		.body_bytes = htobe32(shape[1] + shape[2] + shape[3]),
	};
	buffer_append(stream, (struct span){(char *)&header, sizeof(header)});
	buffer_append(stream, (struct span){(char[20]){0}, shape[1]});
	append_filler(stream, shape[2] + shape[3]);
}

// Each call gets a fresh copy of exactly what has arrived, so ASan sees any read beyond it.
static void rig_drip(struct rig *rig, struct span stream, uint64_t *seed) {
	size_t piece_limit = 1ULL << random_below(seed, 10);
	size_t arrived = 0;
	struct session_outcome outcome = {SESSION_NEEDS_INPUT, 0, 0};
	while (outcome.status == SESSION_PAUSED ||
	       (outcome.status == SESSION_NEEDS_INPUT && arrived < stream.length)) {
		if (outcome.status == SESSION_NEEDS_INPUT)
			arrived +=
				1 + random_below(seed, MIN(piece_limit, stream.length - arrived));
		char *copy = malloc(MAX(arrived, 1));
		assert_non_null(copy);
		memcpy(copy, stream.data, arrived);
		struct session_turn turn = {rig->output.length + 1 + random_below(seed, 200),
					    1 + random_below(seed, 4)};
		outcome =
			session_run(rig->session, (struct span){copy, arrived}, &rig->output, turn);
		free(copy);
		stream = span_skip(stream, outcome.consumed_bytes);
		arrived -= outcome.consumed_bytes;
	}
}

static void any_cut_of_a_stream_gives_the_same_replies(UNUSED void **state) {
	for (uint64_t round = 0; round < 60; round++) {
		uint64_t seed = round;
		struct buffer stream = buffer_growing(SIZE_MAX);
		for (unsigned i = 0; i < 200; i++)
			(round % 2 ? append_binary_request : append_text_request)(&stream, &seed);
		for (unsigned i = 0; i < round % 3 * 10; i++)
			stream.data[stream.length - 1 - random_below(&seed, stream.length / 2)] ^=
				0x40;

		struct rig rig;
		rig_open(&rig);
		rig_run(&rig, buffer_span(&stream));
		struct buffer whole = rig.output;
		rig.output = buffer_growing(0);
		rig_close(&rig);
		assert_true(whole.length > 1000);

		rig_open(&rig);
		rig_drip(&rig, buffer_span(&stream), &seed);
		assert_output(&rig, buffer_span(&whole));
		rig_close(&rig);
		buffer_free(&whole);
		buffer_free(&stream);
	}
}

// The input changes behind the session's back, which it would notice if it looked twice.
static void bytes_are_not_read_again_while_a_request_arrives(void **state) {
	struct rig *rig = *state;
	assert_int_equal(rig_run(rig, SPAN("set k 0 0")).status, SESSION_NEEDS_INPUT);
	assert_int_equal(rig_run(rig, SPAN("mn\n      5")).consumed_bytes, 0);
	assert_int_equal(rig_run(rig, SPAN("set k 0 0 5\r\nab")).wanted_bytes, 20);
	assert_int_equal(rig_run(rig, SPAN("mn\nmn\nmn\nmn\nmn\nmn\n")).consumed_bytes, 0);
	rig_run(rig, SPAN("set k 0 0 5\r\nabcde\r\n"));
	assert_output(rig, SPAN("STORED\r\n"));
}

static void an_oversized_value_is_dropped_as_it_comes(void **state) {
	struct rig *rig = *state;
	assert_int_equal(rig_run(rig, SPAN("set k 0 0 2000000000\r\nmn\r\n")).consumed_bytes, 26);
	assert_int_equal(rig_run(rig, SPAN("mn\r\n")).consumed_bytes, 4);
	assert_output(rig, SPAN("SERVER_ERROR object too large for cache\r\n"));
}

static void a_multiget_stops_at_the_turns_output(void **state) {
	struct rig *rig = *state;
	rig_run(rig, SPAN("set k 0 0 1 noreply\r\nx\r\n"));
	struct session_outcome outcome = session_run(rig->session, SPAN("get k k k\r\n"),
						     &rig->output, (struct session_turn){1, 100});
	assert_int_equal(outcome.status, SESSION_PAUSED);
	assert_int_equal(outcome.consumed_bytes, 5);
	assert_output(rig, SPAN("VALUE k 0 1\r\nx\r\n"));
}

// The keys are looked up in a batch, of which the turn has room for only one.
static void a_paused_multiget_counts_each_key_once(void **state) {
	struct rig *rig = *state;
	const struct counters *counters = cache_worker_reader(rig->worker)->counters;
	rig_run(rig, SPAN("set k 0 0 1 noreply\r\nx\r\n"));
	struct span input = SPAN("get k absent k\r\n");
	struct session_outcome outcome =
		session_run(rig->session, input, &rig->output, (struct session_turn){1, 100});
	assert_int_equal(counters->named[COUNTER_get_hits], 1);
	rig_run(rig, span_skip(input, outcome.consumed_bytes));
	assert_int_equal(counters->named[COUNTER_get_hits], 2);
	assert_int_equal(counters->named[COUNTER_get_misses], 1);
}

static void a_reply_that_cannot_be_held_becomes_an_error(void **state) {
	struct rig *rig = *state;
	rig->output = buffer_growing(60);
	rig_run(rig, SPAN("set k 0 0 1 noreply\r\nx\r\nget k k k k k k\r\nmn\r\n"));
	assert_output(rig, SPAN("SERVER_ERROR out of memory writing get response\r\nMN\r\n"));
	assert_int_equal(rig_run(rig, SPAN("get k\r\n")).status, SESSION_CLOSED);
	assert_output(rig, SPAN("SERVER_ERROR out of memory writing get response\r\nMN\r\n"));
}

static void a_refused_set_is_skipped_and_removes_the_old_value(void **state) {
	struct rig *rig = *state;
	rig_run(rig, SPAN("set k 0 0 1 noreply\r\nx\r\nset k 0 0 5\r\nab"));
	assert_int_equal(session_refuse(rig->session, SPAN("set k 0 0 5\r\nab"), &rig->output)
				 .consumed_bytes,
			 15);
	rig_run(rig, SPAN("cde\r\nget k\r\n"));
	assert_int_equal(session_refuse(rig->session, SPAN("get k"), &rig->output).status,
			 SESSION_CLOSED);
	assert_output(rig, SPAN("SERVER_ERROR out of memory storing object\r\nEND\r\n"
				"SERVER_ERROR out of memory reading request\r\n"));
}

static int set_up(void **state) {
	*state = test_malloc(sizeof(struct rig));
	rig_open(*state);
	return 0;
}

static int tear_down(void **state) {
	rig_close(*state);
	test_free(*state);
	return 0;
}

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_cut_of_a_stream_gives_the_same_replies),
		RIG_TEST(bytes_are_not_read_again_while_a_request_arrives),
		RIG_TEST(an_oversized_value_is_dropped_as_it_comes),
		RIG_TEST(a_multiget_stops_at_the_turns_output),
		RIG_TEST(a_paused_multiget_counts_each_key_once),
		RIG_TEST(a_reply_that_cannot_be_held_becomes_an_error),
		RIG_TEST(a_refused_set_is_skipped_and_removes_the_old_value),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
