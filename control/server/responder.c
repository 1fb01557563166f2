// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/responder.h"

#include "server/outbox.h"

#include <stdlib.h>

#define BATCH_DATAGRAMS 16
#define UDP_PAYLOAD_LIMIT_BYTES 65536
// A reply may pass its limit by one value and this much before the acl replaces it. With less room
// the session would answer "out of memory", which PHP does not survive.
#define OVERSHOOT_BYTES (4 * KIBIBYTE)

struct incoming_datagram {
	union socket_address client;
	struct packet_info info;
	struct iovec vector;
};

struct responder {
	const struct server_thread *thread;
	struct session *session;
	struct buffer reply;
	struct log_limit warnings;
	struct outbox outbox;
	struct mmsghdr messages[BATCH_DATAGRAMS];
	struct incoming_datagram datagrams[BATCH_DATAGRAMS];
	char (*bodies)[UDP_PAYLOAD_LIMIT_BYTES]; // only the pages that requests reach become
						 // resident
};

struct responder *responder_create(const struct server_thread *thread, enum request_origin origin) {
	struct responder *responder = calloc(1, sizeof(*responder));
	if (responder == NULL)
		return NULL;
	bool handoffs = origin == ORIGIN_HANDOFF;
	responder->thread = thread;
	responder->outbox.counters = thread->counters;
	responder->outbox.sent_counter =
		handoffs ? COUNTER_udp_handoffs_answered : COUNTER_udp_answered_control;
	responder->outbox.lost_counter =
		handoffs ? COUNTER_udp_handoffs_lost : COUNTER_udp_dropped_transmit;
	responder->session = session_create(&thread->server->service, thread->cache_worker, true);
	responder->bodies = malloc(BATCH_DATAGRAMS * sizeof(*responder->bodies));
	if (responder->session != NULL && responder->bodies != NULL)
		return responder;
	responder_destroy(responder);
	return NULL;
}

void responder_destroy(struct responder *responder) {
	if (responder->session != NULL)
		session_destroy(responder->session);
	buffer_free(&responder->reply);
	free(responder->bodies);
	free(responder);
}

static void run_requests(struct responder *responder, struct span body) {
	size_t limit_bytes = responder->thread->server->acl.reply_limit_bytes;
	struct session_turn turn = {limit_bytes + 1, SIZE_MAX};
	struct session_outcome outcome;
	do {
		outcome = session_run(responder->session, body, &responder->reply, turn);
		body = span_skip(body, outcome.consumed_bytes);
	} while (outcome.status == SESSION_PAUSED && responder->reply.length <= limit_bytes);
	session_reset(responder->session);
}

// A reload may have changed the limit, and one very large value must not keep its memory.
static void clear_reply(struct buffer *reply, size_t limit_bytes) {
	buffer_truncate(reply, 0);
	if (reply->limit == limit_bytes && reply->capacity <= 2 * UDP_REPLY_CEILING_BYTES)
		return;
	buffer_free(reply);
	*reply = buffer_growing(limit_bytes);
}

static void answer(struct responder *responder, const struct reply_path *path, struct span datagram,
		   uint64_t now_ms) {
	struct udp_acl *acl = &responder->thread->server->acl;
	struct reader *reader = cache_worker_reader(responder->thread->cache_worker);
	size_t value_bytes =
		cache_settings(responder->thread->server->service.cache)->value_limit_bytes;
	struct udp_request request = udp_request_of(datagram);
	struct buffer *reply = &responder->reply;
	clear_reply(reply, acl->reply_limit_bytes + value_bytes + OVERSHOOT_BYTES);
	cache_worker_begin(responder->thread->cache_worker);
	if (!udp_acl_refuse_keys(acl, reader, request.body, reply))
		run_requests(responder, request.body);
	udp_acl_limit_reply(acl, reader, request.body, reply);
	cache_worker_end(responder->thread->cache_worker);
	struct in6_addr client_address = address_from_socket(&path->client.any);
	udp_acl_charge(acl, &client_address, reply->length, now_ms);
	outbox_add(&responder->outbox, path, request.id, buffer_span(reply));
}

static uint64_t read_clock_ms(const struct responder *responder) {
	return store_now_ms(cache_store(responder->thread->server->service.cache));
}

