// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// All that an lcore does with a burst, and what the control plane does with its hand-offs.
//
// The input is a list of records: a wrapping, a length in two bytes, and that many bytes.

#include "common/proto/request.h"
#include "fuzz/server/rig.h"

#define MBUF_BYTES 2048
#define SMALL_MTU_BYTES 576

// A fuzzer cannot guess a checksum, so most records get sound headers from us.
enum wrapping {
	WRAP_IPV4,
	WRAP_IPV6,
	WRAP_NONE,
	WRAP_IP_CHECKSUM, // a whole frame, in which we mend only that
	WRAP_COUNT,
};

static void mend_ip_checksum(char *frame) {
	packet_ipv4 *header = (packet_ipv4 *)(frame + ETH_HLEN);
	header->check = 0;
	header->check = (uint16_t)~checksum_fold(checksum_add_bytes(0, header, sizeof(*header)));
}

static struct frame frame_of(const struct rig_lcore *lcore, enum wrapping wrapping,
			     struct span bytes) {
	bytes.length = MIN(bytes.length, MBUF_BYTES - PACKET_HEADERS_LIMIT_BYTES);
	if (wrapping <= WRAP_IPV6)
		return rig_lcore_frame(lcore, wrapping == WRAP_IPV6, bytes);
	struct frame frame = {rig_frame_memory(bytes.length), bytes.length};
	memcpy(frame.data, bytes.data, bytes.length);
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

static size_t read_burst(const struct rig_lcore *lcore, struct span input,
			 struct frame frames[SERVED_FRAMES]) {
	size_t count = 0;
	for (; count < SERVED_FRAMES && input.length >= 3; count++) {
		const uint8_t *head = (const uint8_t *)input.data;
		size_t length = head[1] | (size_t)head[2] << 8;
		struct span bytes = {input.data + 3, MIN(length, input.length - 3)};
		frames[count] = frame_of(lcore, head[0] % WRAP_COUNT, bytes);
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
	struct delivery delivery = {SIZE_MAX, SIZE_MAX, REPLY_LIMIT_BYTES, {SIZE_MAX, 64}, true};
	for (struct handoff handoff; lane_pop_handoff(lane, &handoff);) {
		EXPECT(handoff.length > DATAGRAM_HEADER_BYTES);
		struct span datagram = {handoff.datagram, handoff.length};
		rig_converse(rig, udp_request_of(datagram).body, &delivery);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	static struct rig rig;
	static struct rig_lcore lcore;
	if (rig.worker == NULL) {
		EXPECT(rig_open(&rig, NULL));
		rig_fill(&rig, 100);
		rig_lcore_init(&lcore, cache_store(rig.service.cache));
	}
	struct frame frames[SERVED_FRAMES];
	size_t count = read_burst(&lcore, (struct span){(const char *)data, size}, frames);
	path_mtus_init(&lcore.service.mtus, size % 2 == 0 ? ETH_DATA_LEN : SMALL_MTU_BYTES,
		       &lcore.service.addresses);
	cache_worker_begin(rig.worker);
	rig_lcore_serve(&lcore, frames, count);
	cache_worker_end(rig.worker);
	expect_every_request_counted(lcore.responder.reader.counters);
	answer_handoffs(&rig, lcore.responder.reader.lane);
	rig_tick(&rig);
	return 0;
}
