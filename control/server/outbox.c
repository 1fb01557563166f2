// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/outbox.h"

static void set_control(struct msghdr *message, int level, int type, const void *data,
			size_t length) {
	struct cmsghdr *header = message->msg_control;
	*header = (struct cmsghdr){
		.cmsg_len = CMSG_LEN(length), .cmsg_level = level, .cmsg_type = type};
	memcpy(CMSG_DATA(header), data, length);
	message->msg_controllen = CMSG_SPACE(length);
}

static void set_source(struct msghdr *message, const struct in6_addr *source) {
	if (address_is_ipv4(source)) {
		struct in_pktinfo info = {.ipi_spec_dst.s_addr = source->s6_addr32[3]};
		set_control(message, IPPROTO_IP, IP_PKTINFO, &info, sizeof(info));
	} else {
		struct in6_pktinfo info = {.ipi6_addr = *source};
		set_control(message, IPPROTO_IPV6, IPV6_PKTINFO, &info, sizeof(info));
	}
}

static void add_datagram(struct outbox *outbox, const struct reply_path *path,
			 struct datagram_header header, struct span body) {
	if (outbox->count == OUTBOX_DATAGRAMS || outbox->descriptor != path->descriptor)
		outbox_flush(outbox);
	outbox->descriptor = path->descriptor;
	struct outgoing_datagram *datagram = &outbox->datagrams[outbox->count];
	datagram->client = path->client;
	datagram->vector = (struct iovec){datagram->bytes, DATAGRAM_HEADER_BYTES + body.length};
	datagram->ends_reply = header.sequence + 1 == header.total;
	datagram_header_write(datagram->bytes, header);
	memcpy(datagram->bytes + DATAGRAM_HEADER_BYTES, body.data, body.length);

	struct msghdr *message = &outbox->messages[outbox->count++].msg_hdr;
	*message = (struct msghdr){
		.msg_name = &datagram->client,
		.msg_namelen = sizeof(datagram->client.ipv6),
		.msg_iov = &datagram->vector,
		.msg_iovlen = 1,
		.msg_control = &datagram->info,
	};
	set_source(message, &path->service_address);
}

void outbox_add(struct outbox *outbox, const struct reply_path *path, uint16_t request_id,
		struct span reply) {
	uint16_t total = datagram_count(reply.length);
	if (total == 0)
		counter_add(&outbox->counters->named[outbox->sent_counter], 1);
	for (uint16_t sequence = 0; sequence < total; sequence++)
		add_datagram(outbox, path, (struct datagram_header){request_id, sequence, total},
			     datagram_body(reply, sequence));
}

static void account_for(struct outbox *outbox, const struct outgoing_datagram *datagram,
			bool sent) {
	if (sent)
		COUNT_MANY(outbox->counters, udp_bytes_written,
			   datagram->vector.iov_len - DATAGRAM_HEADER_BYTES);
	if (datagram->ends_reply)
		counter_add(&outbox->counters
				     ->named[sent ? outbox->sent_counter : outbox->lost_counter],
			    1);
	outbox->reply_broken = !sent && !datagram->ends_reply;
}

void outbox_flush(struct outbox *outbox) {
	for (size_t next = 0; next < outbox->count;) {
		int sent = outbox->reply_broken
				   ? 0
				   : sendmmsg(outbox->descriptor, &outbox->messages[next],
					      (unsigned)(outbox->count - next), 0);
		if (sent <= 0)
			account_for(outbox, &outbox->datagrams[next++], false);
		for (; sent > 0; sent--)
			account_for(outbox, &outbox->datagrams[next++], true);
	}
	outbox->count = 0;
}
