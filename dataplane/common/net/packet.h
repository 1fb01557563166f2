// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// UDP over IPv4 or IPv6 over Ethernet, as bytes in memory.

#pragma once

#include "common/base/macros.h"
#include "common/base/span.h"
#include "common/net/checksum.h"
#include "common/net/network.h"

#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#define PACKET_HOP_LIMIT 64
#define PACKET_HEADERS_LIMIT_BYTES (ETH_HLEN + sizeof(struct ip6_hdr) + sizeof(struct udphdr))

// Ethernet's 14 bytes leave the headers behind it out of line.
typedef struct iphdr packet_ipv4 __attribute__((aligned(1)));
typedef struct ip6_hdr packet_ipv6 __attribute__((aligned(1)));
typedef struct udphdr packet_udp __attribute__((aligned(1)));

// One end of a datagram.
struct endpoint {
	struct in6_addr address;
	uint16_t port; // in network order
	struct ether_addr mac;
};

struct packet {
	struct endpoint source;
	struct endpoint destination;
	struct span payload;
};

enum packet_verdict {
	PACKET_UDP,
	PACKET_FOREIGN, // another protocol, a fragment, or a datagram with IP options
	PACKET_MALFORMED,
	PACKET_BAD_CHECKSUM,
};

// The length of the headers in front of the payload.
static inline size_t packet_header_bytes(const struct endpoint *endpoint) {
	size_t ip_bytes =
		address_is_ipv4(&endpoint->address) ? sizeof(packet_ipv4) : sizeof(packet_ipv6);
	return ETH_HLEN + ip_bytes + sizeof(packet_udp);
}

enum packet_verdict packet_parse(struct span frame, struct packet *packet);

// As packet_seal(), given the payload's sum. Any will do where a NIC makes the UDP checksum.
size_t packet_address(char *frame, const struct endpoint *source,
		      const struct endpoint *destination, size_t payload_bytes,
		      uint64_t payload_sum);

// Writes the headers, checksums included, for a payload that already lies at packet_header_bytes()
// in the frame. Returns the frame's length.
size_t packet_seal(char *frame, const struct endpoint *source, const struct endpoint *destination,
		   size_t payload_bytes);

// The rest checks and writes IPv4 and UDP headers, inline for the sake of the fast path.

#define IPV4_VERSION_AND_LENGTH 0x45
#define CHECKSUM_VALID 0xffff

// Every sum that these functions take is far below 64 bits, so adding them needs no carry.

// The sum of the pseudo-header, given the sum of its two addresses.
static inline uint64_t pseudo_header_sum(uint64_t address_sum, uint16_t udp_length) {
	return address_sum + htons(IPPROTO_UDP) + udp_length;
}

static inline uint64_t ipv4_address_sum(in_addr_t source, in_addr_t destination) {
	return (uint64_t)source + destination;
}

// A sender on this host leaves only the pseudo-header's sum in the field, for a NIC to finish. On
// a veth none does, and the packet has crossed no wire.
static inline bool udp_checksum_holds(const packet_udp *udp, uint64_t address_sum,
				      uint64_t segment_sum) {
	uint64_t sum = pseudo_header_sum(address_sum, udp->len);
	return checksum_holds(sum + segment_sum) || checksum_fold(sum) == udp->check;
}

// Checksums are summed from the fields' values: reading back narrow stores would stall the CPU.
static inline uint64_t write_ipv4(packet_ipv4 *ip, in_addr_t source, in_addr_t destination,
				  size_t udp_bytes) {
	uint16_t length = htons((uint16_t)(sizeof(*ip) + udp_bytes));
	uint64_t address_sum = ipv4_address_sum(source, destination);
	uint64_t fixed_sum = (uint64_t)htons(IPV4_VERSION_AND_LENGTH << 8) + htons(IP_DF) +
			     htons(PACKET_HOP_LIMIT << 8 | IPPROTO_UDP);
	*ip = (struct iphdr){
		.version = IPVERSION,
		.ihl = sizeof(*ip) / 4,
		.tot_len = length,
		.frag_off = htons(IP_DF),
		.ttl = PACKET_HOP_LIMIT,
		.protocol = IPPROTO_UDP,
		.check = (uint16_t)~checksum_fold(address_sum + fixed_sum + length),
		.saddr = source,
		.daddr = destination,
	};
	return address_sum;
}

static inline void write_udp(packet_udp *udp, uint16_t source, uint16_t destination,
			     size_t payload_bytes, uint64_t address_sum, uint64_t payload_sum) {
	uint16_t length = htons((uint16_t)(sizeof(*udp) + payload_bytes));
	uint64_t sum = pseudo_header_sum(address_sum, length) + source + destination + length;
	uint16_t check = (uint16_t)~checksum_fold(sum + payload_sum);
	udp->source = source;
	udp->dest = destination;
	udp->len = length;
	udp->check = check != 0 ? check : CHECKSUM_VALID; // 0 would mean that there is none
}

static inline bool ipv4_checksums_hold(const packet_ipv4 *ip, const packet_udp *udp,
				       uint64_t segment_sum) {
	const char *words = (const char *)ip;
	uint64_t address_sum = ipv4_address_sum(ip->saddr, ip->daddr);
	return checksum_holds(checksum_load(words, 4) + checksum_load(words + 4, 4) +
			      checksum_load(words + 8, 4) + address_sum) &&
	       (udp->check == 0 || udp_checksum_holds(udp, address_sum, segment_sum));
}
