// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A burst goes first to the fast path (fast_path.h). The frames that it leaves take the general
// path here, whose stages are each a loop over the burst: admit, look up, answer, write headers.

#include "udp/responder.h"

#include "common/base/assertions.h"
#include "common/proto/answer.h"
#include "common/store/grace.h"
#include "udp/fast_path.h"

// An admitted request on its way through the stages.
struct exchange {
	struct packet packet;
	struct frame *frame;
	struct udp_request request;
	size_t reply_bytes; // of the text that lies in the frame; 0 if none does
	bool is_looked_up; // it is a get of one key, and `item` is its value or NULL
	const struct item *item;
};

static bool is_for_us(const struct udp_service *service, const struct endpoint *destination) {
	return service_has_port(service, destination->port) &&
	       network_list_has_address(&service->addresses, &destination->address);
}

static bool admit_headers(const struct udp_service *service, struct counters *counters,
			  struct span frame, struct packet *packet) {
	enum packet_verdict verdict = packet_parse(frame, packet);
	if (UNLIKELY(verdict == PACKET_MALFORMED))
		COUNT(counters, udp_dropped_malformed);
	else if (UNLIKELY(verdict == PACKET_BAD_CHECKSUM))
		COUNT(counters, udp_dropped_checksum);
	else if (UNLIKELY(verdict == PACKET_FOREIGN || !is_for_us(service, &packet->destination)))
		COUNT(counters, udp_dropped_foreign);
	else if (UNLIKELY(packet->source.mac.ether_addr_octet[0] & 1)) // a group address
		COUNT(counters, udp_dropped_bad_source);
	else
		return true;
	return false;
}

static bool stage_admit(struct responder *responder, struct frame *frame,
			struct exchange *exchange) {
	struct udp_service *service = responder->service;
	struct counters *counters = responder->reader.counters;
	struct packet *packet = &exchange->packet;
	struct span bytes = {frame->data, frame->length};
	frame->length = 0;
	if (!admit_headers(service, counters, bytes, packet) ||
	    !udp_acl_admit_source(&service->acl, counters, &packet->source.address) ||
	    !udp_admit_datagram(counters, packet->source.port, packet->payload))
		return false;
	packet->destination.mac = service->mac;
	exchange->frame = frame;
	exchange->request = udp_request_of(packet->payload);
	exchange->reply_bytes = 0;
	COUNT_MANY(counters, udp_bytes_read, exchange->request.body.length);
	return true;
}

// The burst's gets of one key, such as those over IPv6, share one batch of lookups.
static void stage_look_up(struct reader *reader, struct exchange *exchanges, size_t count) {
	struct exchange *gets[BURST_FRAMES];
	struct span keys[BURST_FRAMES];
	const struct item *items[BURST_FRAMES];
	size_t get_count = 0;
	for (struct exchange *exchange = exchanges; exchange < exchanges + count; exchange++)
		if (!exchange->is_looked_up &&
		    request_is_plain_get(exchange->request.body, &keys[get_count]))
			gets[get_count++] = exchange;
	if (get_count > 0)
		reader_get_batch(reader, keys, get_count, items);
	for (size_t i = 0; i < get_count; i++) {
		gets[i]->is_looked_up = true;
		gets[i]->item = items[i];
	}
}

// False if the command needs the control plane.
static bool answer_command(struct reader *reader, const struct udp_acl *acl,
			   const struct request *request, struct buffer *reply) {
	const char *error = request->error;
	if (error == NULL) {
		error = udp_refusal(command_table[request->command].access, acl->writes);
		if (error == NULL)
			return answer_request(reader, request, reply);
		COUNT(reader->counters, udp_commands_refused);
	}
	if (!request->noreply)
		reply_line(reply, error);
	return true;
}

// Fills the empty `reply`. False if any command needs the control plane, which then runs the whole
// datagram from its start.
static bool answer_datagram(struct reader *reader, const struct udp_acl *acl, struct span body,
			    struct buffer *reply) {
	if (udp_body_is_binary(body))
		return false;
	if (udp_acl_refuse_keys(acl, reader, body, reply))
		return true;
	for (struct span rest = body; request_may_start(rest) && !reply->overflowed;) {
		struct request request;
		enum parse_status status = request_parse(rest, &request);
		if (status == PARSE_INCOMPLETE)
			break;
		if (!answer_command(reader, acl, &request, reply))
			return false;
		if (status == PARSE_OVERSIZE)
			break;
		rest = span_skip(rest, MIN(rest.length, request.line_bytes + request.body_bytes));
	}
	udp_acl_limit_reply(acl, reader, body, reply);
	return true;
}

