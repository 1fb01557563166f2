// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Frames in and frames out, over a real store.

#include "common/proto/reply.h"
#include "protocol/session.h"
#include "stats/stats.h"
#include "udp/probe.h"
#include "unit/cache/fixture.h"
#include "unit/cache/lcore.h"

#include <stdio.h>
#include <stdlib.h>

#define REPLY_LIMIT_BYTES 16384

struct fixture {
	struct lane lane;
	struct rig *rig;
	struct lcore *lcore;
};

static int fixture_setup(void **state) {
	struct fixture *fixture = aligned_alloc(alignof(struct fixture), sizeof(*fixture));
	assert_non_null(fixture);
	*fixture = (struct fixture){0};
	rig_setup((void **)&fixture->rig);
	rig_open(fixture->rig);
	fixture->lcore =
		lcore_create(cache_store(fixture->rig->cache), &fixture->lane, REPLY_LIMIT_BYTES);
	*state = fixture;
	return 0;
}

static int fixture_teardown(void **state) {
	struct fixture *fixture = *state;
	lcore_destroy(fixture->lcore);
	rig_teardown((void **)&fixture->rig);
	free(fixture);
	return 0;
}

static struct frame *add(struct fixture *fixture, bool is_ipv6, struct span body) {
	return lcore_add(fixture->lcore, lcore_client(fixture->lcore, is_ipv6), body);
}

// The cache's worker stands in for an lcore, which is an online RCU reader too.
static void serve(struct fixture *fixture) {
	cache_worker_begin(fixture->rig->worker);
	lcore_serve(fixture->lcore);
	cache_worker_end(fixture->rig->worker);
}

static struct span reply_at(const struct fixture *fixture, size_t position) {
	return buffer_span(&fixture->lcore->replies[position]);
}

static struct span ask(struct fixture *fixture, struct span body) {
	add(fixture, false, body);
	serve(fixture);
	return reply_at(fixture, 0);
}

static uint64_t counted(const struct fixture *fixture, enum counter counter) {
	return fixture->lane.counters.named[counter];
}

static void put(struct fixture *fixture, struct span key, size_t length) {
	assert_int_equal(put_pattern(fixture->rig->worker, key, (struct pattern){1, length, 0}),
			 CACHE_OK);
}

static void assert_is_hit(struct span reply, struct span key, size_t length) {
	char line[REPLY_LINE_BYTES];
	snprintf(line, sizeof(line), "VALUE %.*s 1 %zu\r\n", SPAN_FORMAT(key), length);
	assert_true(span_starts_with(reply, span_of(line)));
	reply = span_skip(reply, strlen(line));
	assert_true(reply.length >= length);
	assert_true(span_equal(span_skip(reply, length), SPAN("\r\nEND\r\n")));
	assert_true(value_is_pattern((struct span){reply.data, length}, key, 1));
}

static void keys_and_values_of_every_length_come_back(void **state) {
	struct fixture *fixture = *state;
	for (size_t length = 0; length < 3000; length++) {
		char get[REPLY_LINE_BYTES];
		int key_bytes = 1 + (int)(length % KEY_LIMIT_BYTES);
		snprintf(get, sizeof(get), "get %0*d\r\n", key_bytes, 7);
		struct span key = {get + strlen("get "), (size_t)key_bytes};
		put(fixture, key, length);
		for (size_t i = 0; i < 4; i++)
			add(fixture, i >= 2, span_of(get));
		serve(fixture);
		for (size_t i = 0; i < 4; i++)
			assert_is_hit(reply_at(fixture, i), key, length);
	}
	assert_int_equal(counted(fixture, COUNTER_get_hits), 4 * 3000);
}

