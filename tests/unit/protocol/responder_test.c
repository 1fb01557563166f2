// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Frames in and frames out, over a real store.

#include "udp/probe.h"
#include "unit/cache/fixture.h"

#include <stdio.h>
#include <stdlib.h>

#define REPLY_LIMIT_BYTES 16384
#define LONG_REPLY_FRAMES howmany(REPLY_LIMIT_BYTES, DATAGRAM_BODY_BYTES)

struct stand {
	struct rig *rig;
	struct udp_service service;
	struct responder responder;
	struct lane lane;
	struct endpoint client;
	struct endpoint server;
	char rooms[BURST_FRAMES][FRAME_ROOM_BYTES];
	char scratch[REPLY_LIMIT_BYTES];
	char received[BURST_FRAMES * REPLY_LIMIT_BYTES]; // the text of the last burst's replies
	size_t received_bytes;
	uint64_t answer_count;
};

static void receive(struct stand *stand, struct span frame, uint16_t sequence, uint16_t total) {
	struct packet packet;
	assert_int_equal(packet_parse(frame, &packet), PACKET_UDP);
	assert_in_range(packet.payload.length, DATAGRAM_HEADER_BYTES + 1, DATAGRAM_LIMIT_BYTES);
	struct datagram_header header = datagram_header_read(packet.payload.data);
	assert_int_equal(header.sequence, sequence);
	assert_int_equal(header.total, total);
	struct span text = udp_request_of(packet.payload).body;
	memcpy(stand->received + stand->received_bytes, text.data, text.length);
	stand->received_bytes += text.length;
	stand->answer_count += sequence == 0;
}

static void receive_long_reply(void *context, const struct long_reply *reply) {
	uint16_t total = datagram_count(reply->text.length);
	static char rooms[LONG_REPLY_FRAMES][FRAME_ROOM_BYTES];
	struct frame frames[LONG_REPLY_FRAMES];
	for (size_t i = 0; i < LONG_REPLY_FRAMES; i++)
		frames[i].data = rooms[i];
	assert_int_equal(long_reply_frame_count(reply), total);
	long_reply_write(reply, &(uint32_t){0}, frames);
	for (uint16_t i = 0; i < total; i++)
		receive(context, (struct span){frames[i].data, frames[i].length}, i, total);
}

static int stand_setup(void **state) {
	struct stand *stand = aligned_alloc(alignof(struct stand), sizeof(*stand));
	assert_non_null(stand);
	*stand = (struct stand){
		.service = {.port = htons(11211), .silence_limit_ms = 3600000},
		.client = {address_from_ipv4(htonl(0xc0000202)), htons(4000), {{2}}},
		.server = {address_from_ipv4(htonl(0xc0000201)), htons(11211), {{2}}},
	};
	rig_setup((void **)&stand->rig);
	rig_open(stand->rig);
	struct error error;
	struct udp_settings settings = {.reply_limit_bytes = REPLY_LIMIT_BYTES, .key_limit = 100};
	network_list_parse(&stand->service.addresses, "192.0.2.1/24", &error);
	udp_acl_init(&stand->service.acl, &settings, &stand->service.addresses, &error);
	path_mtus_init(&stand->service.mtus, ETH_DATA_LEN, &stand->service.addresses);
	stand->responder = (struct responder){
		.service = &stand->service,
		.scratch = buffer_fixed(stand->scratch, sizeof(stand->scratch)),
		.send_long_reply = receive_long_reply,
		.context = stand,
	};
	reader_init(&stand->responder.reader, cache_store(stand->rig->cache), &stand->lane);
	*state = stand;
	return 0;
}

static int stand_teardown(void **state) {
	struct stand *stand = *state;
	rig_teardown((void **)&stand->rig);
	free(stand);
	return 0;
}

static struct frame frame_of(struct stand *stand, size_t position, struct span body) {
	char *room = stand->rooms[position];
	char *datagram = room + packet_header_bytes(&stand->client);
	datagram_header_write(datagram, (struct datagram_header){.total = 1});
	memcpy(datagram + DATAGRAM_HEADER_BYTES, body.data, body.length);
	return (struct frame){room, packet_seal(room, &stand->client, &stand->server,
						DATAGRAM_HEADER_BYTES + body.length)};
}