// A reply that fits in one packet overwrites its request's text.
static void deliver(struct responder *responder, struct exchange *exchange, struct span text) {
	struct udp_service *service = responder->service;
	const struct in6_addr *client = &exchange->packet.source.address;
	if (text.length == 0) {
		COUNT(responder->reader.counters, udp_answered_dataplane);
	} else if (text.length <= path_mtus_safe_text_bytes(&service->mtus)) {
		memcpy((char *)exchange->request.body.data, text.data, text.length);
		exchange->reply_bytes = text.length;
	} else {
		struct long_reply reply = {&exchange->packet, exchange->request.id, text,
					   service->nic_sums_replies,
					   path_mtu_to(&service->mtus, client)};
		responder->send_long_reply(responder->context, &reply);
	}
	COUNT_MANY(responder->reader.counters, udp_bytes_written, text.length);
	udp_acl_charge(&service->acl, client, text.length, responder->reader.now_ms);
}

static bool hand_off(struct responder *responder, const struct packet *packet) {
	struct handoff_route route = {packet->source.address, packet->destination.address,
				      packet->source.port, packet->destination.port};
	bool pushed = lane_push_handoff(responder->reader.lane, &route, packet->payload);
	if (pushed)
		COUNT(responder->reader.counters, udp_handed_off);
	else
		COUNT(responder->reader.counters, udp_dropped_handoff_full);
	return pushed;
}

// True if the request went to the control plane.
static bool stage_answer(struct responder *responder, struct exchange *exchange) {
	struct udp_acl *acl = &responder->service->acl;
	struct reader *reader = &responder->reader;
	if (!udp_acl_admit_rate(acl, reader->counters, &exchange->packet.source.address,
				reader->now_ms))
		return false;
	struct buffer reply = responder->scratch;
	if (exchange->is_looked_up) {
		if (LIKELY(exchange->item != NULL))
			reply_value(&reply, reader->store, exchange->item, false);
		reply_end(&reply);
		udp_acl_limit_value(acl, reader->counters, &reply);
	} else if (!answer_datagram(reader, acl, exchange->request.body, &reply)) {
		return hand_off(responder, &exchange->packet);
	}
	deliver(responder, exchange, buffer_span(&reply));
	return false;
}

static void stage_write_headers(const struct exchange *exchange) {
	const struct packet *request = &exchange->packet;
	struct frame *frame = exchange->frame;
	if (UNLIKELY(exchange->reply_bytes == 0))
		return;
	struct datagram_header header = {.request_id = exchange->request.id, .total = 1};
	datagram_header_write(frame->data + packet_header_bytes(&request->source), header);
	frame->length = packet_seal(frame->data, &request->destination, &request->source,
				    DATAGRAM_HEADER_BYTES + exchange->reply_bytes);
}

static void general_path_serve(struct responder *responder, struct frame *frames, size_t count,
			       const struct fast_path_outcome *fast) {
	struct exchange exchanges[BURST_FRAMES];
	size_t admitted = 0;
	for (size_t i = 0; i < count; i++) {
		if (fast->answered >> i & 1)
			continue;
		exchanges[admitted].item = fast->long_items[i];
		exchanges[admitted].is_looked_up = fast->long_items[i] != NULL;
		admitted += stage_admit(responder, &frames[i], &exchanges[admitted]);
	}
	stage_look_up(&responder->reader, exchanges, admitted);
	bool handed_off = false;
	for (size_t i = 0; i < admitted; i++)
		handed_off |= stage_answer(responder, &exchanges[i]);
	for (size_t i = 0; i < admitted; i++)
		stage_write_headers(&exchanges[i]);
	if (handed_off)
		store_wake_handoff_consumer(responder->reader.store);
}

// While the control plane is silent, no delete can reach the store. Once it has retired the store,
// deletes go to a new one. Either way our values may be stale, so we answer nothing (invariant 2).
static bool store_is_current(const struct responder *responder) {
	const struct reader *reader = &responder->reader;
	return !store_is_discarded(reader->store) &&
	       store_silence_ms(reader->store, reader->now_ms) <=
		       responder->service->silence_limit_ms;
}

void responder_serve(struct responder *responder, struct frame *frames, size_t count) {
	// Offline, an item could be reused while its value is being copied (invariant 1).
	DEBUG_ASSERT(thread_is_online());
	// A buffer that could grow would allocate (invariant 3).
	DEBUG_ASSERT(responder->scratch.capacity == responder->scratch.limit);
	DEBUG_ASSERT(count <= BURST_FRAMES);
	reader_refresh(&responder->reader);
	COUNT_MANY(responder->reader.counters, udp_requests, count);
	if (UNLIKELY(!store_is_current(responder))) {
		COUNT_MANY(responder->reader.counters, udp_dropped_control_silent, count);
		for (size_t i = 0; i < count; i++)
			frames[i].length = 0;
		return;
	}
	struct fast_path_outcome fast = {0};
	// A limit on each source's reply bytes must be checked between one reply and the next,
	// which the fast path does not do.
	if (responder->service->acl.throttle == NULL)
		fast_path_serve(responder->service, &responder->reader,
				responder->burst_is_verified, frames, count, &fast);
	if ((size_t)__builtin_popcount(fast.answered) < count)
		general_path_serve(responder, frames, count, &fast);
}
