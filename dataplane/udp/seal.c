// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The last stage: each reply of one packet takes its request's place in the frame.

#include "udp/stages.h"

_Static_assert(WIDE_BLOCK_BYTES <= FRAME_SLACK_BYTES, "see checksum_copy_padded()");

// The sum comes with the copy at little cost, so it is made even where the NIC will make its own.
static inline size_t seal(char *frame, bool is_ipv4, byte_block mac, struct span text) {
	char *datagram = (char *)(frame_udp(frame, is_ipv4) + 1);
	// The header keeps the request's id, and its total of 1. The other two fields become 0.
	uint64_t header = checksum_load(datagram, DATAGRAM_HEADER_BYTES) & 0x0000ffff0000ffff;
	memcpy(datagram, &header, sizeof(header));
	uint64_t sum = header;
	sum += checksum_copy_padded(datagram + DATAGRAM_HEADER_BYTES, text.data, text.length);
	return packet_reverse(frame, is_ipv4, mac, DATAGRAM_HEADER_BYTES + text.length, sum);
}

HOT_LOOP void stage_seal(struct responder *responder, struct batch batch) {
	byte_block mac = {0};
	memcpy(&mac, &responder->service->mac, ETH_ALEN);
	const char *next = responder->memory->text;
	for (const struct exchange *exchange = batch.first; exchange < batch.end; exchange++) {
		struct span text = {next, exchange->reply_bytes};
		if (UNLIKELY(text.length == 0))
			continue;
		struct frame *frame = exchange->frame;
		// With a constant for the family, each call is compiled for that family alone.
		frame->length = LIKELY(frame_is_ipv4(frame->data))
					? seal(frame->data, true, mac, text)
					: seal(frame->data, false, mac, text);
		next += text.length;
	}
	COUNT_MANY(responder->reader.counters, udp_bytes_written,
		   (size_t)(next - responder->memory->text));
}
