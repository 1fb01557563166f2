// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The first stage: which frames are requests that we may answer.
//
// The frames of a burst differ in little but their source and their length. So once one has passed
// all the checks, those that follow are compared with it in the fields that it passed for, a block
// at a time. The first frame that differs takes all the checks itself. TCP calls this header
// prediction.

#include "udp/stages.h"

// Up to the last field that is predicted, memcached's count of datagrams, in whole blocks.
#define IPV4_PREDICTED_BYTES 48
#define IPV6_PREDICTED_BYTES 80
// Where that count lies, from the start of the UDP header.
#define TOTAL_OFFSET (sizeof(packet_udp) + 2 * sizeof(uint16_t))

struct prediction {
	byte_block mask[IPV6_PREDICTED_BYTES / BLOCK_BYTES];
	const char *admitted; // a frame
	struct source_range sources;
};

static bool is_for_us(const struct udp_service *service, const struct endpoint *destination) {
	return service_has_port(service, destination->port) &&
	       network_list_has_address(&service->addresses, &destination->address);
}

static bool admit_headers(const struct responder *responder, struct span frame,
			  struct packet *packet) {
	struct counters *counters = responder->reader.counters;
	enum packet_verdict verdict = packet_check(frame, responder->burst_is_verified);
	if (verdict == PACKET_UDP) {
		*packet = packet_read(frame.data);
		if (!is_for_us(responder->service, &packet->destination))
			COUNT(counters, udp_dropped_foreign);
		else if (packet->source.mac.ether_addr_octet[0] & 1) // a group address
			COUNT(counters, udp_dropped_bad_source);
		else
			return true;
	} else if (verdict == PACKET_MALFORMED) {
		COUNT(counters, udp_dropped_malformed);
	} else if (verdict == PACKET_BAD_CHECKSUM) {
		COUNT(counters, udp_dropped_checksum);
	} else {
		COUNT(counters, udp_dropped_foreign);
	}
	return false;
}

static bool admit_in_full(struct responder *responder, struct span frame, struct packet *packet) {
	struct counters *counters = responder->reader.counters;
	return admit_headers(responder, frame, packet) &&
	       udp_acl_admit_source(&responder->service->acl, counters, &packet->source.address) &&
	       udp_admit_datagram(counters, packet->source.port, packet->payload);
}

static inline void mask_fields(char *mask, bool is_ipv4, const struct source_range *sources) {
	struct ether_header *ethernet = (struct ether_header *)mask;
	ethernet->ether_shost[0] = 1;
	ethernet->ether_type = UINT16_MAX;
	if (is_ipv4) {
		packet_ipv4 *ip = frame_ipv4(mask);
		mask[ETH_HLEN] = (char)UINT8_MAX; // the version and the header's length
		ip->frag_off = htons(IP_MF | IP_OFFMASK);
		ip->protocol = UINT8_MAX;
		ip->saddr = sources->mask.s6_addr32[3];
		ip->daddr = UINT32_MAX;
	} else {
		packet_ipv6 *ip = frame_ipv6(mask);
		ip->ip6_vfc = 0xf0; // the version
		ip->ip6_nxt = UINT8_MAX;
		ip->ip6_src = sources->mask;
		memset(mask + ETH_HLEN + offsetof(packet_ipv6, ip6_dst), UINT8_MAX,
		       sizeof(ip->ip6_dst));
	}
	frame_udp(mask, is_ipv4)->dest = UINT16_MAX;
	memset((char *)frame_udp(mask, is_ipv4) + TOTAL_OFFSET, UINT8_MAX, sizeof(uint16_t));
}

// It may read past a short frame's length, which the caller has still to check.
static inline bool is_as_predicted(const struct prediction *prediction, const char *frame,
				   bool is_ipv4) {
	byte_block difference = {0};
	size_t bytes = is_ipv4 ? IPV4_PREDICTED_BYTES : IPV6_PREDICTED_BYTES;
#pragma GCC unroll 5
	for (size_t offset = 0; offset < bytes; offset += BLOCK_BYTES)
		difference |= (block_at(frame, offset) ^ block_at(prediction->admitted, offset)) &
			      block_at(prediction->mask, offset);
	return block_is_zero(difference) &&
	       (!is_ipv4 || ntohl(frame_ipv4(frame)->saddr) - prediction->sources.first <=
				    prediction->sources.span);
}

// Out of line, so that it takes no registers from the loop.
static __attribute__((noinline)) bool is_unfinished(const char *frame, bool is_ipv4) {
	return udp_checksum_is_unfinished(frame, is_ipv4);
}

