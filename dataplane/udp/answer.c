// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The fourth stage: the text of each reply, and what becomes of one that is not a single packet.
//
// The loop here writes hits and the misses of gets, with the put functions of proto/. What it does
// not write goes to proto/answer.h, with the lookup that has been made for it.
//
// The functions that write take where the reply has got to, and return where it has got to then.
// That is past `limit` once the reply is too long, and NULL if the request needs the control plane.
// Past `limit` there is always room for one more line.

#include "common/proto/answer.h"

#include "udp/long_reply.h"
#include "udp/stages.h"

// With these an mg does more than read a hit, or its reply depends on more than the item.
#define UNUSUAL_META_FLAGS                                                                    \
	(META_FLAG('b') | META_FLAG('h') | META_FLAG('l') | META_FLAG('u') | META_FLAG('R') | \
	 META_FLAG('T'))

// A client gives the same flags with every key, so they are parsed only when they change.
struct last_meta {
	struct meta meta;
	bool is_usual; // it has been parsed, with no error and no unusual flag
};

static bool answer_other(struct responder *responder, struct span text, struct buffer *reply) {
	struct request request;
	request_parse(text, &request);
	const char *error = request.error;
	if (error == NULL) {
		error = udp_refusal(command_table[request.command].access,
				    responder->service->acl.writes);
		if (error == NULL)
			return answer_request(&responder->reader, &request, reply);
		COUNT(responder->reader.counters, udp_commands_refused);
	}
	if (!request.noreply)
		reply_line(reply, error);
	return true;
}

static bool answer_meta_read(struct reader *reader, const struct read *read, struct buffer *reply) {
	struct lookup lookup = read->lookups_end[-1];
	struct meta meta;
	const char *error = meta_parse_flags(COMMAND_META_GET, lookup.key, read->text, &meta);
	if (error != NULL) {
		reply_line(reply, error);
		return true;
	}
	if (meta_has(&meta, 'b'))
		lookup = lookup_of(reader, meta.key);
	return answer_meta_get(reader, &meta, &lookup, reply);
}

static bool answer_read(struct responder *responder, const struct read *read,
			struct buffer *reply) {
	switch (read->kind) {
	case READ_LEASE_GET:
		return answer_lease_get(&responder->reader, read->lookups_end - 1, reply);
	case READ_META_GET:
		return answer_meta_read(&responder->reader, read, reply);
	case READ_OTHER:
		return answer_other(responder, read->text, reply);
	case READ_TOO_MANY_KEYS:
		reply->overflowed = true;
		return true;
	default:
		return false;
	}
}

static __attribute__((noinline)) char *
put_answer(char *target, char *limit, struct responder *responder, const struct read *read) {
	struct buffer reply = buffer_fixed(target, (size_t)(limit - target) + REPLY_LINE_BYTES);
	if (!answer_read(responder, read, &reply))
		return NULL;
	return reply.overflowed ? limit + 1 : target + reply.length;
}

static inline bool value_fits(const char *target, const char *limit, const struct item *item) {
	return (ptrdiff_t)item_value_bytes(item) <= limit - target;
}

static inline char *put_get(char *target, char *limit, struct reader *reader,
			    const struct lookup *lookup, const struct lookup *end, bool with_cas) {
	do {
		const struct item *item = lookup->item;
		lookup_record(reader, lookup);
		if (UNLIKELY(item == NULL))
			continue;
		if (UNLIKELY(!value_fits(target, limit, item)))
			return limit + 1;
		target = put_hit(target, reader->store, item, with_cas);
	} while (++lookup < end && target <= limit);
	return put_bytes(target, SPAN("END\r\n"));
}

// Both texts lie in frames, so a block may be read from either.
static inline bool flags_are_equal(struct span left, struct span right) {
	if (UNLIKELY(left.length != right.length || left.length > BLOCK_BYTES))
		return span_equal(left, right);
	return block_is_zero((block_at(left.data, 0) ^ block_at(right.data, 0)) &
			     block_of_first(left.length));
}

static inline bool parse_usual_flags(struct last_meta *last, struct span key, struct span flags) {
	struct meta *meta = &last->meta;
	if (UNLIKELY(!last->is_usual || !flags_are_equal(meta->flags, flags)))
		last->is_usual = meta_parse_flags(COMMAND_META_GET, key, flags, meta) == NULL &&
				 (meta->given & UNUSUAL_META_FLAGS) == 0;
	meta->written_key = key;
	return last->is_usual;
}

static inline char *put_meta_get(char *target, char *limit, struct responder *responder,
				 const struct read *read, struct last_meta *last) {
	const struct lookup *lookup = read->lookups_end - 1;
	const struct item *item = lookup->item;
	struct reader *reader = &responder->reader;
	if (UNLIKELY(item == NULL || !value_fits(target, limit, item) ||
		     !parse_usual_flags(last, lookup->key, read->text)))
		return put_answer(target, limit, responder, read);
	// The facts have the item's state as of one load, so they decide whether it is an ordinary
	// hit.
	struct meta_facts facts = meta_facts_of(reader, &last->meta, item);
	if (UNLIKELY(facts.stale || facts.already_won || (item->shape & SHAPE_PLACEHOLDER)))
		return put_answer(target, limit, responder, read);
	lookup_record(reader, lookup);
	return put_meta_hit(target, &last->meta, &facts, reader->store, item);
}