static void a_reply_may_be_exactly_as_long_as_the_limit(void **state) {
	struct fixture *fixture = *state;
	static const struct {
		const char *request, *reply_without_value, *refusal;
	} cases[] = {
		{"get k\r\n", "VALUE k 1 16000\r\n\r\nEND\r\n", "END_PARTIAL reply too large"},
		{"mg k v\r\n", "VA 16000\r\n\r\n", "SERVER_ERROR reply too large"},
		{"mg k v h\r\n", "VA 16000 h0\r\n\r\n", "SERVER_ERROR reply too large"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		size_t longest = REPLY_LIMIT_BYTES - strlen(cases[i].reply_without_value);
		put(fixture, SPAN("k"), longest);
		assert_int_equal(ask(fixture, span_of(cases[i].request)).length, REPLY_LIMIT_BYTES);
		put(fixture, SPAN("k"), longest + 1);
		assert_true(span_starts_with(ask(fixture, span_of(cases[i].request)),
					     span_of(cases[i].refusal)));
	}
}

static void keys_behind_the_reply_limit_are_not_counted(void **state) {
	struct fixture *fixture = *state;
	put(fixture, SPAN("k"), REPLY_LIMIT_BYTES - 1);
	assert_true(span_starts_with(ask(fixture, SPAN("get k a b\r\nget c\r\n")),
				     SPAN("SERVER_ERROR")));
	assert_int_equal(counted(fixture, COUNTER_get_misses), 0);
}

static void an_unfinished_line_is_ignored_unless_it_is_too_long(void **state) {
	struct fixture *fixture = *state;
	static char request[2 + LINE_LIMIT_BYTES];
	memset(request, 'x', sizeof(request));
	request[1] = '\n';
	assert_true(span_equal(ask(fixture, (struct span){request, sizeof(request) - 1}),
			       SPAN(ERROR_BAD_FORMAT "\r\n")));
	assert_true(span_equal(ask(fixture, (struct span){request, sizeof(request)}),
			       SPAN(ERROR_BAD_FORMAT "\r\nCLIENT_ERROR line too long\r\n")));
}

// Flips a bit, and may mend the checksums so that the other checks have to notice.
static void flip_bit(struct frame *frame, bool is_ipv6, size_t bit, bool mended) {
	packet_udp *udp = frame_udp(frame->data, !is_ipv6);
	packet_ipv4 *ip = frame_ipv4(frame->data);
	frame->data[bit / 8] = (char)(frame->data[bit / 8] ^ 1 << bit % 8);
	if (!mended)
		return;
	udp->check = checksum_fold(
		pseudo_header_sum(frame_address_sum(frame->data, !is_ipv6), udp->len));
	if (!is_ipv6) {
		ip->check = 0;
		ip->check = (uint16_t)~checksum_of(ip, sizeof(*ip));
	}
}

// The first frame of a burst takes all the checks, and the third here is compared with the second.
static void assert_prediction_decides_alike(struct fixture *fixture) {
	serve(fixture);
	assert_int_not_equal(reply_at(fixture, 1).length, 0);
	assert_true(span_equal(reply_at(fixture, 0), reply_at(fixture, 2)));
}

static void damage_is_found_in_a_predicted_frame(void **state) {
	struct fixture *fixture = *state;
	const struct span get = SPAN("get sixteen-byte-key\r\n");
	put(fixture, SPAN("sixteen-byte-key"), 33);
	for (size_t variant = 0; variant < 4; variant++) {
		bool is_ipv6 = variant / 2, mended = variant % 2;
		for (size_t bit = 0, bits = 1; bit < bits; bit++) {
			flip_bit(add(fixture, is_ipv6, get), is_ipv6, bit, mended);
			bits = 8 * add(fixture, is_ipv6, get)->length;
			flip_bit(add(fixture, is_ipv6, get), is_ipv6, bit, mended);
			assert_prediction_decides_alike(fixture);
		}
		for (size_t cut = 1; cut <= get.length + PACKET_HEADERS_LIMIT_BYTES / 2; cut++) {
			add(fixture, is_ipv6, get)->length -= cut;
			add(fixture, is_ipv6, get);
			add(fixture, is_ipv6, get)->length -= cut;
			assert_prediction_decides_alike(fixture);
		}
	}
	assert_int_equal(counted(fixture, COUNTER_udp_handed_off), 0);
}

static void no_refused_source_passes_behind_an_allowed_one(void **state) {
	struct fixture *fixture = *state;
	struct network_list sources = {0};
	struct error error;
	network_list_parse(
		&sources,
		"192.0.2.2,192.0.2.254,192.0.2.255,192.0.3.1,192.0.1.255,0.0.0.0,0.1.2.3,"
		"1.0.0.1,224.0.0.1,255.0.0.1,255.255.255.255,2001:db8::2,2001:db8:0:1::2,"
		"ff02::1,fe80::1,::,::1,1::1",
		&error);
	static const char *const allow_lists[] = {"192.0.2.0/24,2001:db8::/64", "0.0.0.0/0,::/0"};
	for (size_t list = 0; list < ARRAY_LENGTH(allow_lists); list++) {
		struct udp_acl *acl = &fixture->lcore->service.acl;
		acl->allowed.count = 0;
		network_list_parse(&acl->allowed, allow_lists[list], &error);
		for (size_t pair = 0; pair < sources.count * sources.count; pair++) {
			struct endpoint first = {sources.networks[pair / sources.count].address,
						 .port = 1};
			struct endpoint second = {sources.networks[pair % sources.count].address,
						  .port = 1};
			lcore_add(fixture->lcore, first, SPAN("get k\r\n"));
			lcore_add(fixture->lcore, second, SPAN("get k\r\n"));
			serve(fixture);
			assert_int_equal(
				reply_at(fixture, 1).length > 0,
				udp_acl_admit_source(acl, &(struct counters){0}, &second.address));
		}
	}
}

#define ANY_OF(seed, ...)          \
	span_of(((const char *[]){ \
		__VA_ARGS__})[random_below(seed, ARRAY_LENGTH(((const char *[]){__VA_ARGS__})))])

// Reads that are sound, oddly spaced, or wrong. None changes what a later one is told.
static void append_random_line(struct buffer *text, uint64_t *seed) {
	struct span name = ANY_OF(seed, "get", "get", "gets", "mg", "mg", "mg", "lease-get", "mn",
				  "version", "getx", "m");
	buffer_append(text, name);
	for (size_t word = 0, words = random_below(seed, 5); word < words; word++) {
		buffer_append(text, ANY_OF(seed, " ", " ", " ", " ", "  "));
		if (word > 0 && span_equal(name, SPAN("mg")))
			buffer_append(text,
				      ANY_OF(seed, "v", "v", "f", "t", "c", "k", "s", "q", "V", "u",
					     "b", "O1", "O2", "Oa-rather-long-one", "C2", "!"));
		else if (random_below(seed, 16) == 0)
			buffer_append_format(text, "%0*d", 249 + (int)random_below(seed, 3), 0);
		else
			buffer_append(text, ANY_OF(seed, "k", "k", "long", "aw==", "absent", "k\r",
						   "\t"));
	}
	buffer_append(text, ANY_OF(seed, "\r\n", "\r\n", "\r\n", "\n", " \r\n", "\r\r\n"));
}

// The caller frees the replies.
static struct buffer run_session(struct fixture *fixture, struct session *session,
				 struct span requests) {
	struct buffer output = buffer_growing(SIZE_MAX);
	cache_worker_begin(fixture->rig->worker);
	session_run(session, requests, &output, (struct session_turn){SIZE_MAX, SIZE_MAX});
	cache_worker_end(fixture->rig->worker);
	return output;
}

static void assert_session_replies(struct fixture *fixture, struct session *session,
				   struct span request, struct span reply) {
	struct buffer output = run_session(fixture, session, request);
	if (!span_equal(reply, buffer_span(&output)))
		fail_msg("%.*s\ndrew\n%.*s\nand not\n%.*s", SPAN_FORMAT(request),
			 SPAN_FORMAT(reply), SPAN_FORMAT(buffer_span(&output)));
	buffer_free(&output);
}

// The caller destroys its stats.
static struct service start_service(struct fixture *fixture) {
	struct service service = {.cache = fixture->rig->cache, .stats = stats_create()};
	stats_start(service.stats, service.cache, &(struct server_stats_hooks){0});
	return service;
}

static void an_lcore_answers_as_the_control_plane_does(void **state) {
	struct fixture *fixture = *state;
	struct service service = start_service(fixture);
	struct session *session = session_create(&service, fixture->rig->worker, true);
	static char storage[SERVED_FRAMES][8 * KIBIBYTE];
	struct buffer requests[SERVED_FRAMES];
	uint64_t seed = 3;
	put(fixture, SPAN("k"), 10);
	put(fixture, SPAN("long"), 700);
	put(fixture, SPAN("k\r"), 0);
	for (size_t burst = 0; burst < 1000; burst++) {
		size_t count = 1 + random_below(&seed, SERVED_FRAMES);
		for (size_t i = 0; i < count; i++) {
			requests[i] = buffer_fixed(storage[i], sizeof(storage[i]));
			for (size_t lines = 1 + random_below(&seed, 5); lines > 0; lines--)
				append_random_line(&requests[i], &seed);
			buffer_append(&requests[i],
				      ANY_OF(&seed, "", "", "", "get k", "END\r\nget k\r\n"));
			add(fixture, burst % 2, buffer_span(&requests[i]));
		}
		serve(fixture);
		// A lease-get that missed has been handed off, and has no reply.
		for (size_t i = 0; i < count; i++, session_reset(session))
			if (reply_at(fixture, i).length > 0 ||
			    memmem(storage[i], requests[i].length, "lease-get",
				   strlen("lease-get")) == NULL)
				assert_session_replies(fixture, session, buffer_span(&requests[i]),
						       reply_at(fixture, i));
	}
	session_destroy(session);
	stats_destroy(service.stats);
}

static void run_over_tcp(struct fixture *fixture, const char *requests) {
	struct service service = start_service(fixture);
	struct session *session = session_create(&service, fixture->rig->worker, false);
	struct buffer output = run_session(fixture, session, span_of(requests));
	buffer_free(&output);
	session_destroy(session);
	stats_destroy(service.stats);
}

// Each row goes on from those above it. An empty reply is a hand-off.
static void a_value_that_is_not_current_is_no_ordinary_hit(void **state) {
	struct fixture *fixture = *state;
	static const struct {
		const char *writes, *read, *reply;
	} rows[] = {
		{"ms k 1 F7\r\nx\r\n", "mg k v f k\r\nmg k v f k\r\nmg k\r\nmg j k\r\n",
		 "VA 1 f7 kk\r\nx\r\nVA 1 f7 kk\r\nx\r\nHD\r\nEN kj\r\n"},
		{"ms j 1\r\ny\r\n", "mg k k\r\nmg j k\r\n", "HD kk\r\nHD kj\r\n"},
		{"md k I\r\n", "mg k v\r\n", ""},
		{"", "lease-get k\r\n", ""},
		{"mg k\r\n", "mg k v\r\n", "VA 1 Z X\r\nx\r\n"},
		{"mg new N300\r\n", "mg new v\r\n", "VA 0 Z\r\n\r\n"},
		{"delete j\r\n", "get j\r\ngets j\r\nmg j v\r\n", "END\r\nEND\r\nEN\r\n"},
		{"lease-get j\r\n", "lease-get j\r\n", "LVALUE j 1 0 1\r\ny\r\nEND\r\n"},
		{"set k 0 0 1\r\nx\r\nflush_all\r\n", "get k\r\nmg k\r\n", "END\r\nEN\r\n"},
	};
	for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
		run_over_tcp(fixture, rows[i].writes);
		struct span reply = ask(fixture, span_of(rows[i].read));
		if (!span_equal(reply, span_of(rows[i].reply)))
			fail_msg("%s drew %.*s", rows[i].read, SPAN_FORMAT(reply));
	}
	assert_int_equal(counted(fixture, COUNTER_udp_handed_off), 2);
}

