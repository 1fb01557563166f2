// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/net/packet.h"

#include <stddef.h>

#define IPV6_VERSION 6

static uint64_t ipv6_address_sum(const packet_ipv6 *ip) {
	return checksum_of((const char *)ip + offsetof(packet_ipv6, ip6_src),
			   2 * sizeof(struct in6_addr));
}

static uint64_t segment_sum(const packet_udp *udp) {
	return checksum_of(udp, ntohs(udp->len));
}

static inline bool parse_udp(struct span segment, struct packet *packet) {
	const packet_udp *udp = (const packet_udp *)segment.data;
	if (segment.length < sizeof(*udp) || ntohs(udp->len) < sizeof(*udp) ||
	    ntohs(udp->len) > segment.length)
		return false;
	packet->source.port = udp->source;
	packet->destination.port = udp->dest;
	packet->payload =
		(struct span){segment.data + sizeof(*udp), ntohs(udp->len) - sizeof(*udp)};
	return true;
}

static enum packet_verdict parse_ipv4(struct span bytes, struct packet *packet) {
	const packet_ipv4 *ip = (const packet_ipv4 *)bytes.data;
	if (bytes.length < sizeof(*ip) || ip->version != IPVERSION ||
	    ntohs(ip->tot_len) < sizeof(*ip) || ntohs(ip->tot_len) > bytes.length)
		return PACKET_MALFORMED;
	if (ip->protocol != IPPROTO_UDP || ip->ihl != sizeof(*ip) / 4 ||
	    (ip->frag_off & htons(IP_MF | IP_OFFMASK)) != 0)
		return PACKET_FOREIGN;
	const packet_udp *udp = (const packet_udp *)(ip + 1);
	if (!parse_udp((struct span){(const char *)udp, ntohs(ip->tot_len) - sizeof(*ip)}, packet))
		return PACKET_MALFORMED;
	packet->source.address = address_from_ipv4(ip->saddr);
	packet->destination.address = address_from_ipv4(ip->daddr);
	return ipv4_checksums_hold(ip, udp, segment_sum(udp)) ? PACKET_UDP : PACKET_BAD_CHECKSUM;
}

static enum packet_verdict parse_ipv6(struct span bytes, struct packet *packet) {
	const packet_ipv6 *ip = (const packet_ipv6 *)bytes.data;
	if (bytes.length < sizeof(*ip) || ip->ip6_vfc >> 4 != IPV6_VERSION ||
	    ntohs(ip->ip6_plen) > bytes.length - sizeof(*ip))
		return PACKET_MALFORMED;
	if (ip->ip6_nxt != IPPROTO_UDP)
		return PACKET_FOREIGN;
	const packet_udp *udp = (const packet_udp *)(ip + 1);
	packet->source.address = ip->ip6_src;
	packet->destination.address = ip->ip6_dst;
	// A mapped address on the wire would pass for an IPv4 host.
	if (!parse_udp((struct span){(const char *)udp, ntohs(ip->ip6_plen)}, packet) ||
	    address_is_ipv4(&packet->source.address) ||
	    address_is_ipv4(&packet->destination.address))
		return PACKET_MALFORMED;
	bool intact =
		udp->check != 0 && udp_checksum_holds(udp, ipv6_address_sum(ip), segment_sum(udp));
	return intact ? PACKET_UDP : PACKET_BAD_CHECKSUM;
}

enum packet_verdict packet_parse(struct span frame, struct packet *packet) {
	const struct ether_header *ethernet = (const struct ether_header *)frame.data;
	if (frame.length < ETH_HLEN)
		return PACKET_MALFORMED;
	memcpy(&packet->source.mac, ethernet->ether_shost, ETH_ALEN);
	memcpy(&packet->destination.mac, ethernet->ether_dhost, ETH_ALEN);
	if (LIKELY(ethernet->ether_type == htons(ETHERTYPE_IP)))
		return parse_ipv4(span_skip(frame, ETH_HLEN), packet);
	if (ethernet->ether_type == htons(ETHERTYPE_IPV6))
		return parse_ipv6(span_skip(frame, ETH_HLEN), packet);
	return PACKET_FOREIGN;
}

static uint64_t write_ipv6(packet_ipv6 *ip, const struct in6_addr *source,
			   const struct in6_addr *destination, size_t udp_bytes) {
	ip->ip6_flow = htonl(IPV6_VERSION << 28);
	ip->ip6_plen = htons((uint16_t)udp_bytes);
	ip->ip6_nxt = IPPROTO_UDP;
	ip->ip6_hlim = PACKET_HOP_LIMIT;
	ip->ip6_src = *source;
	ip->ip6_dst = *destination;
	return ipv6_address_sum(ip);
}

size_t packet_address(char *frame, const struct endpoint *source,
		      const struct endpoint *destination, size_t payload_bytes,
		      uint64_t payload_sum) {
	bool is_ipv4 = address_is_ipv4(&source->address);
	struct ether_header *ethernet = (struct ether_header *)frame;
	memcpy(ethernet->ether_dhost, &destination->mac, ETH_ALEN);
	memcpy(ethernet->ether_shost, &source->mac, ETH_ALEN);
	ethernet->ether_type = htons(is_ipv4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);

	size_t udp_bytes = sizeof(packet_udp) + payload_bytes;
	uint64_t address_sum =
		is_ipv4 ? write_ipv4((packet_ipv4 *)(frame + ETH_HLEN),
				     source->address.s6_addr32[3],
				     destination->address.s6_addr32[3], udp_bytes)
			: write_ipv6((packet_ipv6 *)(frame + ETH_HLEN), &source->address,
				     &destination->address, udp_bytes);
	size_t header_bytes = packet_header_bytes(source);
	write_udp((packet_udp *)(frame + header_bytes - sizeof(packet_udp)), source->port,
		  destination->port, payload_bytes, address_sum, payload_sum);
	return header_bytes + payload_bytes;
}

size_t packet_seal(char *frame, const struct endpoint *source, const struct endpoint *destination,
		   size_t payload_bytes) {
	return packet_address(frame, source, destination, payload_bytes,
			      checksum_of(frame + packet_header_bytes(source), payload_bytes));
}