// Both versions of IP end their header with the addresses, so one sum takes those and the datagram.
static inline bool padded_checksums_hold(const char *frame, bool is_ipv4, size_t udp_bytes) {
	const packet_udp *udp = frame_udp(frame, is_ipv4);
	size_t address_bytes = 2 * (is_ipv4 ? sizeof(in_addr_t) : sizeof(struct in6_addr));
	if (is_ipv4 && UNLIKELY(!ipv4_checksum_holds(frame)))
		return false;
	if (UNLIKELY(udp->check == 0))
		return is_ipv4;
	uint64_t sum =
		checksum_of_padded((const char *)udp - address_bytes, address_bytes + udp_bytes);
	return LIKELY(checksum_holds(pseudo_header_sum(sum, udp->len))) ||
	       is_unfinished(frame, is_ipv4);
}

// The checks of the fields that are not predicted, for a request that fills its IP packet and ends
// in a line feed.
static inline bool has_sound_request(struct frame frame, bool is_ipv4, bool verified,
				     struct span *body) {
	const packet_udp *udp = frame_udp(frame.data, is_ipv4);
	size_t udp_bytes = ntohs(udp->len);
	size_t ip_payload_bytes =
		is_ipv4 ? ntohs(frame_ipv4(frame.data)->tot_len) - sizeof(packet_ipv4)
			: ntohs(frame_ipv6(frame.data)->ip6_plen);
	size_t header_bytes = sizeof(*udp) + DATAGRAM_HEADER_BYTES;
	*body = (struct span){(const char *)udp + header_bytes, udp_bytes - header_bytes};
	return udp_bytes == ip_payload_bytes && udp_bytes > header_bytes &&
	       (size_t)((const char *)udp - frame.data) + udp_bytes <= frame.length &&
	       udp->source != 0 && request_may_start(*body) &&
	       body->data[body->length - 1] == '\n' &&
	       (verified || padded_checksums_hold(frame.data, is_ipv4, udp_bytes));
}

static inline void add_exchange(struct exchange *exchange, struct frame *frame, struct span body) {
	exchange->frame = frame;
	exchange->body = body;
	frame->length = 0;
}

// Admits the frames that follow an admitted one for as long as they are like it. Returns how many.
static inline size_t admit_alike(const struct responder *responder, struct frame *admitted,
				 const struct frame *end, bool is_ipv4,
				 struct exchange *exchanges) {
	struct in6_addr source = packet_source(admitted->data, is_ipv4);
	struct prediction prediction = {
		.admitted = admitted->data,
		.sources = udp_acl_sources_around(&responder->service->acl, &source),
	};
	mask_fields((char *)prediction.mask, is_ipv4, &prediction.sources);
	bool verified = responder->burst_is_verified;
	struct frame *frame = admitted + 1;
	for (struct span body;
	     frame < end && LIKELY(is_as_predicted(&prediction, frame->data, is_ipv4) &&
				   has_sound_request(*frame, is_ipv4, verified, &body));
	     frame++)
		add_exchange(exchanges++, frame, body);
	return (size_t)(frame - admitted - 1);
}

// With a constant for the family, each of these is compiled for that family alone.
static HOT_LOOP size_t admit_alike_ipv4(const struct responder *responder, struct frame *admitted,
					const struct frame *end, struct exchange *exchanges) {
	return admit_alike(responder, admitted, end, true, exchanges);
}

static HOT_LOOP size_t admit_alike_ipv6(const struct responder *responder, struct frame *admitted,
					const struct frame *end, struct exchange *exchanges) {
	return admit_alike(responder, admitted, end, false, exchanges);
}

struct batch stage_admit(struct responder *responder, struct frame *frames, size_t count) {
	struct batch batch = {responder->memory->exchanges, responder->memory->exchanges};
	const struct frame *end = frames + count;
	for (struct frame *frame = frames; frame < end; frame++) {
		struct packet packet;
		if (!admit_in_full(responder, (struct span){frame->data, frame->length}, &packet)) {
			frame->length = 0;
			continue;
		}
		add_exchange(batch.end++, frame, udp_request_of(packet.payload).body);
		// Under light load most bursts have one frame, and a prediction would go unused.
		if (frame + 1 == end)
			break;
		size_t alike = frame_is_ipv4(frame->data)
				       ? admit_alike_ipv4(responder, frame, end, batch.end)
				       : admit_alike_ipv6(responder, frame, end, batch.end);
		batch.end += alike;
		frame += alike;
	}
	return batch;
}