// Each of these fills the lists of a batch as far as any request can.
static void the_longest_requests_of_the_shortest_words_are_answered(void **state) {
	struct fixture *fixture = *state;
	struct buffer lines = buffer_growing(SIZE_MAX), keys = buffer_growing(SIZE_MAX);
	fixture->lcore->service.acl.key_limit = SIZE_MAX;
	fixture->lcore->service.acl.reply_limit_bytes = UDP_REPLY_CEILING_BYTES;
	put(fixture, SPAN("k"), 0);
	size_t count = (FRAME_LIMIT_BYTES - PACKET_HEADERS_LIMIT_BYTES) / 2;
	buffer_append(&keys, SPAN("get"));
	for (size_t i = 0; i < count; i++) {
		buffer_append(&lines, SPAN("x\n"));
		buffer_append(&keys, SPAN(" k"));
	}
	buffer_append(&keys, SPAN("\n"));
	for (size_t short_bytes = 2; short_bytes < FRAME_LIMIT_BYTES; short_bytes *= 2) {
		add(fixture, false, (struct span){lines.data, short_bytes - 2});
		add(fixture, false, buffer_span(&lines));
		add(fixture, false, buffer_span(&keys));
		serve(fixture);
		assert_int_equal(reply_at(fixture, 1).length,
				 count * strlen(ERROR_BAD_FORMAT "\r\n"));
		assert_int_equal(reply_at(fixture, 2).length,
				 count * strlen("VALUE k 1 0\r\n\r\n") + strlen("END\r\n"));
	}
	buffer_free(&lines);
	buffer_free(&keys);
}

