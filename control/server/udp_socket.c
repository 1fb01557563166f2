// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "server/udp_socket.h"

#include "common/base/assertions.h"
#include "common/base/clock.h"
#include "common/net/datagram.h"

#include <errno.h>
#include <stdlib.h>

#define RECEIVE_BATCH_DATAGRAMS 16
#define SEND_BATCH_DATAGRAMS 64
#define UDP_PAYLOAD_LIMIT_BYTES 65536
// A reply may pass its limit by one value and this much before the ACL replaces it. With a smaller
// buffer the session would answer "out of memory", which PHP's client does not survive.
#define OVERSHOOT_BYTES (4 * KIBIBYTE)
// Lcores wake the hand-off thread. It wakes by itself this often too, in case an lcore died between
// adding a request and waking it.
#define HANDOFF_SLEEP_LIMIT_MS 100

// Where a reply goes, and the address that it must come from: the one that the request went to.
struct reply_address {
	int descriptor;
	union socket_address client;
	struct in6_addr service_address;
};

// Space for the ancillary data that gives a datagram's local address, in either family.
struct packet_info {
	alignas(struct cmsghdr) char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

struct outgoing_datagram {
	union socket_address client;
	struct packet_info info;
	struct iovec vector;
	bool ends_reply;
	char bytes[DATAGRAM_LIMIT_BYTES];
};

// Replies on their way to one socket, many to a system call. Each reply is counted once, in
// `sent_counter` or in `lost_counter`.
struct send_batch {
	struct counters *counters;
	enum counter sent_counter;
	enum counter lost_counter;
	int descriptor;
	// The socket refused a datagram of the current reply, so its other datagrams are useless.
	bool skips_reply;
	size_t count;
	struct mmsghdr messages[SEND_BATCH_DATAGRAMS];
	struct outgoing_datagram datagrams[SEND_BATCH_DATAGRAMS];
};

struct incoming_datagram {
	union socket_address client;
	struct packet_info info;
	struct iovec vector;
};

struct udp_socket_path {
	const struct server_thread *thread;
	struct session *session;
	struct buffer reply;
	struct log_limit warnings;
	struct send_batch replies;
	struct mmsghdr messages[RECEIVE_BATCH_DATAGRAMS];
	struct incoming_datagram datagrams[RECEIVE_BATCH_DATAGRAMS];
	// From malloc(), so that only the pages which requests reach become resident.
	char (*bodies)[UDP_PAYLOAD_LIMIT_BYTES];
};

struct udp_socket_path *udp_socket_path_create(const struct server_thread *thread) {
	struct udp_socket_path *path = calloc(1, sizeof(*path));
	if (path == NULL)
		return NULL;
	path->thread = thread;
	path->replies.counters = thread->counters;
	path->replies.sent_counter = COUNTER_udp_answered_control;
	path->replies.lost_counter = COUNTER_udp_dropped_transmit;
	path->session = session_create(&thread->server->service, thread->cache_worker, true);
	path->bodies = malloc(RECEIVE_BATCH_DATAGRAMS * sizeof(*path->bodies));
	if (path->session != NULL && path->bodies != NULL)
		return path;
	udp_socket_path_destroy(path);
	return NULL;
}

void udp_socket_path_destroy(struct udp_socket_path *path) {
	session_destroy(path->session);
	buffer_free(&path->reply);
	free(path->bodies);
	free(path);
}

static void count_datagram(struct send_batch *batch, const struct outgoing_datagram *datagram,
			   bool sent) {
	if (sent)
		COUNT_MANY(batch->counters, udp_bytes_written,
			   datagram->vector.iov_len - DATAGRAM_HEADER_BYTES);
	if (datagram->ends_reply)
		counter_add(
			&batch->counters->named[sent ? batch->sent_counter : batch->lost_counter],
			1);
	batch->skips_reply = !sent && !datagram->ends_reply;
}

// Never waits: what a full socket refuses is dropped and counted.
static void flush_replies(struct send_batch *batch) {
	for (size_t next = 0; next < batch->count;) {
		int sent = batch->skips_reply ? 0
					      : sendmmsg(batch->descriptor, &batch->messages[next],
							 (unsigned)(batch->count - next), 0);
		if (sent <= 0)
			count_datagram(batch, &batch->datagrams[next++], false);
		for (; sent > 0; sent--)
			count_datagram(batch, &batch->datagrams[next++], true);
	}
	batch->count = 0;
}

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

static void add_datagram(struct send_batch *batch, const struct reply_address *to,
			 struct datagram_header header, struct span body) {
	if (batch->count == SEND_BATCH_DATAGRAMS || batch->descriptor != to->descriptor)
		flush_replies(batch);
	batch->descriptor = to->descriptor;
	struct outgoing_datagram *datagram = &batch->datagrams[batch->count];
	datagram->client = to->client;
	datagram->vector = (struct iovec){datagram->bytes, DATAGRAM_HEADER_BYTES + body.length};
	datagram->ends_reply = header.sequence + 1 == header.total;
	datagram_header_write(datagram->bytes, header);
	memcpy(datagram->bytes + DATAGRAM_HEADER_BYTES, body.data, body.length);

