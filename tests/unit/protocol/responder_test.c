// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Frames in and frames out, over a real store.

#include "udp/probe.h"
#include "unit/cache/fixture.h"

#include <stdio.h>
#include <stdlib.h>

#define REPLY_LIMIT_BYTES 16384
#define LONG_REPLY_FRAMES howmany(REPLY_LIMIT_BYTES, DATAGRAM_BODY_BYTES)

struct fixture {
	struct rig *rig;
	struct udp_service service;
	struct responder responder;
	struct lane lane;
	struct endpoint client;
	struct endpoint server;
	char frame_memory[BURST_FRAMES][FRAME_CAPACITY_BYTES];
	char scratch[REPLY_LIMIT_BYTES];
	char received[BURST_FRAMES * REPLY_LIMIT_BYTES]; // the text of the last burst's replies
	size_t received_bytes;
	uint64_t answer_count;
};

static void receive(struct fixture *fixture, struct span frame, uint16_t sequence, uint16_t total) {
	struct packet packet;
	assert_int_equal(packet_parse(frame, &packet), PACKET_UDP);
	assert_in_range(packet.payload.length, DATAGRAM_HEADER_BYTES + 1, DATAGRAM_LIMIT_BYTES);
	struct datagram_header header = datagram_header_read(packet.payload.data);
	assert_int_equal(header.sequence, sequence);
	assert_int_equal(header.total, total);
	struct span text = udp_request_of(packet.payload).body;
	memcpy(fixture->received + fixture->received_bytes, text.data, text.length);
	fixture->received_bytes += text.length;
	fixture->answer_count += sequence == 0;
}

static void receive_long_reply(void *context, const struct long_reply *reply) {
	uint16_t total = datagram_count(reply->text.length);
	static char frame_memory[LONG_REPLY_FRAMES][FRAME_CAPACITY_BYTES];
	struct frame frames[LONG_REPLY_FRAMES];
	for (size_t i = 0; i < LONG_REPLY_FRAMES; i++)
		frames[i].data = frame_memory[i];
	assert_int_equal(long_reply_frame_count(reply), total);
	long_reply_write(reply, &(uint32_t){0}, frames);
	for (uint16_t i = 0; i < total; i++)
		receive(context, (struct span){frames[i].data, frames[i].length}, i, total);
}

static int fixture_setup(void **state) {
	struct fixture *fixture = aligned_alloc(alignof(struct fixture), sizeof(*fixture));
	assert_non_null(fixture);
	*fixture = (struct fixture){
		.service = {.port = htons(11211), .silence_limit_ms = 3600000},
		.client = {address_from_ipv4(htonl(0xc0000202)), htons(4000), {{2}}},
		.server = {address_from_ipv4(htonl(0xc0000201)), htons(11211), {{2}}},
	};
	rig_setup((void **)&fixture->rig);
	rig_open(fixture->rig);
	struct error error;
	struct udp_settings settings = {.reply_limit_bytes = REPLY_LIMIT_BYTES, .key_limit = 100};
	network_list_parse(&fixture->service.addresses, "192.0.2.1/24", &error);
	udp_acl_init(&fixture->service.acl, &settings, &fixture->service.addresses, &error);
	path_mtus_init(&fixture->service.mtus, ETH_DATA_LEN, &fixture->service.addresses);
	fixture->responder = (struct responder){
		.service = &fixture->service,
		.scratch = buffer_fixed(fixture->scratch, sizeof(fixture->scratch)),
		.send_long_reply = receive_long_reply,
		.context = fixture,
	};
	reader_init(&fixture->responder.reader, cache_store(fixture->rig->cache), &fixture->lane);
	*state = fixture;
	return 0;
}

static int fixture_teardown(void **state) {
	struct fixture *fixture = *state;
	rig_teardown((void **)&fixture->rig);
	free(fixture);
	return 0;
}

static struct frame frame_of(struct fixture *fixture, size_t position, struct span body) {
	char *memory = fixture->frame_memory[position];
	char *datagram = memory + packet_header_bytes(&fixture->client);
	datagram_header_write(datagram, (struct datagram_header){.total = 1});
	memcpy(datagram + DATAGRAM_HEADER_BYTES, body.data, body.length);
	return (struct frame){memory, packet_seal(memory, &fixture->client, &fixture->server,
						  DATAGRAM_HEADER_BYTES + body.length)};
}

// The cache's worker stands in for an lcore, which is an online RCU reader too.
static void serve_online(struct fixture *fixture, struct frame *frames, size_t count) {
	cache_worker_begin(fixture->rig->worker);
	responder_serve(&fixture->responder, frames, count);
	cache_worker_end(fixture->rig->worker);
}

static struct span serve(struct fixture *fixture, struct frame *frames, size_t count) {
	fixture->received_bytes = 0;
	serve_online(fixture, frames, count);
	for (size_t i = 0; i < count; i++)
		if (frames[i].length > 0)
			receive(fixture, (struct span){frames[i].data, frames[i].length}, 0, 1);
	return (struct span){fixture->received, fixture->received_bytes};
}

static struct span ask(struct fixture *fixture, struct span body) {
	struct frame frame = frame_of(fixture, 0, body);
	return serve(fixture, &frame, 1);
}

static uint64_t counted(const struct fixture *fixture, enum counter counter) {
	return fixture->lane.counters.named[counter];
}

static void put(struct fixture *fixture, struct span key, size_t length) {
	assert_int_equal(put_pattern(fixture->rig->worker, key, (struct pattern){1, length, 0}),
			 CACHE_OK);
}

