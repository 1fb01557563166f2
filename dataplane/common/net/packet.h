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