static inline char *put_read(char *target, char *limit, struct responder *responder,
			     const struct read *read, const struct lookup *first,
			     struct last_meta *last_meta) {
	struct reader *reader = &responder->reader;
	if (LIKELY(read->kind == READ_GET) ||
	    (read->kind == READ_LEASE_GET && lookup_is_filled(first)))
		return put_get(target, limit, reader, first, read->lookups_end, false);
	if (read->kind == READ_META_GET)
		return put_meta_get(target, limit, responder, read, last_meta);
	if (read->kind == READ_GETS)
		return put_get(target, limit, reader, first, read->lookups_end, true);
	if (read->kind == READ_META_NOOP)
		return put_bytes(target, SPAN("MN\r\n"));
	return put_answer(target, limit, responder, read);
}

// The control plane runs the whole datagram, from its start.
static __attribute__((noinline)) bool hand_off(struct reader *reader, const char *frame) {
	struct packet packet = packet_read(frame);
	struct handoff_route route = {packet.source.address, packet.destination.address,
				      packet.source.port, packet.destination.port};
	bool pushed = lane_push_handoff(reader->lane, &route, packet.payload);
	if (pushed)
		COUNT(reader->counters, udp_handed_off);
	else
		COUNT(reader->counters, udp_dropped_handoff_full);
	return pushed;
}

static void send_long_reply(struct responder *responder, struct packet *request, struct span text) {
	const struct udp_service *service = responder->service;
	request->destination.mac = service->mac;
	struct long_reply reply = {request, udp_request_of(request->payload).id, text,
				   path_mtu_to(&service->mtus, &request->source.address)};
	responder->send_long_reply(responder->context, &reply);
	COUNT_MANY(responder->reader.counters, udp_bytes_written, text.length);
}

// For a reply that may be empty, long or past a limit. Returns how much of it is left to be sealed.
static __attribute__((noinline)) size_t deliver(struct responder *responder,
						const struct exchange *exchange, char *text,
						size_t length) {
	struct udp_acl *acl = &responder->service->acl;
	struct reader *reader = &responder->reader;
	struct packet request = packet_read(exchange->frame->data);
	if (length > acl->reply_limit_bytes) {
		struct buffer partial =
			buffer_fixed(text, acl->reply_limit_bytes + REPLY_LINE_BYTES);
		udp_acl_answer_in_part(acl, reader, exchange->body, &partial);
		length = partial.length;
	}
	udp_acl_charge(acl, &request.source.address, length, reader->now_ms);
	if (length == 0)
		COUNT(reader->counters, udp_answered_dataplane);
	else if (length <= path_mtus_safe_text_bytes(&responder->service->mtus))
		return length;
	else
		send_long_reply(responder, &request, (struct span){text, length});
	return 0;
}

// A limit on each source's reply bytes must be checked between one reply and the next.
static __attribute__((noinline)) bool admit_rate(struct responder *responder, const char *frame) {
	struct in6_addr client = packet_source(frame, frame_is_ipv4(frame));
	return udp_acl_admit_rate(&responder->service->acl, responder->reader.counters, &client,
				  responder->reader.now_ms);
}

// A reply that is no longer than this, and not empty, has nothing to pass but the last stage. It is
// 0 only if each source has a limit on its rate.
static size_t plain_reply_bytes(const struct udp_service *service) {
	if (service->acl.throttle != NULL)
		return 0;
	return MIN(path_mtus_safe_text_bytes(&service->mtus), service->acl.reply_limit_bytes);
}

// Where the stage has got to.
struct position {
	const struct read *read;
	const struct lookup *lookup;
	char *text;
};

// It stops at a read that ends the reply. Those behind it are neither answered nor counted.
static inline char *put_reads(struct position next, char *limit, struct responder *responder,
			      const struct read *end, struct last_meta *last_meta) {
	do {
		next.text =
			put_read(next.text, limit, responder, next.read, next.lookup, last_meta);
		next.lookup = next.read++->lookups_end;
	} while (next.read < end && next.text != NULL && next.text <= limit);
	return next.text;
}

static struct peer peer_of_exchange(const void *context) {
	const struct exchange *exchange = context;
	struct packet packet = packet_read(exchange->frame->data);
	return peer_of_datagram(packet.source.address, packet.source.port);
}

HOT_LOOP bool stage_answer(struct responder *responder, struct batch batch) {
	struct responder_memory *memory = responder->memory;
	struct position next = {memory->reads, memory->lookups, memory->text};
	size_t limit_bytes = responder->service->acl.reply_limit_bytes;
	size_t plain_bytes = plain_reply_bytes(responder->service);
	struct last_meta last_meta;
	last_meta.is_usual = false;
	bool handed_off = false;
	responder->reader.client.peer = peer_of_exchange;
	for (struct exchange *exchange = batch.first; exchange < batch.end; exchange++) {
		responder->reader.client.context = exchange;
		size_t length = 0;
		if (LIKELY(plain_bytes > 0) || admit_rate(responder, exchange->frame->data)) {
			char *end = put_reads(next, next.text + limit_bytes, responder,
					      exchange->reads_end, &last_meta);
			if (UNLIKELY(end == NULL))
				handed_off |= hand_off(&responder->reader, exchange->frame->data);
			else if (LIKELY(end > next.text &&
					(size_t)(end - next.text) <= plain_bytes))
				length = (size_t)(end - next.text);
			else
				length = deliver(responder, exchange, next.text,
						 (size_t)(end - next.text));
		}
		exchange->reply_bytes = length;
		next = (struct position){exchange->reads_end, exchange->reads_end[-1].lookups_end,
					 next.text + length};
	}
	responder->reader.client.peer = NULL;
	return handed_off;
}
