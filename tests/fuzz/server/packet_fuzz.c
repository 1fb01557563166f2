// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// All that an lcore does with a burst, and what the control plane does with its hand-offs.
//
// The input is a list of records: a wrapping, a length in two bytes, and that many bytes.

#include "common/proto/request.h"
#include "fuzz/server/rig.h"
#include "udp/responder.h"

#define MBUF_BYTES 2048
#define REPLY_LIMIT_BYTES (16 * KIBIBYTE)
#define LONG_REPLY_FRAMES (3 * howmany(REPLY_LIMIT_BYTES, DATAGRAM_BODY_BYTES))
#define SMALL_MTU_BYTES 576

// A fuzzer cannot guess a checksum, so most records get sound headers from us.
enum wrapping {
	WRAP_IPV4,
	WRAP_IPV6,
	WRAP_NONE,
	WRAP_IP_CHECKSUM, // a whole frame, in which we mend only that
	WRAP_COUNT,
};

struct fixture {
	struct rig rig;
	struct udp_service service;
	struct responder responder;
	char scratch[REPLY_LIMIT_BYTES];
};

// Whatever we send is a sound datagram to an allowed client, which could not start a loop.
static void expect_sound_reply(const struct udp_service *service, struct span frame) {
	struct packet reply;
	EXPECT(packet_parse(frame, &reply) == PACKET_UDP);
	EXPECT(reply.source.port == service->port && reply.destination.port != 0);
	EXPECT(network_list_contains(&service->acl.allowed, &reply.destination.address));
	EXPECT(!network_list_contains(&service->acl.broadcasts, &reply.destination.address));
	EXPECT(reply.payload.length > DATAGRAM_HEADER_BYTES);
	EXPECT(reply.payload.length <= DATAGRAM_LIMIT_BYTES);
	EXPECT(datagram_header_read(reply.payload.data).total > 1 ||
	       !request_may_start(udp_request_of(reply.payload).body));
}

static void send_long_reply(void *context, const struct long_reply *reply) {
	struct responder *responder = context;
	EXPECT(reply->text.length <= REPLY_LIMIT_BYTES);
	size_t count = long_reply_frame_count(reply);
	struct frame frames[LONG_REPLY_FRAMES];
	EXPECT(count <= LONG_REPLY_FRAMES);
	for (size_t i = 0; i < count; i++)
		frames[i].data = malloc(FRAME_ROOM_BYTES);
	long_reply_write(reply, &(uint32_t){0}, frames);
	for (size_t i = 0; i < count; i++) {
		EXPECT(frames[i].length <= ETH_HLEN + reply->mtu_bytes);
		if (count == datagram_count(reply->text.length))
			expect_sound_reply(responder->service,
					   (struct span){frames[i].data, frames[i].length});
		free(frames[i].data);
	}
	COUNT(responder->reader.counters, udp_answered_dataplane);
}

static void fixture_make(struct fixture *fixture) {
	struct udp_service *service = &fixture->service;
	struct udp_settings settings = {.reply_limit_bytes = REPLY_LIMIT_BYTES, .key_limit = 50};
	struct error error;
	EXPECT(rig_open(&fixture->rig, NULL));
	rig_fill(&fixture->rig, 100);
	*service = (struct udp_service){.port = htons(11211), .silence_limit_ms = UINT64_MAX};
	EXPECT(network_list_parse(&service->addresses, "10.0.0.1/24,fd00::1/64", &error) == 0);
	EXPECT(udp_acl_init(&service->acl, &settings, &service->addresses, &error) == 0);
	fixture->responder = (struct responder){
		.service = service,
		.scratch = buffer_fixed(fixture->scratch, sizeof(fixture->scratch)),
		.send_long_reply = send_long_reply,
		.context = &fixture->responder,
	};
	const struct store *store = cache_store(fixture->rig.service.cache);
	reader_init(&fixture->responder.reader, store, &store->lanes[0]);
}

static void mend_ip_checksum(char *frame) {
	packet_ipv4 *header = (packet_ipv4 *)(frame + ETH_HLEN);
	header->check = 0;
	header->check = (uint16_t)~checksum_fold(checksum_add_bytes(0, header, sizeof(*header)));
}

