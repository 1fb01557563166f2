// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "udp/long_reply.h"

// A fragment's offset is counted in units of this many bytes.
#define OFFSET_UNIT_BYTES 8

// The part of a UDP datagram that one IP fragment carries.
struct fragment {
	uint32_t id; // the same in all of a datagram's fragments
	size_t offset_bytes;
	size_t bytes;
	bool more;
};

static bool is_ipv4(const struct long_reply *reply) {
	return address_is_ipv4(&reply->request->source.address);
}

static size_t ip_header_bytes(const struct long_reply *reply) {
	return is_ipv4(reply) ? sizeof(packet_ipv4) : sizeof(packet_ipv6);
}

static size_t fragment_header_bytes(const struct long_reply *reply) {
	return ip_header_bytes(reply) + (is_ipv4(reply) ? 0 : sizeof(struct ip6_frag));
}

// How much of a datagram each fragment but the last carries.
static size_t full_fragment_bytes(const struct long_reply *reply) {
	return (reply->mtu_bytes - fragment_header_bytes(reply)) / OFFSET_UNIT_BYTES *
	       OFFSET_UNIT_BYTES;
}

static size_t frames_of_datagram(const struct long_reply *reply, uint16_t sequence) {
	if (LIKELY(reply->mtu_bytes >= AMPLE_MTU_BYTES))
		return 1;
	size_t udp_bytes = sizeof(packet_udp) + DATAGRAM_HEADER_BYTES +
			   datagram_body(reply->text, sequence).length;
	if (ip_header_bytes(reply) + udp_bytes <= reply->mtu_bytes)
		return 1;
	return howmany(udp_bytes, full_fragment_bytes(reply));
}

size_t long_reply_frame_count(const struct long_reply *reply) {
	uint16_t last = datagram_count(reply->text.length) - 1;
	return last * frames_of_datagram(reply, 0) + frames_of_datagram(reply, last);
}

// Writes one datagram as a whole frame, and returns the frame's length.
static HOT_LOOP size_t write_datagram(const struct long_reply *reply, uint16_t sequence,
				      char *frame) {
	const struct packet *request = reply->request;
	struct span body = datagram_body(reply->text, sequence);
	char *datagram = frame + packet_header_bytes(&request->source);
	size_t datagram_bytes = DATAGRAM_HEADER_BYTES + body.length;
	struct datagram_header header = {reply->request_id, sequence,
					 datagram_count(reply->text.length)};
	datagram_header_write(datagram, header);
	uint64_t sum =
		checksum_load(datagram, 4) + checksum_load(datagram + 4, 4) +
		checksum_copy_padded(datagram + DATAGRAM_HEADER_BYTES, body.data, body.length);
	return packet_address(frame, &request->destination, &request->source, datagram_bytes, sum);
}

// Don't Fragment is cleared, so that a router that meets a still smaller MTU can cut it again.
static void write_fragment_ipv4(packet_ipv4 *ip, struct fragment fragment) {
	ip->tot_len = htons((uint16_t)(sizeof(*ip) + fragment.bytes));
	ip->id = htons((uint16_t)fragment.id);
	ip->frag_off = htons((uint16_t)(fragment.offset_bytes / OFFSET_UNIT_BYTES |
					(fragment.more ? IP_MF : 0)));
	ip->check = 0;
	ip->check = (uint16_t)~checksum_of(ip, sizeof(*ip));
}

static void write_fragment_ipv6(packet_ipv6 *ip, struct fragment fragment) {
	struct ip6_frag header = {
		.ip6f_nxt = IPPROTO_UDP,
		.ip6f_offlg = htons((uint16_t)fragment.offset_bytes) |
			      (fragment.more ? IP6F_MORE_FRAG : 0),
		.ip6f_ident = htonl(fragment.id),
	};
	ip->ip6_nxt = IPPROTO_FRAGMENT;
	ip->ip6_plen = htons((uint16_t)(sizeof(header) + fragment.bytes));
	memcpy((char *)ip + sizeof(*ip), &header, sizeof(header));
}

// No NIC can compute a checksum across fragments, so the datagram is first written whole.
static void write_fragments(const struct long_reply *reply, uint16_t sequence, uint32_t id,
			    struct frame *frames, size_t count) {
	char whole[FRAME_CAPACITY_BYTES];
	size_t udp_offset = ETH_HLEN + ip_header_bytes(reply);
	size_t udp_bytes = write_datagram(reply, sequence, whole) - udp_offset;
	size_t header_bytes = ETH_HLEN + fragment_header_bytes(reply);
	struct fragment fragment = {.id = id};
	for (struct frame *frame = frames; frame < frames + count; frame++) {
		fragment.bytes = MIN(udp_bytes - fragment.offset_bytes, full_fragment_bytes(reply));
		fragment.more = frame + 1 < frames + count;
		memcpy(frame->data, whole, udp_offset);
		if (is_ipv4(reply))
			write_fragment_ipv4((packet_ipv4 *)(frame->data + ETH_HLEN), fragment);
		else
			write_fragment_ipv6((packet_ipv6 *)(frame->data + ETH_HLEN), fragment);
		memcpy(frame->data + header_bytes, whole + udp_offset + fragment.offset_bytes,
		       fragment.bytes);
		frame->length = header_bytes + fragment.bytes;
		fragment.offset_bytes += fragment.bytes;
	}
}

void long_reply_write(const struct long_reply *reply, uint32_t *fragment_id, struct frame *frames) {
	for (uint16_t sequence = 0; sequence < datagram_count(reply->text.length); sequence++) {
		size_t count = frames_of_datagram(reply, sequence);
		if (LIKELY(count == 1))
			frames->length = write_datagram(reply, sequence, frames->data);
		else
			write_fragments(reply, sequence, (*fragment_id)++, frames, count);
		frames += count;
	}
}
