// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/datagram.h"

#include <stdlib.h>

#define END_LINE "END\r\n"
#define MESSAGE_LIMIT_BYTES ((size_t)UINT16_MAX * DATAGRAM_BODY_BYTES)

size_t datagram_issue(struct load *load, char *datagram) {
	struct buffer body = buffer_fixed(datagram + DATAGRAM_HEADER_BYTES, DATAGRAM_BODY_BYTES);
	uint16_t id = load_issue(load, 1);
	datagram_header_write(datagram, (struct datagram_header){id, .total = 1});
	load_append_get(load, id, &body);
	return DATAGRAM_HEADER_BYTES + body.length;
}

static void take_message(struct load *load, struct request *request, struct span text) {
	enum verdict verdict = load_check(load, request, &text);
	if (verdict == REPLY_UNFINISHED && text.length == 0)
		return;
	if (verdict == REPLY_FOREIGN && request->id_was_lost) {
		load->tally.stray++;
		return;
	}
	load_settle(load, request, text.length == 0 ? verdict : REPLY_DAMAGED, text);
}

static bool keep_part(struct request *request, struct span body) {
	if (request->parts == NULL) {
		request->parts = malloc(sizeof(*request->parts));
		if (request->parts == NULL)
			return false;
		*request->parts = buffer_growing(MESSAGE_LIMIT_BYTES);
	}
	buffer_append(request->parts, body);
	return !request->parts->overflowed;
}

static void take_part(struct load *load, struct request *request, struct datagram_header header,
		      struct span body) {
	if (header.sequence != request->next_sequence++ || !keep_part(request, body)) {
		load_settle(load, request, REPLY_UNFINISHED, body);
	} else if (request->next_sequence == header.total) {
		struct span message = buffer_span(request->parts);
		request->next_sequence = 0;
		buffer_truncate(request->parts, 0);
		take_message(load, request, message);
	}
}

void datagram_take(struct load *load, struct span datagram) {
	if (UNLIKELY(datagram.length < DATAGRAM_HEADER_BYTES)) {
		load->tally.stray++;
		return;
	}
	struct datagram_header header = datagram_header_read(datagram.data);
	struct request *request = &load->requests[header.request_id];
	struct span body = span_skip(datagram, DATAGRAM_HEADER_BYTES);
	if (UNLIKELY(!request->waiting))
		load->tally.stray++;
	else if (UNLIKELY(body.length == 0))
		return; // memcached's mark for a miss that is not the last key
	else if (LIKELY(header.total == 1 && header.sequence == 0 && request->next_sequence == 0))
		take_message(load, request, body);
	else
		take_part(load, request, header, body);
}

// Whether a datagram has the shape of a whole reply with one hit, to a get that has had no other.
static inline bool may_be_hit(const struct load *load, struct span datagram) {
	if (datagram.length != DATAGRAM_HEADER_BYTES + load->stencil.hit_bytes + strlen(END_LINE))
		return false;
	struct datagram_header header = datagram_header_read(datagram.data);
	const struct request *request = &load->requests[header.request_id];
	return header.sequence == 0 && header.total == 1 && request->parts == NULL &&
	       request->query.passed == 0 &&
	       !memcmp(datagram.data + datagram.length - strlen(END_LINE), END_LINE,
		       strlen(END_LINE));
}

// Each stage is a loop of its own, so that no load waits behind a store to an unknown address.
static bool take_if_all_hit(struct load *load, const struct span *datagrams, unsigned count) {
	const char *texts[LOAD_BURST];
	uint32_t numbers[LOAD_BURST];
	uint16_t ids[LOAD_BURST];
	for (unsigned i = 0; i < count; i++) {
		if (!may_be_hit(load, datagrams[i]))
			return false;
		ids[i] = datagram_header_read(datagrams[i].data).request_id;
		numbers[i] = load->numbers[ids[i]];
		texts[i] = datagrams[i].data + DATAGRAM_HEADER_BYTES;
	}
	if (!stencil_all_hit(&load->stencil, texts, numbers, count))
		return false;
	load_settle_hits(load, ids, count);
	return true;
}

void datagram_take_burst(struct load *load, const struct span *datagrams, unsigned count) {
	if (count > 0 && load->plan.keys_per_get == 1 && load->stencil.hit_bytes > 0 &&
	    take_if_all_hit(load, datagrams, count))
		return;
	for (unsigned i = 0; i < count; i++)
		datagram_take(load, datagrams[i]);
}