	struct msghdr *message = &batch->messages[batch->count++].msg_hdr;
	*message = (struct msghdr){
		.msg_name = &datagram->client,
		.msg_namelen = sizeof(datagram->client.ipv6),
		.msg_iov = &datagram->vector,
		.msg_iovlen = 1,
		.msg_control = &datagram->info,
	};
	set_source(message, &to->service_address);
}

static void add_reply(struct send_batch *batch, const struct reply_address *to, uint16_t request_id,
		      struct span reply) {
	uint16_t total = datagram_count(reply.length);
	if (total == 0)
		counter_add(&batch->counters->named[batch->sent_counter], 1);
	for (uint16_t sequence = 0; sequence < total; sequence++)
		add_datagram(batch, to, (struct datagram_header){request_id, sequence, total},
			     datagram_body(reply, sequence));
}

static void run_requests(struct udp_socket_path *path, struct span body) {
	size_t limit_bytes = path->thread->server->acl.reply_limit_bytes;
	struct session_turn limits = {limit_bytes + 1, SIZE_MAX};
	struct session_outcome outcome;
	do {
		outcome = session_run(path->session, body, &path->reply, limits);
		body = span_skip(body, outcome.consumed_bytes);
	} while (outcome.status == SESSION_PAUSED && path->reply.length <= limit_bytes);
	session_reset(path->session);
}

// Makes a new buffer if a reload has changed the limit, or if one very large value has left it with
// much memory.
static void clear_reply(struct buffer *reply, size_t limit_bytes) {
	buffer_truncate(reply, 0);
	if (reply->limit == limit_bytes && reply->capacity <= 2 * UDP_REPLY_CEILING_BYTES)
		return;
	buffer_free(reply);
	*reply = buffer_growing(limit_bytes);
}

static void answer(struct udp_socket_path *path, const struct reply_address *to,
		   struct span datagram, uint64_t now_ms) {
	ASSERT(thread_is_working(path->thread));
	struct udp_acl *acl = &path->thread->server->acl;
	struct reader *reader = cache_worker_reader(path->thread->cache_worker);
	size_t value_bytes = cache_settings(path->thread->server->service.cache)->value_limit_bytes;
	struct udp_request request = udp_request_of(datagram);
	struct buffer *reply = &path->reply;
	clear_reply(reply, acl->reply_limit_bytes + value_bytes + OVERSHOOT_BYTES);
	struct in6_addr client_address = address_from_socket(&to->client.any);
	cache_worker_begin(path->thread->cache_worker);
	session_start_datagram(path->session,
			       peer_of_datagram(client_address, socket_address_port(&to->client)));
	bool has_too_many_keys = udp_acl_has_too_many_keys(acl, request.body);
	if (!has_too_many_keys)
		run_requests(path, request.body);
	if (has_too_many_keys || udp_acl_reply_is_too_large(acl, reply))
		udp_acl_answer_in_part(acl, reader, request.body, reply);
	cache_worker_end(path->thread->cache_worker);
	udp_acl_charge(acl, &client_address, reply->length, now_ms);
	add_reply(&path->replies, to, request.id, buffer_span(reply));
}

static uint64_t read_clock_ms(const struct udp_socket_path *path) {
	return store_now_ms(cache_store(path->thread->server->service.cache));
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

static void serve_datagram(struct udp_socket_path *path, const struct listener *listener,
			   size_t position, uint64_t now_ms) {
	struct counters *counters = path->thread->counters;
	struct span datagram = {path->bodies[position], path->messages[position].msg_len};
	struct reply_address to = {.descriptor = listener->descriptor,
				   .client = path->datagrams[position].client};
	if (!read_service_address(&path->messages[position].msg_hdr, &to.service_address)) {
		COUNT(counters, udp_requests);
		COUNT(counters, udp_dropped_foreign);
		return;
	}
	struct handoff_route route = {
		.client_address = address_from_socket(&to.client.any),
		.service_address = to.service_address,
		.client_port = socket_address_port(&to.client),
		.service_port = socket_address_port(&listener->address.ip),
	};
	if (udp_acl_admit(&path->thread->server->acl, counters, &route, datagram, now_ms))
		answer(path, &to, datagram, now_ms);
}

void udp_socket_serve(struct udp_socket_path *path, const struct listener *listener) {
	for (size_t i = 0; i < RECEIVE_BATCH_DATAGRAMS; i++) {
		struct incoming_datagram *datagram = &path->datagrams[i];
		datagram->vector = (struct iovec){path->bodies[i], UDP_PAYLOAD_LIMIT_BYTES};
		path->messages[i].msg_hdr = (struct msghdr){
			.msg_name = &datagram->client,
			.msg_namelen = sizeof(datagram->client),
			.msg_iov = &datagram->vector,
			.msg_iovlen = 1,
			.msg_control = &datagram->info,
			.msg_controllen = sizeof(datagram->info),
		};
	}
	uint64_t began_ns = clock_steady_ns();
	int count =
		recvmmsg(listener->descriptor, path->messages, RECEIVE_BATCH_DATAGRAMS, 0, NULL);
	uint64_t now_ms = read_clock_ms(path);
	for (int i = 0; i < count; i++)
		serve_datagram(path, listener, (size_t)i, now_ms);
	flush_replies(&path->replies);
	histogram_record(&path->thread->counters->datagram_latency, clock_steady_ns() - began_ns,
			 (uint64_t)MAX(count, 0));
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

// A request whose reply cannot be sent is not run either. It could be granted a lease that no
// client knows of, and other clients would wait for that lease to expire.
static void serve_handoff(struct udp_socket_path *path, const struct handoff *handoff) {
	const struct handoff_route *route = &handoff->route;
	const struct listener *listener =
		listeners_find_udp(&path->thread->server->front.listeners, &route->service_address,
				   route->service_port);
	if (listener != NULL && handoff->length >= DATAGRAM_HEADER_BYTES) {
		struct reply_address to = {listener->descriptor, client_of(route),
					   route->service_address};
		answer(path, &to, (struct span){handoff->datagram, handoff->length},
		       read_clock_ms(path));
		return;
	}
	COUNT(path->thread->counters, udp_handoffs_lost);
	if (listener == NULL && log_limit_allows(&path->warnings))
		log_warning("cannot answer for the data plane; start with -l %s -U %u",
			    address_format(&route->service_address).text,
			    ntohs(route->service_port));
}

// Answers one batch of an lcore's hand-offs. False if it had none.
static bool serve_lane(struct udp_socket_path *path, struct lane *lane) {
	struct handoff handoff;
	size_t count = 0;
	for (; count < RECEIVE_BATCH_DATAGRAMS && lane_pop_handoff(lane, &handoff); count++)
		serve_handoff(path, &handoff);
	flush_replies(&path->replies);
	return count > 0;
}

int udp_socket_run_handoffs(struct server_thread *thread) {
	const struct store *store = cache_store(thread->server->service.cache);
	struct udp_socket_path *path = udp_socket_path_create(thread);
	if (path == NULL)
		return -ENOMEM;
	path->replies.sent_counter = COUNTER_udp_handoffs_answered;
	path->replies.lost_counter = COUNTER_udp_handoffs_lost;
	while (!thread->stopping) {
		bool busy = false;
		for (uint32_t lane = 0; lane < store->geometry.lane_count; lane++)
			busy |= serve_lane(path, &store->lanes[lane]);
		thread_end_work(thread);
		if (!busy)
			store_await_handoffs(store, HANDOFF_SLEEP_LIMIT_MS);
		thread_begin_work(thread);
	}
	udp_socket_path_destroy(path);
	return 0;
}