static struct span serve(struct stand *stand, struct frame *frames, size_t count) {
	stand->received_bytes = 0;
	responder_serve(&stand->responder, frames, count);
	for (size_t i = 0; i < count; i++)
		if (frames[i].length > 0)
			receive(stand, (struct span){frames[i].data, frames[i].length}, 0, 1);
	return (struct span){stand->received, stand->received_bytes};
}

static struct span ask(struct stand *stand, struct span body) {
	struct frame frame = frame_of(stand, 0, body);
	return serve(stand, &frame, 1);
}

static uint64_t counted(const struct stand *stand, enum counter counter) {
	return stand->lane.counters.named[counter];
}

static void put(struct stand *stand, struct span key, size_t length) {
	assert_int_equal(put_pattern(stand->rig->worker, key, (struct pattern){1, length, 0}),
			 CACHE_OK);
}

// "get k " with its last space takes the general path, and "get k" the express one.
static void both_paths_agree_at_every_length(void **state) {
	struct stand *stand = *state;
	char first[REPLY_LIMIT_BYTES];
	for (size_t length = 0; length < 3000; length++) {
		put(stand, SPAN("k"), length);
		struct span reply = ask(stand, SPAN("get k\r\n"));
		size_t line_bytes =
			(size_t)snprintf(first, sizeof(first), "VALUE k 1 %zu\r\n", length);
		assert_true(span_starts_with(reply, span_of(first)));
		assert_int_equal(reply.length, line_bytes + length + strlen("\r\nEND\r\n"));
		memcpy(first, reply.data, reply.length);
		assert_true(span_equal(ask(stand, SPAN("get k \r\n")),
				       (struct span){first, reply.length}));
	}
	assert_int_equal(counted(stand, COUNTER_get_hits), 6000);
}

// Flips a bit, and may mend the checksums so that the other checks have to notice.
static struct frame bent_get(struct stand *stand, size_t position, size_t bit, bool mended) {
	struct frame frame = frame_of(stand, position, SPAN("get sixteen-byte-key\r\n"));
	packet_ipv4 *ip = (packet_ipv4 *)(frame.data + ETH_HLEN);
	frame.data[bit / 8] = (char)(frame.data[bit / 8] ^ 1 << bit % 8);
	if (mended) {
		((packet_udp *)(ip + 1))->check = ip->check = 0;
		ip->check = (uint16_t)~checksum_fold(checksum_add_bytes(0, ip, sizeof(*ip)));
	}
	return frame;
}

// A limit on sources, however high, sends every frame down the general path.
static void the_express_path_decides_as_the_general_one(void **state) {
	struct stand *stand = *state;
	struct throttle *throttle = throttle_create(GIBIBYTE);
	put(stand, SPAN("sixteen-byte-key"), 33);
	size_t bits = 8 * bent_get(stand, 0, 0, false).length;
	for (size_t trial = 0; trial < 2 * bits; trial++) {
		struct frame frames[2];
		for (size_t path = 0; path < 2; path++) {
			stand->service.acl.throttle = path == 1 ? throttle : NULL;
			frames[path] = bent_get(stand, path, trial / 2, trial % 2);
			responder_serve(&stand->responder, &frames[path], 1);
		}
		assert_int_equal(frames[0].length, frames[1].length);
		assert_memory_equal(frames[0].data, frames[1].data, frames[0].length);
	}
	assert_true(counted(stand, COUNTER_get_hits) > 100);
	udp_acl_free(&stand->service.acl);
}

static const char *const requests[] = {
	"get k\r\n",     "get absent\r\n", "gets k long k\r\n",    "get huge\r\n",
	"mg k v\r\n",    "mg absent\r\n",  "mg k !\r\n",           "lease-get k\r\n",
	"metaget k\r\n", "mn\r\n",         "version\r\n",          "stats\r\n",
	"bogus\r\n",     "get\r\n",        "set k 0 0 1\r\nx\r\n", "incr k 1\r\n",
};

static void put_examples(struct stand *stand) {
	put(stand, SPAN("k"), 10);
	put(stand, SPAN("long"), 3000);
	put(stand, SPAN("huge"), REPLY_LIMIT_BYTES);
}

