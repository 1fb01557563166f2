// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "udp/fast_path.h"

#include "common/base/assertions.h"
#include "common/net/packet.h"
#include "common/proto/reply.h"

#define TEXT_OFFSET (ETH_HLEN + sizeof(packet_ipv4) + sizeof(packet_udp) + DATAGRAM_HEADER_BYTES)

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
	if (length < TEXT_OFFSET)
		return false;
	size_t ip_bytes = ntohs(ip->tot_len);
	return ethernet->ether_type == htons(ETHERTYPE_IP) && !(ethernet->ether_shost[0] & 1) &&
	       frame[ETH_HLEN] == IPV4_VERSION_AND_LENGTH && ip->protocol == IPPROTO_UDP &&
	       (ip->frag_off & htons(IP_MF | IP_OFFMASK)) == 0 && ETH_HLEN + ip_bytes <= length &&
	       ETH_HLEN + ip_bytes >= TEXT_OFFSET && ip_bytes == sizeof(*ip) + ntohs(udp->len) &&
	       udp->source != 0 && datagram_header_read((const char *)(udp + 1)).total == 1;
}

// checksum_of_padded() reads past the end of its data, which must still be in the frame's memory.
_Static_assert(TEXT_OFFSET + DATAGRAM_BODY_BYTES + CHECKSUM_BLOCK_BYTES <= FRAME_CAPACITY_BYTES,
	       "a frame has room for the longest reply and that block");

static inline bool checksums_are_right(const char *frame) {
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

static inline bool endpoints_are_admitted(const struct udp_service *service, const char *frame) {
	const packet_ipv4 *ip = ip_of(frame);
	return service_has_port(service, udp_of(frame)->dest) &&
	       is_service_address(&service->addresses, ip->daddr) &&
	       udp_acl_is_one_ipv4_host(&service->acl, ip->saddr) &&
	       network_list_contains_ipv4(&service->acl.allowed, ip->saddr);
}

static inline struct span text_of(const char *frame) {
	size_t header_bytes = sizeof(packet_udp) + DATAGRAM_HEADER_BYTES;
	return (struct span){frame + TEXT_OFFSET, ntohs(udp_of(frame)->len) - header_bytes};
}

// Rewrites a request's headers as those of its reply, whose text has been written already.
static inline void write_reply_headers(char *frame, const struct udp_service *service,
				       size_t text_bytes) {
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

// Writes the reply's text over the request's, and returns its length. If it would be longer than
// `limit_bytes`, which a miss never is, it returns 0 and leaves the request as it was.
static inline size_t write_text(const struct store *store, char *frame, const struct item *item,
				size_t limit_bytes) {
	struct buffer text =
		buffer_fixed(frame + TEXT_OFFSET, limit_bytes - SPAN("END\r\n").length);
	if (LIKELY(item != NULL))
		reply_value(&text, store, item, false);
	if (UNLIKELY(text.overflowed))
		return 0;
	char *datagram = (char *)(udp_of(frame) + 1);
	datagram_header_write(datagram, (struct datagram_header){
						datagram_header_read(datagram).request_id, 0, 1});
	return (size_t)(put_bytes(text.data + text.length, SPAN("END\r\n")) - text.data);
}

// The frames of a burst that take the fast path.
struct batch {
	size_t count;
	uint8_t positions[BURST_FRAMES]; // in the burst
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
			   endpoints_are_admitted(service, frame) &&
			   request_is_plain_get(text_of(frame), &key) &&
			   (verified || checksums_are_right(frame)))) {
			batch->positions[picked] = (uint8_t)i;
			batch->frames[picked] = frame;
			batch->keys[picked++] = key;
		}
	}
	batch->count = picked;
}

// Headers are written in a later loop than texts. The UDP checksum reads the text, and a wide load
// of bytes that narrower stores have only just written would stall.
__attribute__((flatten)) void fast_path_serve(const struct udp_service *service,
					      struct reader *reader, bool verified,
					      struct frame *frames, size_t count,
					      struct fast_path_outcome *outcome) {
	const struct store *store = reader->store;
	struct batch batch;
	const struct item *items[BURST_FRAMES];
	size_t text_bytes[BURST_FRAMES];
	pick_frames(service, frames, count, verified, &batch);
	reader_get_batch(reader, batch.keys, batch.count, items);
	size_t limit_bytes = path_mtus_safe_text_bytes(&service->mtus);
	for (size_t i = 0; i < batch.count; i++) {
		// Never another key's bytes (invariant 1).
		DEBUG_ASSERT(items[i] == NULL || span_equal(item_key(items[i]), batch.keys[i]));
		text_bytes[i] = write_text(store, batch.frames[i], items[i], limit_bytes);
	}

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
		write_reply_headers(batch.frames[i], service, text_bytes[i]);
		frames[batch.positions[i]].length = TEXT_OFFSET + text_bytes[i];
	}
	outcome->answered = answered;
	COUNT_MANY(reader->counters, udp_bytes_read, bytes_read);
	COUNT_MANY(reader->counters, udp_bytes_written, bytes_written);
}
