// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The general path, for the frames that the express path leaves. A burst passes through stages,
// each a loop over its requests: admit, look up, answer and seal.

#include "udp/responder.h"

#include "common/proto/answer.h"
#include "udp/fast_path.h"
#include "udp/fragment.h"
#include "udp/general_path.h"
#include "udp/lookup.h"

// An admitted request on its way through the stages.
struct exchange {
	struct packet packet;
	struct frame *frame;
	struct udp_request request;
	size_t reply_bytes; // of the text that lies in the frame; 0 if none does
	bool is_looked_up; // it is a get of one key, and this is what was found:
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

static bool admit(struct responder *responder, struct span frame, struct packet *packet) {
	struct udp_service *service = responder->service;
	struct counters *counters = responder->reader.counters;
	if (!admit_headers(service, counters, frame, packet) ||
	    !udp_acl_admit_source(&service->acl, counters, &packet->source.address))
		return false;
	packet->destination.mac = service->mac;
	return udp_admit_datagram(counters, packet->source.port, packet->payload);
}

static bool stage_admit(struct responder *responder, struct frame *frame,
			struct exchange *exchange) {
	struct span bytes = {frame->data, frame->length};
	frame->length = 0;
	if (!admit(responder, bytes, &exchange->packet))
		return false;
	exchange->frame = frame;
	exchange->request = udp_request_of(exchange->packet.payload);
	exchange->reply_bytes = 0;
	COUNT_MANY(responder->reader.counters, udp_bytes_read, exchange->request.body.length);
	return true;
}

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
		lookups_get(reader, keys, get_count, items);
	for (size_t i = 0; i < get_count; i++) {
		gets[i]->is_looked_up = true;
		gets[i]->item = items[i];
	}
}

// A reply's text starts where its request's did.
static char *text_in_frame(const struct exchange *exchange) {
	return (char *)exchange->request.body.data;
}

static void charge(struct responder *responder, const struct exchange *exchange, size_t bytes) {
	COUNT_MANY(responder->reader.counters, udp_bytes_written, bytes);
	udp_acl_charge(&responder->service->acl, &exchange->packet.source.address, bytes,
		       responder->reader.now_ms);
}

static void deliver(struct responder *responder, struct exchange *exchange, struct span text) {
	const struct udp_service *service = responder->service;
	if (text.length == 0) {
		COUNT(responder->reader.counters, udp_answered_dataplane);
	} else if (text.length <= path_mtus_safe_text_bytes(&service->mtus)) {
		memcpy(text_in_frame(exchange), text.data, text.length);
		exchange->reply_bytes = text.length;
	} else {
		struct long_reply reply = {
			&exchange->packet, exchange->request.id, text, service->nic_sums_replies,
			path_mtu_to(&service->mtus, &exchange->packet.source.address)};
		responder->send_long_reply(responder->context, &reply);
	}
	charge(responder, exchange, text.length);
}

static void write_get_reply(const struct store *store, const struct item *item,
			    struct buffer *reply) {
	if (LIKELY(item != NULL))
		reply_value(reply, store, item, false);
	reply_end(reply);
}

static __attribute__((noinline)) void
answer_long_get(struct responder *responder, struct exchange *exchange, const struct item *item) {
	struct buffer reply = responder->scratch;
	write_get_reply(responder->reader.store, item, &reply);
	udp_acl_limit_value(&responder->service->acl, responder->reader.counters, &reply);
	deliver(responder, exchange, buffer_span(&reply));
}

static void answer_plain_get(struct responder *responder, struct exchange *exchange) {
	const struct item *item = exchange->item;
	struct buffer reply = buffer_fixed(text_in_frame(exchange),
					   path_mtus_safe_text_bytes(&responder->service->mtus));
	write_get_reply(responder->reader.store, item, &reply);
	if (UNLIKELY(reply.overflowed)) {
		answer_long_get(responder, exchange, item);
		return;
	}
	exchange->reply_bytes = reply.length;
	charge(responder, exchange, reply.length);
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
	if (exchange->is_looked_up) {
		answer_plain_get(responder, exchange);
		return false;
	}
	struct buffer reply = responder->scratch;
	if (!datagram_answer(reader, acl, exchange->request.body, &reply))
		return hand_off(responder, &exchange->packet);
	deliver(responder, exchange, buffer_span(&reply));
	return false;
}

// Puts every header in front of text that lies in the frame, and returns the frame's length.
static size_t seal(char *frame, const struct packet *request, struct datagram_header header,
		   size_t text_bytes) {
	datagram_header_write(frame + packet_header_bytes(&request->source), header);
	return packet_seal(frame, &request->destination, &request->source,
			   DATAGRAM_HEADER_BYTES + text_bytes);
}