static const char *const examples[] = {
	"get k\r\n",     "get absent\r\n", "gets k long k\r\n",    "get huge\r\n",
	"mg k v\r\n",    "mg absent\r\n",  "mg k !\r\n",           "lease-get k\r\n",
	"metaget k\r\n", "mn\r\n",         "version\r\n",          "stats\r\n",
	"bogus\r\n",     "get\r\n",        "set k 0 0 1\r\nx\r\n", "incr k 1\r\n",
};

static void put_examples(struct fixture *fixture) {
	put(fixture, SPAN("k"), 10);
	put(fixture, SPAN("long"), 3000);
	put(fixture, SPAN("huge"), REPLY_LIMIT_BYTES);
}

static void no_reply_draws_a_reply(void **state) {
	struct fixture *fixture = *state;
	put_examples(fixture);
	for (size_t i = 0; i < ARRAY_LENGTH(examples); i++) {
		struct span reply = ask(fixture, span_of(examples[i]));
		assert_int_not_equal(reply.length, 0);
		assert_int_equal(ask(fixture, datagram_body(reply, 0)).length, 0);
	}
	assert_int_equal(counted(fixture, COUNTER_udp_dropped_not_request), ARRAY_LENGTH(examples));
}

static void add_damaged_frame(struct fixture *fixture, uint64_t *seed) {
	char body[64];
	size_t length = (size_t)snprintf(body, sizeof(body), "%s%s",
					 examples[random_below(seed, ARRAY_LENGTH(examples))],
					 random_below(seed, 4) == 0 ? "lease-get new\r\n" : "");
	if (random_below(seed, 2) == 0)
		body[random_below(seed, length)] = (char)random_next(seed);
	struct frame *frame = add(fixture, random_below(seed, 8) == 0, (struct span){body, length});
	if (random_below(seed, 4) == 0)
		frame->data[random_below(seed, frame->length)] = (char)random_next(seed);
	if (random_below(seed, 16) == 0)
		frame->length = random_below(seed, frame->length);
}

