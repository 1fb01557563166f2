// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/datagram.h"

#include <stdlib.h>

#define MESSAGE_LIMIT_BYTES ((size_t)UINT16_MAX * FRAME_BODY_BYTES)

size_t datagram_issue(struct load *load, char *datagram) {
	struct buffer body = buffer_fixed(datagram + FRAME_HEADER_BYTES, FRAME_BODY_BYTES);
	frame_header_write(datagram, (struct frame_header){load_issue(load, &body), .total = 1});
	return FRAME_HEADER_BYTES + body.length;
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

static void take_part(struct load *load, struct request *request, struct frame_header header,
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
	if (UNLIKELY(datagram.length < FRAME_HEADER_BYTES)) {
		load->tally.stray++;
		return;
	}
	struct frame_header header = frame_header_read(datagram.data);
	struct request *request = &load->requests[header.request_id];
	struct span body = span_skip(datagram, FRAME_HEADER_BYTES);
	if (UNLIKELY(!request->waiting))
		load->tally.stray++;
	else if (UNLIKELY(body.length == 0))
		return; // memcached's mark for a miss that is not the last key
	else if (LIKELY(header.total == 1 && header.sequence == 0 && request->next_sequence == 0))
		take_message(load, request, body);
	else
		take_part(load, request, header, body);
}