static void no_reply_draws_a_reply(void **state) {
	struct stand *stand = *state;
	put_examples(stand);
	for (size_t i = 0; i < ARRAY_LENGTH(requests); i++) {
		struct span reply = ask(stand, span_of(requests[i]));
		assert_int_not_equal(reply.length, 0);
		assert_int_equal(ask(stand, datagram_body(reply, 0)).length, 0);
	}
	assert_int_equal(counted(stand, COUNTER_udp_dropped_not_request), ARRAY_LENGTH(requests));
}

static struct frame damaged_frame(struct stand *stand, size_t position, uint64_t *seed) {
	char body[64];
	size_t length = (size_t)snprintf(body, sizeof(body), "%s%s",
					 requests[random_below(seed, ARRAY_LENGTH(requests))],
					 random_below(seed, 4) == 0 ? "lease-get new\r\n" : "");
	if (random_below(seed, 2) == 0)
		body[random_below(seed, length)] = (char)random_next(seed);
	struct frame frame = frame_of(stand, position, (struct span){body, length});
	if (random_below(seed, 4) == 0)
		frame.data[random_below(seed, frame.length)] = (char)random_next(seed);
	if (random_below(seed, 16) == 0)
		frame.length = random_below(seed, frame.length);
	return frame;
}

// Invariant 5.
static void every_frame_ends_in_one_counted_way(void **state) {
	struct stand *stand = *state;
	put_examples(stand);
	uint64_t seed = 1;
	for (size_t burst = 0; burst < 5000; burst++) {
		struct frame frames[BURST_FRAMES];
		size_t count = 1 + random_below(&seed, BURST_FRAMES);
		for (size_t i = 0; i < count; i++)
			frames[i] = damaged_frame(stand, i, &seed);
		serve(stand, frames, count);
		uint64_t ended = stand->answer_count;
		for (enum counter way = COUNTER_udp_answered_dataplane;
		     way <= COUNTER_udp_dropped_transmit; way++)
			ended += counted(stand, way);
		assert_int_equal(ended, counted(stand, COUNTER_udp_requests));
	}
	assert_int_not_equal(counted(stand, COUNTER_udp_handed_off), 0);
	assert_int_not_equal(counted(stand, COUNTER_udp_dropped_handoff_full), 0);
}

// Invariant 2: a delete may already have been acknowledged in the store's successor.
static void a_retired_store_answers_nothing(void **state) {
	struct stand *stand = *state;
	assert_int_not_equal(ask(stand, SPAN("get k\r\n")).length, 0);
	stand->responder.reader.store->header->identity.retired = 1;
	assert_int_equal(ask(stand, SPAN("get k\r\n")).length, 0);
	assert_int_equal(counted(stand, COUNTER_udp_dropped_control_silent), 1);
}

static void the_probe_is_answered_only_when_a_client_would_be(void **state) {
	struct stand *stand = *state;
	static struct lane spare_lane;
	struct udp_service *service = &stand->service;
	service->acl.allowed.count = 0;
	assert_true(probe_get(&stand->responder, &spare_lane, stand->rooms[0]));
	put(stand, SPAN("memlane:health"), 3000);
	assert_true(probe_get(&stand->responder, &spare_lane, stand->rooms[0]));
	assert_int_equal(spare_lane.counters.named[COUNTER_get_misses], 1);
	assert_int_equal(spare_lane.counters.named[COUNTER_get_hits], 1);
	assert_int_equal(counted(stand, COUNTER_udp_requests), 0);

	service->addresses.count = 0;
	assert_false(probe_get(&stand->responder, &spare_lane, stand->rooms[0]));
	service->addresses.count = 1;
	stand->responder.reader.store->header->identity.retired = 1;
	assert_false(probe_get(&stand->responder, &spare_lane, stand->rooms[0]));
}

#define STAND_TEST(test) cmocka_unit_test_setup_teardown(test, stand_setup, stand_teardown)

int main(void) {
	const struct CMUnitTest tests[] = {
		STAND_TEST(both_paths_agree_at_every_length),
		STAND_TEST(the_express_path_decides_as_the_general_one),
		STAND_TEST(no_reply_draws_a_reply),
		STAND_TEST(every_frame_ends_in_one_counted_way),
		STAND_TEST(a_retired_store_answers_nothing),
		STAND_TEST(the_probe_is_answered_only_when_a_client_would_be),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