// Invariant 5.
static void every_frame_ends_in_one_counted_way(void **state) {
	struct fixture *fixture = *state;
	put_examples(fixture);
	uint64_t seed = 1;
	for (size_t burst = 0; burst < 2500; burst++) {
		for (size_t count = 1 + random_below(&seed, SERVED_FRAMES); count > 0; count--)
			add_damaged_frame(fixture, &seed);
		serve(fixture);
		uint64_t ended = fixture->lcore->answer_count;
		for (enum counter way = COUNTER_udp_answered_dataplane;
		     way <= COUNTER_udp_dropped_transmit; way++)
			ended += counted(fixture, way);
		assert_int_equal(ended, counted(fixture, COUNTER_udp_requests));
	}
	assert_int_not_equal(counted(fixture, COUNTER_udp_handed_off), 0);
	assert_int_not_equal(counted(fixture, COUNTER_udp_dropped_handoff_full), 0);
}

// Invariant 2: a delete may already have been acknowledged in the store's successor.
static void a_retired_store_answers_nothing(void **state) {
	struct fixture *fixture = *state;
	assert_int_not_equal(ask(fixture, SPAN("get k\r\n")).length, 0);
	fixture->lcore->responder.reader.store->header->identity.retired = 1;
	assert_int_equal(ask(fixture, SPAN("get k\r\n")).length, 0);
	assert_int_equal(counted(fixture, COUNTER_udp_dropped_control_silent), 1);
}