static struct frame frame_of(const struct udp_service *service, enum wrapping wrapping,
			     struct span bytes) {
	bytes.length = MIN(bytes.length, MBUF_BYTES - PACKET_HEADERS_LIMIT_BYTES);
	struct endpoint server = {service->addresses.networks[wrapping == WRAP_IPV6].address,
				  .port = service->port};
	struct endpoint client = {server.address, .port = htons(40000)};
	client.address.s6_addr[15]++;
	size_t header_bytes = wrapping <= WRAP_IPV6 ? packet_header_bytes(&server) : 0;
	struct frame frame = {.length = header_bytes + bytes.length};
	frame.data = calloc(1, MAX(frame.length, FRAME_ROOM_BYTES));
	EXPECT(frame.data != NULL);
	memcpy(frame.data + header_bytes, bytes.data, bytes.length);
	if (header_bytes > 0)
		packet_seal(frame.data, &client, &server, bytes.length);
	if (wrapping == WRAP_IP_CHECKSUM)
		mend_ip_checksum(frame.data);
	return frame;
}

// A frame has room behind it for its reply, which would hide a read past its end from ASan.
static void parse_without_slack(const struct frame *frame) {
	char *copy = exact_copy((struct span){frame->data, frame->length});
	packet_parse((struct span){copy, frame->length}, &(struct packet){0});
	free(copy);
}

static size_t read_burst(const struct udp_service *service, struct span input,
			 struct frame frames[BURST_FRAMES]) {
	size_t count = 0;
	for (; count < BURST_FRAMES && input.length >= 3; count++) {
		const uint8_t *head = (const uint8_t *)input.data;
		size_t length = head[1] | (size_t)head[2] << 8;
		struct span bytes = {input.data + 3, MIN(length, input.length - 3)};
		frames[count] = frame_of(service, head[0] % WRAP_COUNT, bytes);
		parse_without_slack(&frames[count]);
		input = span_skip(input, 3 + bytes.length);
	}
	return count;
}

static void expect_every_request_counted(const struct counters *counters) {
	uint64_t ends = counters->named[COUNTER_udp_answered_dataplane] +
			counters->named[COUNTER_udp_handed_off];
#define ADD_DROPS(name, help)                     \
	ends += counters->named[COUNTER_##name] * \
		span_starts_with(SPAN(#name), SPAN("udp_dropped_"));
	UDP_COUNTERS(ADD_DROPS)
	EXPECT(ends == counters->named[COUNTER_udp_requests]);
}

static void answer_handoffs(struct rig *rig, struct lane *lane) {
	struct manner manner = {SIZE_MAX, SIZE_MAX, REPLY_LIMIT_BYTES, {SIZE_MAX, 64}, true};
	for (struct handoff handoff; lane_pop_handoff(lane, &handoff);) {
		EXPECT(handoff.length > DATAGRAM_HEADER_BYTES);
		struct span datagram = {handoff.datagram, handoff.length};
		rig_converse(rig, udp_request_of(datagram).body, &manner);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	static struct fixture fixture;
	struct responder *responder = &fixture.responder;
	if (responder->service == NULL)
		fixture_make(&fixture);
	struct frame frames[BURST_FRAMES];
	size_t count =
		read_burst(&fixture.service, (struct span){(const char *)data, size}, frames);
	path_mtus_init(&fixture.service.mtus, size % 2 == 0 ? ETH_DATA_LEN : SMALL_MTU_BYTES,
		       &fixture.service.addresses);
	responder_serve(responder, frames, count);
	for (size_t i = 0; i < count; i++) {
		if (frames[i].length > 0) {
			expect_sound_reply(&fixture.service,
					   (struct span){frames[i].data, frames[i].length});
			COUNT(responder->reader.counters, udp_answered_dataplane);
		}
		free(frames[i].data);
	}
	expect_every_request_counted(responder->reader.counters);
	answer_handoffs(&fixture.rig, responder->reader.lane);
	rig_tick(&fixture.rig);
	return 0;
}