// "get k " with its last space takes the general path, and "get k" the fast one.
static void both_paths_agree_at_every_length(void **state) {
	struct fixture *fixture = *state;
	char first[REPLY_LIMIT_BYTES];
	for (size_t length = 0; length < 3000; length++) {
		put(fixture, SPAN("k"), length);
		struct span reply = ask(fixture, SPAN("get k\r\n"));
		size_t line_bytes =
			(size_t)snprintf(first, sizeof(first), "VALUE k 1 %zu\r\n", length);
		assert_true(span_starts_with(reply, span_of(first)));
		assert_int_equal(reply.length, line_bytes + length + strlen("\r\nEND\r\n"));
		memcpy(first, reply.data, reply.length);
		assert_true(span_equal(ask(fixture, SPAN("get k \r\n")),
				       (struct span){first, reply.length}));
	}
	assert_int_equal(counted(fixture, COUNTER_get_hits), 6000);
}

// Flips a bit, and may mend the checksums so that the other checks have to notice.
static struct frame get_with_flipped_bit(struct fixture *fixture, size_t position, size_t bit,
					 bool mended) {
	struct frame frame = frame_of(fixture, position, SPAN("get sixteen-byte-key\r\n"));
	packet_ipv4 *ip = (packet_ipv4 *)(frame.data + ETH_HLEN);
	frame.data[bit / 8] = (char)(frame.data[bit / 8] ^ 1 << bit % 8);
	if (mended) {
		((packet_udp *)(ip + 1))->check = ip->check = 0;
		ip->check = (uint16_t)~checksum_fold(checksum_add_bytes(0, ip, sizeof(*ip)));
	}
	return frame;
}

// A limit on sources, however high, sends every frame down the general path.
static void the_fast_path_decides_as_the_general_one(void **state) {
	struct fixture *fixture = *state;
	struct throttle *throttle = throttle_create(GIBIBYTE);
	put(fixture, SPAN("sixteen-byte-key"), 33);
	size_t bits = 8 * get_with_flipped_bit(fixture, 0, 0, false).length;
	for (size_t trial = 0; trial < 2 * bits; trial++) {
		struct frame frames[2];
		for (size_t path = 0; path < 2; path++) {
			fixture->service.acl.throttle = path == 1 ? throttle : NULL;
			frames[path] = get_with_flipped_bit(fixture, path, trial / 2, trial % 2);
			serve_online(fixture, &frames[path], 1);
		}
		assert_int_equal(frames[0].length, frames[1].length);
		assert_memory_equal(frames[0].data, frames[1].data, frames[0].length);
	}
	assert_true(counted(fixture, COUNTER_get_hits) > 100);
	udp_acl_free(&fixture->service.acl);
}

static const char *const requests[] = {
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
	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		struct span reply = ask(fixture, span_of(requests[i]));
		assert_int_not_equal(reply.length, 0);
		assert_int_equal(ask(fixture, datagram_body(reply, 0)).length, 0);
	}
	assert_int_equal(counted(fixture, COUNTER_udp_dropped_not_request), ARRAY_LENGTH(requests));
}

static struct frame damaged_frame(struct fixture *fixture, size_t position, uint64_t *seed) {
	char body[64];
	size_t length = (size_t)snprintf(body, sizeof(body), "%s%s",
					 requests[random_below(seed, ARRAY_LENGTH(requests))],
					 random_below(seed, 4) == 0 ? "lease-get new\r\n" : "");
	if (random_below(seed, 2) == 0)
		body[random_below(seed, length)] = (char)random_next(seed);
	struct frame frame = frame_of(fixture, position, (struct span){body, length});
	if (random_below(seed, 4) == 0)
		frame.data[random_below(seed, frame.length)] = (char)random_next(seed);
	if (random_below(seed, 16) == 0)
		frame.length = random_below(seed, frame.length);
	return frame;
}

// Invariant 5.
static void every_frame_ends_in_one_counted_way(void **state) {
	struct fixture *fixture = *state;
	put_examples(fixture);
	uint64_t seed = 1;
	for (size_t burst = 0; burst < 5000; burst++) {
		struct frame frames[BURST_FRAMES];
		size_t count = 1 + random_below(&seed, BURST_FRAMES);
		for (size_t i = 0; i < count; i++)
			frames[i] = damaged_frame(fixture, i, &seed);
		serve(fixture, frames, count);
		uint64_t ended = fixture->answer_count;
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
	fixture->responder.reader.store->header->identity.retired = 1;
	assert_int_equal(ask(fixture, SPAN("get k\r\n")).length, 0);
	assert_int_equal(counted(fixture, COUNTER_udp_dropped_control_silent), 1);
}

static bool probe(struct fixture *fixture, struct lane *spare_lane) {
	cache_worker_begin(fixture->rig->worker);
	bool answered = probe_get(&fixture->responder, spare_lane, fixture->frame_memory[0]);
	cache_worker_end(fixture->rig->worker);
	return answered;
}

static void the_probe_is_answered_only_when_a_client_would_be(void **state) {
	struct fixture *fixture = *state;
	static struct lane spare_lane;
	struct udp_service *service = &fixture->service;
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
	fixture->responder.reader.store->header->identity.retired = 1;
	assert_false(probe(fixture, &spare_lane));
}

#define FIXTURE_TEST(test) cmocka_unit_test_setup_teardown(test, fixture_setup, fixture_teardown)

int main(void) {
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(both_paths_agree_at_every_length),
		FIXTURE_TEST(the_fast_path_decides_as_the_general_one),
		FIXTURE_TEST(no_reply_draws_a_reply),
		FIXTURE_TEST(every_frame_ends_in_one_counted_way),
		FIXTURE_TEST(a_retired_store_answers_nothing),
		FIXTURE_TEST(the_probe_is_answered_only_when_a_client_would_be),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