// False if the datagram went to a broadcast or multicast address, where every server would answer.
static bool read_service_address(const struct msghdr *message, struct in6_addr *address) {
	const struct cmsghdr *header = CMSG_FIRSTHDR(message);
	if (header == NULL)
		return false;
	if (header->cmsg_level == IPPROTO_IPV6) {
		*address = ((const struct in6_pktinfo *)CMSG_DATA(header))->ipi6_addr;
		return !IN6_IS_ADDR_MULTICAST(address);
	}
	const struct in_pktinfo *info = (const struct in_pktinfo *)CMSG_DATA(header);
	*address = address_from_ipv4(info->ipi_addr.s_addr);
	return info->ipi_addr.s_addr == info->ipi_spec_dst.s_addr;
}

static void serve_datagram(struct responder *responder, const struct listener *listener,
			   size_t position, uint64_t now_ms) {
	struct counters *counters = responder->thread->counters;
	struct span datagram = {responder->bodies[position], responder->messages[position].msg_len};
	struct reply_path path = {.descriptor = listener->descriptor,
				  .client = responder->datagrams[position].client};
	if (!read_service_address(&responder->messages[position].msg_hdr, &path.service_address)) {
		COUNT(counters, udp_requests);
		COUNT(counters, udp_dropped_foreign);
		return;
	}
	struct handoff_route route = {
		.client_address = address_from_socket(&path.client.any),
		.service_address = path.service_address,
		.client_port = socket_address_port(&path.client),
		.service_port = socket_address_port(&listener->address),
	};
	if (udp_acl_admit(&responder->thread->server->acl, counters, &route, datagram, now_ms))
		answer(responder, &path, datagram, now_ms);
}

void responder_serve_socket(struct responder *responder, const struct listener *listener) {
	for (size_t i = 0; i < BATCH_DATAGRAMS; i++) {
		struct incoming_datagram *datagram = &responder->datagrams[i];
		datagram->vector = (struct iovec){responder->bodies[i], UDP_PAYLOAD_LIMIT_BYTES};
		responder->messages[i].msg_hdr = (struct msghdr){
			.msg_name = &datagram->client,
			.msg_namelen = sizeof(datagram->client),
			.msg_iov = &datagram->vector,
			.msg_iovlen = 1,
			.msg_control = &datagram->info,
			.msg_controllen = sizeof(datagram->info),
		};
	}
	int count = recvmmsg(listener->descriptor, responder->messages, BATCH_DATAGRAMS, 0, NULL);
	uint64_t now_ms = read_clock_ms(responder);
	for (int i = 0; i < count; i++)
		serve_datagram(responder, listener, (size_t)i, now_ms);
	outbox_flush(&responder->outbox);
}

static union socket_address client_of(const struct handoff_route *route) {
	union socket_address client = {0};
	if (address_is_ipv4(&route->client_address))
		client.ipv4 =
			(struct sockaddr_in){.sin_family = AF_INET,
					     .sin_port = route->client_port,
					     .sin_addr.s_addr = route->client_address.s6_addr32[3]};
	else
		client.ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6,
						    .sin6_port = route->client_port,
						    .sin6_addr = route->client_address};
	return client;
}

// One that cannot be answered is not run, or its lease would go to nobody.
static void serve_handoff(struct responder *responder, const struct handoff *handoff) {
	const struct handoff_route *route = &handoff->route;
	const struct listener *listener =
		listeners_find_udp(&responder->thread->server->listeners, &route->service_address,
				   route->service_port);
	if (listener != NULL && handoff->length >= DATAGRAM_HEADER_BYTES) {
		struct reply_path path = {listener->descriptor, client_of(route),
					  route->service_address};
		answer(responder, &path, (struct span){handoff->datagram, handoff->length},
		       read_clock_ms(responder));
		return;
	}
	COUNT(responder->thread->counters, udp_handoffs_lost);
	if (listener == NULL && log_limit_allows(&responder->warnings))
		log_warning("cannot answer for the data plane; start with -l %s -U %u",
			    address_format(&route->service_address).text,
			    ntohs(route->service_port));
}

bool responder_serve_lane(struct responder *responder, struct lane *lane) {
	struct handoff handoff;
	size_t count = 0;
	for (; count < BATCH_DATAGRAMS && lane_pop_handoff(lane, &handoff); count++)
		serve_handoff(responder, &handoff);
	outbox_flush(&responder->outbox);
	return count > 0;
}
