// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "udp/fragment.h"

// Offsets are counted in units of this many bytes.
#define OFFSET_UNIT_BYTES 8

static size_t ip_bytes_of(const struct fragmentation *plan) {
	return plan->is_ipv4 ? sizeof(packet_ipv4) : sizeof(packet_ipv6);
}

static size_t header_bytes_of(const struct fragmentation *plan) {
	return ip_bytes_of(plan) + (plan->is_ipv4 ? 0 : sizeof(struct ip6_frag));
}

// How much of the datagram each fragment but the last carries.
static size_t step_bytes_of(const struct fragmentation *plan) {
	return (plan->mtu_bytes - header_bytes_of(plan)) / OFFSET_UNIT_BYTES * OFFSET_UNIT_BYTES;
}

size_t fragment_count(const struct fragmentation *plan, size_t payload_bytes) {
	size_t udp_bytes = sizeof(packet_udp) + payload_bytes;
	if (ip_bytes_of(plan) + udp_bytes <= plan->mtu_bytes)
		return 1;
	return howmany(udp_bytes, step_bytes_of(plan));
}

struct piece {
	size_t offset_bytes;
	size_t bytes;
	bool more;
};

// Don't Fragment is cleared, so that a router before a still narrower link can cut it again.
static void mark_ipv4(packet_ipv4 *ip, uint32_t id, struct piece piece) {
	ip->tot_len = htons((uint16_t)(sizeof(*ip) + piece.bytes));
	ip->id = htons((uint16_t)id);
	ip->frag_off = htons(
		(uint16_t)(piece.offset_bytes / OFFSET_UNIT_BYTES | (piece.more ? IP_MF : 0)));
	ip->check = 0;
	ip->check = (uint16_t)~checksum_of(ip, sizeof(*ip));
}

static void mark_ipv6(packet_ipv6 *ip, uint32_t id, struct piece piece) {
	struct ip6_frag header = {
		.ip6f_nxt = IPPROTO_UDP,
		.ip6f_offlg =
			htons((uint16_t)piece.offset_bytes) | (piece.more ? IP6F_MORE_FRAG : 0),
		.ip6f_ident = htonl(id),
	};
	ip->ip6_nxt = IPPROTO_FRAGMENT;
	ip->ip6_plen = htons((uint16_t)(sizeof(header) + piece.bytes));
	memcpy((char *)ip + sizeof(*ip), &header, sizeof(header));
}

size_t fragment_write(const struct fragmentation *plan, struct span whole, size_t position,
		      char *frame) {
	size_t step_bytes = step_bytes_of(plan);
	size_t copied_bytes = ETH_HLEN + ip_bytes_of(plan);
	struct span rest = span_skip(whole, copied_bytes + position * step_bytes);
	struct piece piece = {position * step_bytes, MIN(rest.length, step_bytes),
			      rest.length > step_bytes};
	memcpy(frame, whole.data, copied_bytes);
	if (plan->is_ipv4)
		mark_ipv4((packet_ipv4 *)(frame + ETH_HLEN), plan->id, piece);
	else
		mark_ipv6((packet_ipv6 *)(frame + ETH_HLEN), plan->id, piece);
	size_t header_bytes = ETH_HLEN + header_bytes_of(plan);
	memcpy(frame + header_bytes, rest.data, piece.bytes);
	return header_bytes + piece.bytes;
}