static bool probe(struct fixture *fixture, struct lane *spare_lane) {
	cache_worker_begin(fixture->rig->worker);
	bool answered =
		probe_get(&fixture->lcore->responder, spare_lane, fixture->lcore->frame_memory[0]);
	cache_worker_end(fixture->rig->worker);
	return answered;
}

static void the_probe_is_answered_only_when_a_client_would_be(void **state) {
	struct fixture *fixture = *state;
	static struct lane spare_lane;
	struct udp_service *service = &fixture->lcore->service;
	service->acl.allowed.count = 0;
	assert_true(probe(fixture, &spare_lane));
	put(fixture, SPAN("memlane:health"), 3000);
	assert_true(probe(fixture, &spare_lane));
	assert_int_equal(spare_lane.counters.named[COUNTER_get_misses], 1);
	assert_int_equal(spare_lane.counters.named[COUNTER_get_hits], 1);
	assert_int_equal(counted(fixture, COUNTER_udp_requests), 0);

	service->addresses.count = 0;
	assert_false(probe(fixture, &spare_lane));
	service->addresses.count = 1;
	fixture->lcore->responder.reader.store->header->identity.retired = 1;
	assert_false(probe(fixture, &spare_lane));
}

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

int main(void) {
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(keys_and_values_of_every_length_come_back),
		FIXTURE_TEST(a_reply_may_be_exactly_as_long_as_the_limit),
		FIXTURE_TEST(keys_behind_the_reply_limit_are_not_counted),
		FIXTURE_TEST(an_unfinished_line_is_ignored_unless_it_is_too_long),
		FIXTURE_TEST(damage_is_found_in_a_predicted_frame),
		FIXTURE_TEST(no_refused_source_passes_behind_an_allowed_one),
		FIXTURE_TEST(an_lcore_answers_as_the_control_plane_does),
		FIXTURE_TEST(a_value_that_is_not_current_is_no_ordinary_hit),
		FIXTURE_TEST(the_longest_requests_of_the_shortest_words_are_answered),
		FIXTURE_TEST(no_reply_draws_a_reply),
		FIXTURE_TEST(every_frame_ends_in_one_counted_way),
		FIXTURE_TEST(a_retired_store_answers_nothing),
		FIXTURE_TEST(the_probe_is_answered_only_when_a_client_would_be),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