static void stage_seal(const struct exchange *exchange) {
	struct datagram_header header = {.request_id = exchange->request.id, .total = 1};
	if (LIKELY(exchange->reply_bytes > 0))
		exchange->frame->length = seal(exchange->frame->data, &exchange->packet, header,
					       exchange->reply_bytes);
}

// While the control plane is silent deletes cannot land, and once it has retired the store they
// land elsewhere. Either way, what we hold may be stale (invariant 2).
static bool store_is_current(const struct responder *responder) {
	const struct reader *reader = &responder->reader;
	return !store_is_retired(reader->store) &&
	       store_silence_ms(reader->store, reader->now_ms) <=
		       responder->service->silence_limit_ms;
}

static void serve_rest(struct responder *responder, struct frame *frames, size_t count,
		       const struct express_outcome *express) {
	struct exchange exchanges[BURST_FRAMES];
	size_t admitted = 0;
	for (size_t i = 0; i < count; i++) {
		if (express->answered >> i & 1)
			continue;
		exchanges[admitted].item = express->long_items[i];
		exchanges[admitted].is_looked_up = express->long_items[i] != NULL;
		admitted += stage_admit(responder, &frames[i], &exchanges[admitted]);
	}
	stage_look_up(&responder->reader, exchanges, admitted);
	bool handed_off = false;
	for (size_t i = 0; i < admitted; i++)
		handed_off |= stage_answer(responder, &exchanges[i]);
	for (size_t i = 0; i < admitted; i++)
		stage_seal(&exchanges[i]);
	if (handed_off)
		store_wake_handoff_consumer(responder->reader.store);
}

void responder_serve(struct responder *responder, struct frame *frames, size_t count) {
	reader_refresh(&responder->reader);
	COUNT_MANY(responder->reader.counters, udp_requests, count);
	if (UNLIKELY(!store_is_current(responder))) {
		COUNT_MANY(responder->reader.counters, udp_dropped_control_silent, count);
		for (size_t i = 0; i < count; i++)
			frames[i].length = 0;
		return;
	}
	struct express_outcome express = {0};
	// A source's budget is checked between one reply and the next, which express batches cannot
	// do.
	if (responder->service->acl.throttle == NULL)
		express_serve(responder, frames, count, &express);
	if ((size_t)__builtin_popcount(express.answered) < count)
		serve_rest(responder, frames, count, &express);
}

static size_t write_datagram(const struct long_reply *reply, uint16_t sequence, bool nic_sums,
			     char *frame) {
	struct span part = datagram_body(reply->text, sequence);
	memcpy(frame + packet_header_bytes(&reply->request->source) + DATAGRAM_HEADER_BYTES,
	       part.data, part.length);
	struct datagram_header header = {reply->request_id, sequence,
					 datagram_count(reply->text.length)};
	if (!nic_sums)
		return seal(frame, reply->request, header, part.length);
	datagram_header_write(frame + packet_header_bytes(&reply->request->source), header);
	return packet_address(frame, &reply->request->destination, &reply->request->source,
			      DATAGRAM_HEADER_BYTES + part.length, 0);
}

static struct fragmentation fragmentation_of(const struct long_reply *reply, uint32_t id) {
	return (struct fragmentation){address_is_ipv4(&reply->request->source.address),
				      reply->mtu_bytes, id};
}

static size_t frames_of_datagram(const struct long_reply *reply, uint16_t sequence) {
	if (LIKELY(reply->mtu_bytes >= AMPLE_MTU_BYTES))
		return 1;
	struct fragmentation plan = fragmentation_of(reply, 0);
	return fragment_count(&plan,
			      DATAGRAM_HEADER_BYTES + datagram_body(reply->text, sequence).length);
}

size_t long_reply_frame_count(const struct long_reply *reply) {
	uint16_t last = datagram_count(reply->text.length) - 1;
	return last * frames_of_datagram(reply, 0) + frames_of_datagram(reply, last);
}

// No NIC sums a datagram across its fragments, so that is done here.
static void write_fragments(const struct long_reply *reply, uint16_t sequence, uint32_t id,
			    struct frame *frames, size_t count) {
	char room[FRAME_ROOM_BYTES];
	struct span whole = {room, write_datagram(reply, sequence, false, room)};
	struct fragmentation plan = fragmentation_of(reply, id);
	for (size_t i = 0; i < count; i++)
		frames[i].length = fragment_write(&plan, whole, i, frames[i].data);
}

void long_reply_write(const struct long_reply *reply, uint32_t *fragment_id, struct frame *frames) {
	for (uint16_t sequence = 0; sequence < datagram_count(reply->text.length); sequence++) {
		size_t count = frames_of_datagram(reply, sequence);
		if (LIKELY(count == 1))
			frames->length =
				write_datagram(reply, sequence, reply->nic_sums, frames->data);
		else
			write_fragments(reply, sequence, (*fragment_id)++, frames, count);
		frames += count;
	}
}
