// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "udp/fast_path.h"

#include "common/net/headers.h"
#include "common/proto/reply.h"
#include "udp/lookup.h"

_Static_assert(BURST_FRAMES <= LOOKUP_BATCH, "a burst is one batch");

static inline packet_ipv4 *ip_of(const char *frame) {
	return (packet_ipv4 *)(frame + ETH_HLEN);
}

static inline packet_udp *udp_of(const char *frame) {
	return (packet_udp *)(ip_of(frame) + 1);
}

static inline bool headers_are_plain(const char *frame, size_t length) {
	const struct ether_header *ethernet = (const struct ether_header *)frame;
	const packet_ipv4 *ip = ip_of(frame);
	const packet_udp *udp = udp_of(frame);
	if (length < EXPRESS_TEXT_OFFSET)
		return false;
	size_t ip_bytes = ntohs(ip->tot_len);
	return ethernet->ether_type == htons(ETHERTYPE_IP) && !(ethernet->ether_shost[0] & 1) &&
	       frame[ETH_HLEN] == IPV4_VERSION_AND_LENGTH && ip->protocol == IPPROTO_UDP &&
	       (ip->frag_off & htons(IP_MF | IP_OFFMASK)) == 0 && ETH_HLEN + ip_bytes <= length &&
	       ETH_HLEN + ip_bytes >= EXPRESS_TEXT_OFFSET &&
	       ip_bytes == sizeof(*ip) + ntohs(udp->len) && udp->source != 0 &&
	       datagram_header_read((const char *)(udp + 1)).total == 1;
}

// A plain get is far shorter than its frame's room, and so is any reply of one datagram.
_Static_assert(EXPRESS_TEXT_OFFSET + DATAGRAM_BODY_BYTES + CHECKSUM_BLOCK_BYTES <= FRAME_ROOM_BYTES,
	       "checksums read a block past the end");

static inline bool checksums_hold(const char *frame) {
	const packet_udp *udp = udp_of(frame);
	return ipv4_checksums_hold(ip_of(frame), udp, checksum_of_padded(udp, ntohs(udp->len)));
}

static inline bool is_service_address(const struct network_list *addresses, in_addr_t ipv4) {
	for (const struct network *own = addresses->networks;
	     own < addresses->networks + addresses->count; own++)
		if (own->address.s6_addr32[3] == ipv4 && address_is_ipv4(&own->address))
			return true;
	return false;
}

static inline bool ends_are_admitted(const struct udp_service *service, const char *frame) {
	const packet_ipv4 *ip = ip_of(frame);
	return service_has_port(service, udp_of(frame)->dest) &&
	       is_service_address(&service->addresses, ip->daddr) &&
	       udp_acl_is_one_ipv4_host(&service->acl, ip->saddr) &&
	       network_list_contains_ipv4(&service->acl.allowed, ip->saddr);
}

static inline struct span text_of(const char *frame) {
	size_t header_bytes = sizeof(packet_udp) + DATAGRAM_HEADER_BYTES;
	return (struct span){frame + EXPRESS_TEXT_OFFSET, ntohs(udp_of(frame)->len) - header_bytes};
}

// Rewrites a request's headers as those of its reply, whose text is in place.
static inline void turn_around(char *frame, const struct udp_service *service, size_t text_bytes) {
	struct ether_header *ethernet = (struct ether_header *)frame;
	packet_ipv4 *ip = ip_of(frame);
	packet_udp *udp = udp_of(frame);
	size_t payload_bytes = DATAGRAM_HEADER_BYTES + text_bytes;
	in_addr_t client = ip->saddr;
	in_addr_t server = ip->daddr;
	write_udp(udp, udp->dest, udp->source, payload_bytes, ipv4_address_sum(server, client),
		  service->nic_sums_replies ? 0 : checksum_of_padded(udp + 1, payload_bytes));
	memcpy(ethernet->ether_dhost, ethernet->ether_shost, ETH_ALEN);
	memcpy(ethernet->ether_shost, &service->mac, ETH_ALEN);
	write_ipv4(ip, server, client, sizeof(*udp) + payload_bytes);
}

// 0, with the request intact, if the text is longer than `limit_bytes`. A miss never is.
static inline size_t write_text(const struct store *store, char *frame, const struct item *item,
				size_t limit_bytes) {
	struct buffer text =
		buffer_fixed(frame + EXPRESS_TEXT_OFFSET, limit_bytes - SPAN("END\r\n").length);
	if (LIKELY(item != NULL))
		reply_value(&text, store, item, false);
	if (UNLIKELY(text.overflowed))
		return 0;
	char *datagram = (char *)(udp_of(frame) + 1);
	datagram_header_write(datagram, (struct datagram_header){
						datagram_header_read(datagram).request_id, 0, 1});
	return (size_t)(put_bytes(text.data + text.length, SPAN("END\r\n")) - text.data);
}

struct batch {
	size_t count;
	uint8_t positions[BURST_FRAMES];
	char *frames[BURST_FRAMES];
	struct span keys[BURST_FRAMES];
};

static inline void pick_frames(const struct udp_service *service, const struct frame *frames,
			       size_t count, bool verified, struct batch *batch) {
	size_t picked = 0;
	for (size_t i = 0; i < count; i++) {
		char *frame = frames[i].data;
		struct span key;
		if (LIKELY(headers_are_plain(frame, frames[i].length) &&
			   ends_are_admitted(service, frame) &&
			   request_is_plain_get(text_of(frame), &key) &&
			   (verified || checksums_hold(frame)))) {
			batch->positions[picked] = (uint8_t)i;
			batch->frames[picked] = frame;
			batch->keys[picked++] = key;
		}
	}
	batch->count = picked;
}

// Sealing is a loop of its own, since summing bytes that were just stored would stall.
__attribute__((flatten)) void express_serve(struct responder *responder, struct frame *frames,
					    size_t count, struct express_outcome *outcome) {
	const struct udp_service *service = responder->service;
	const struct store *store = responder->reader.store;
	struct batch batch;
	const struct item *items[BURST_FRAMES];
	size_t text_bytes[BURST_FRAMES];
	pick_frames(service, frames, count, responder->burst_is_verified, &batch);
	lookups_get(&responder->reader, batch.keys, batch.count, items);
	size_t limit_bytes = path_mtus_safe_text_bytes(&service->mtus);
	for (size_t i = 0; i < batch.count; i++)
		text_bytes[i] = write_text(store, batch.frames[i], items[i], limit_bytes);

	uint32_t answered = 0;
	size_t bytes_read = 0;
	size_t bytes_written = 0;
	for (size_t i = 0; i < batch.count; i++) {
		if (UNLIKELY(text_bytes[i] == 0)) {
			outcome->long_items[batch.positions[i]] = items[i];
			continue;
		}
		answered |= 1U << batch.positions[i];
		bytes_read += text_of(batch.frames[i]).length;
		bytes_written += text_bytes[i];
		turn_around(batch.frames[i], service, text_bytes[i]);
		frames[batch.positions[i]].length = EXPRESS_TEXT_OFFSET + text_bytes[i];
	}
	outcome->answered = answered;
	COUNT_MANY(responder->reader.counters, udp_bytes_read, bytes_read);
	COUNT_MANY(responder->reader.counters, udp_bytes_written, bytes_written);
}
