// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/partial.h"

#include "common/proto/binary.h"
#include "common/store/lookup.h"

// PHP sends a long multiget as many requests at once. All their replies must fit in its socket's
// receive buffer, since after losing one it either gives the server up or asks again without end.
#define PARTIAL_LIMIT_BYTES (8 * KIBIBYTE)
// More than a value's first line and the reply's last line take together.
#define LINES_BYTES 512

// NULL if the key is absent or its value does not fit.
static const struct item *find_fitting(struct reader *reader, struct span key,
				       struct partial_limits limits, const struct buffer *reply) {
	struct lookup lookup = lookup_of(reader, key);
	if (lookup.item == NULL || reply->length + item_value_bytes(lookup.item) + LINES_BYTES >
					   MIN(limits.reply_bytes, PARTIAL_LIMIT_BYTES))
		return NULL;
	reader_mark(lookup.match.slot);
	return lookup.item;
}

static void answer_text(struct reader *reader, struct span body, struct partial_limits limits,
			struct buffer *reply) {
	struct request request;
	if (request_parse(body, &request) != PARSE_OK || request.line_bytes < body.length ||
	    (request.command != COMMAND_GET && request.command != COMMAND_GETS)) {
		buffer_append(reply, SPAN("SERVER_ERROR "));
		reply_line(reply, limits.advice);
		return;
	}
	struct span key = request.key;
	for (size_t count = 0; count < limits.keys && key.length > 0; count++) {
		const struct item *item = find_fitting(reader, key, limits, reply);
		if (item != NULL)
			reply_value(reply, reader->store, item, request.command == COMMAND_GETS);
		key = span_take_word(&request.arguments);
	}
	buffer_append(reply, SPAN("END_PARTIAL "));
	reply_line(reply, limits.advice);
}

// The error goes to the datagram's last request, which is the one that a client waits for.
static void refuse_binary(struct span body, const char *advice, struct buffer *reply) {
	struct binary_request request = {0};
	while (binary_parse(body, &request) == PARSE_OK &&
	       request.head_bytes + request.value_bytes < body.length)
		body = span_skip(body, request.head_bytes + request.value_bytes);
	binary_append_error(reply, &request, BINARY_TOO_LARGE, advice);
}

void partial_answer(struct reader *reader, struct span body, struct partial_limits limits,
		    struct buffer *reply) {
	if ((uint8_t)body.data[0] == BINARY_REQUEST_MAGIC)
		refuse_binary(body, limits.advice, reply);
	else
		answer_text(reader, body, limits, reply);
}
