// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/flow.h"

#include "common/net/connection.h"

#include <errno.h>
#include <netinet/ether.h>

#define IPV4_HEADERS_BYTES (ETH_HLEN + sizeof(packet_ipv4) + sizeof(packet_udp))
#define COPY_STEP_BYTES 16

struct endpoint endpoint_of(const struct sockaddr_storage *address) {
	// The port is in the same place in both families.
	return (struct endpoint){address_from_socket((const struct sockaddr *)address),
				 .port = ((const struct sockaddr_in *)address)->sin_port};
}

int endpoint_parse_mac(struct endpoint *endpoint, const char *option, const char *text,
		       struct error *error) {
	if (text == NULL || ether_aton_r(text, &endpoint->mac) == NULL)
		return error_set(
			error, -EINVAL,
			"give %s an Ethernet address, as in 02:00:00:00:00:01; see `ip neigh`",
			option);
	return 0;
}

int flow_aim(struct flow *flow, const struct bench_settings *settings, struct error *error) {
	const struct link_settings *link = &settings->link;
	struct sockaddr_storage address;
	int status = connection_resolve(link_target(settings), &address, error);
	if (status < 0)
		return status;
	flow->target = endpoint_of(&address);
	status = endpoint_parse_mac(&flow->target, "--target-mac", link->target_mac, error);
	if (status < 0 || (link->address == NULL && link->interface != NULL))
		return status;
	if (link->address == NULL)
		return error_set(error, -EINVAL,
				 "give --address, the one that gets are to come from");
	struct network_list list = {0};
	status = network_list_parse(&list, link->address, error);
	flow->source = (struct endpoint){list.networks[0].address, .port = htons(FLOW_FIRST_PORT)};
	if (status == 0 &&
	    address_is_ipv4(&flow->source.address) != address_is_ipv4(&flow->target.address))
		return error_set(error, -EINVAL,
				 "--address and the target must both be IPv4 or IPv6");
	return status;
}

void flow_prepare(struct flow *flow, const struct load *load) {
	const struct stencil *stencil = &load->stencil;
	flow->mould_bytes = 0;
	if (stencil->get.length == 0 || stencil->get.length > DATAGRAM_BODY_BYTES - COPY_STEP_BYTES)
		return;
	char *payload = flow->mould + packet_header_bytes(&flow->source);
	char *text = payload + DATAGRAM_HEADER_BYTES;
	datagram_header_write(payload, (struct datagram_header){.total = 1});
	memcpy(text, stencil->get.data, stencil->get.length);
	for (size_t i = 0; i < load->plan.keys_per_get; i++)
		memset(text + stencil_digits_offset(stencil, i), 0, KEY_DIGITS);
	struct endpoint source = flow->source;
	source.port = 0;
	flow->mould_bytes = packet_seal(flow->mould, &source, &flow->target,
					DATAGRAM_HEADER_BYTES + stencil->get.length);
	flow->sum = (uint16_t) ~((const packet_udp *)payload)[-1].check;
}

static inline uint16_t take_port(const struct flow *flow, uint16_t *next) {
	uint16_t port = htons(ntohs(flow->source.port) + *next);
	*next = *next + 1 < flow->port_count ? *next + 1 : 0;
	return port;
}

// Fills in the digits of one key in every frame. At an odd offset, bytes change halves in the sum.
static void cast_key(const struct load *load, uint16_t first_id, size_t position, size_t offset,
		     char *const *frames, uint64_t *sums, unsigned count) {
	uint64_t digits[LOAD_BURST];
	size_t stride = load->plan.keys_per_get;
	for (unsigned i = 0; i < count; i++) {
		uint64_t word =
			key_digits(load->numbers[(uint16_t)(first_id + i) * stride + position]);
		digits[i] = word;
		sums[i] = checksum_add(sums[i], offset % 2 ? word << 8 | word >> 56 : word);
	}
	for (unsigned i = 0; i < count; i++)
		memcpy(frames[i] + offset, &digits[i], KEY_DIGITS);
}

static void cast(struct flow *flow, struct load *load, char *const *frames, unsigned count) {
	uint16_t first_id = load_issue(load, count), next_port = flow->next_port, ports[LOAD_BURST];
	size_t header_bytes = packet_header_bytes(&flow->source), length = flow->mould_bytes;
	uint64_t sums[LOAD_BURST];
	for (unsigned i = 0; i < count; i++) {
		ports[i] = take_port(flow, &next_port);
		sums[i] = flow->sum + ports[i] + htons((uint16_t)(first_id + i));
	}
	flow->next_port = next_port;
	for (size_t offset = 0; offset < length; offset += COPY_STEP_BYTES) {
		char piece[COPY_STEP_BYTES];
		memcpy(piece, flow->mould + offset, sizeof(piece));
		for (unsigned i = 0; i < count; i++)
			memcpy(frames[i] + offset, piece, sizeof(piece));
	}
	for (size_t key = 0; key < load->plan.keys_per_get; key++)
		cast_key(load, first_id, key,
			 header_bytes + DATAGRAM_HEADER_BYTES +
				 stencil_digits_offset(&load->stencil, key),
			 frames, sums, count);
	for (unsigned i = 0; i < count; i++) {
		packet_udp *udp = (packet_udp *)(frames[i] + header_bytes) - 1;
		uint16_t check = (uint16_t)~checksum_fold(sums[i]), port = ports[i];
		uint16_t id = htons((uint16_t)(first_id + i));
		udp->source = port;
		udp->check = check != 0 ? check : UINT16_MAX;
		memcpy(udp + 1, &id, sizeof(id));
	}
}

void flow_issue(struct flow *flow, struct load *load, char *const *frames, size_t *lengths,
		unsigned count) {
	if (flow->mould_bytes > 0) {
		cast(flow, load, frames, count);
		for (unsigned i = 0; i < count; i++)
			lengths[i] = flow->mould_bytes;
		return;
	}
	struct endpoint source = flow->source;
	for (unsigned i = 0; i < count; i++)
		lengths[i] = datagram_issue(load, frames[i] + packet_header_bytes(&source));
	for (unsigned i = 0; i < count; i++) {
		source.port = take_port(flow, &flow->next_port);
		lengths[i] = packet_seal(frames[i], &source, &flow->target, lengths[i]);
	}
}

// Accepts only what packet_parse() would, but stores nothing: the usual reply over IPv4, with no
// padding and with both checksums complete.
static inline bool is_plain_reply(const struct flow *flow, struct span frame) {
	const packet_ipv4 *ip = (const packet_ipv4 *)(frame.data + ETH_HLEN);
	const packet_udp *udp = (const packet_udp *)(ip + 1);
	if (frame.length < IPV4_HEADERS_BYTES ||
	    memcmp(frame.data + 2 * (size_t)ETH_ALEN, "\x08\x00\x45", 3) != 0)
		return false;
	size_t udp_bytes = frame.length - ETH_HLEN - sizeof(*ip);
	uint64_t pseudo_sum = (uint64_t)ip->saddr + ip->daddr + htons(IPPROTO_UDP) + udp->len;
	return ntohs(ip->tot_len) == udp_bytes + sizeof(*ip) && ntohs(udp->len) == udp_bytes &&
	       ip->protocol == IPPROTO_UDP && (ip->frag_off & htons(IP_MF | IP_OFFMASK)) == 0 &&
	       ip->saddr == flow->target.address.s6_addr32[3] && udp->source == flow->target.port &&
	       checksum_fold(checksum_add_bytes(0, ip, sizeof(*ip))) == UINT16_MAX &&
	       checksum_fold(checksum_add_bytes(pseudo_sum, udp, udp_bytes)) == UINT16_MAX;
}

static unsigned unwrap(const struct flow *flow, const struct span *frames, struct span *datagrams,
		       unsigned count) {
	unsigned kept = 0;
	if (address_is_ipv4(&flow->target.address))
		for (; kept < count && is_plain_reply(flow, frames[kept]); kept++)
			datagrams[kept] = span_skip(frames[kept], IPV4_HEADERS_BYTES);
	for (unsigned i = kept; i < count; i++) {
		struct packet packet;
		if (packet_parse(frames[i], &packet) == PACKET_UDP &&
		    packet.source.port == flow->target.port &&
		    address_equal(&packet.source.address, &flow->target.address))
			datagrams[kept++] = packet.payload;
	}
	return kept;
}

void flow_take(const struct flow *flow, struct load *load, const struct span *frames,
	       unsigned count) {
	struct span datagrams[LOAD_BURST];
	unsigned kept = unwrap(flow, frames, datagrams, count);
	load->tally.stray += count - kept;
	datagram_take_burst(load, datagrams, kept);
}
