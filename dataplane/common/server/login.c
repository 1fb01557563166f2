// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/server/login.h"

#include "common/net/credentials.h"
#include "common/proto/binary.h"
#include "common/proto/reply.h"

#define OPCODE_SASL_LIST_MECHANISMS 0x20
#define OPCODE_SASL_AUTH 0x21
#define OPCODE_SASL_STEP 0x22
#define MECHANISM SPAN("PLAIN")
#define TEXT_LINE_LIMIT_BYTES (2 * KIBIBYTE)

#define NEEDS_INPUT ((struct login_step){.status = SESSION_NEEDS_INPUT})
#define CLOSED ((struct login_step){.status = SESSION_CLOSED})

static struct login_step answered(size_t consumed_bytes) {
	return (struct login_step){.status = SESSION_PAUSED, .consumed_bytes = consumed_bytes};
}

static struct login_step refused(struct buffer *output, const char *line, size_t consumed_bytes) {
	reply_line(output, line);
	return answered(consumed_bytes);
}

// The key, the flags and the exptime of the `set` mean nothing.
static bool read_set_length(struct span line, uint64_t *length) {
	struct span words[5];
	line.length -= line.length > 0 && line.data[line.length - 1] == '\r';
	return span_take_words(&line, words, ARRAY_LENGTH(words)) == ARRAY_LENGTH(words) &&
	       span_equal(words[0], SPAN("set")) && span_to_unsigned(words[4], length);
}

static struct login_step read_text(struct span input, struct buffer *output) {
	const char *end = memchr(input.data, '\n', MIN(input.length, TEXT_LINE_LIMIT_BYTES));
	if (end == NULL)
		return input.length < TEXT_LINE_LIMIT_BYTES ? NEEDS_INPUT : CLOSED;
	size_t line_bytes = (size_t)(end - input.data) + 1;
	uint64_t length;
	if (!read_set_length((struct span){input.data, line_bytes - 1}, &length))
		return refused(output, LOGIN_DEMAND, line_bytes);
	if (length > LOGIN_LIMIT_BYTES - line_bytes - 2) {
		reply_line(output, "CLIENT_ERROR auth token too long");
		return CLOSED;
	}
	size_t request_bytes = line_bytes + length + 2;
	if (input.length < request_bytes)
		return NEEDS_INPUT;
	struct span token = {input.data + line_bytes, length};
	if (memcmp(token.data + length, "\r\n", 2) != 0)
		return refused(output, "CLIENT_ERROR bad command line termination", request_bytes);
	if (memchr(token.data, ' ', length) == NULL)
		return refused(output, "CLIENT_ERROR bad authentication token format",
			       request_bytes);
	struct span user = span_take_until(&token, SPAN(" "));
	return (struct login_step){SESSION_PAUSED, request_bytes, true, user, token};
}

// RFC 4616: whom to act for, the user and the password, with NULs between them. All users may do
// the same, so the first does not matter. Any other request is an attempt with nothing.
static struct login_step read_plain(const struct binary_request *request, struct span input) {
	struct login_step step = {SESSION_PAUSED, request->head_bytes + request->value_bytes, true,
				  SPAN(""), SPAN("")};
	struct span mechanism = {input.data + sizeof(struct binary_header),
				 request->head_bytes - sizeof(struct binary_header)};
	if (request->opcode != OPCODE_SASL_AUTH || !span_equal_caseless(mechanism, MECHANISM))
		return step;
	step.password = (struct span){input.data + request->head_bytes, request->value_bytes};
	span_take_until(&step.password, SPAN("\0"));
	step.user = span_take_until(&step.password, SPAN("\0"));
	return step;
}

static struct login_step read_binary(bool has_sasl, struct span input, struct buffer *output) {
	struct binary_request request;
	if (input.length < sizeof(struct binary_header))
		return NEEDS_INPUT;
	bool is_sound = binary_parse(input, &request) != PARSE_OVERSIZE;
	bool is_sasl = has_sasl && request.opcode >= OPCODE_SASL_LIST_MECHANISMS &&
		       request.opcode <= OPCODE_SASL_STEP;
	size_t request_bytes = request.head_bytes + request.value_bytes;
	if (!is_sound || request_bytes > LOGIN_LIMIT_BYTES ||
	    (!is_sasl && request.command != COMMAND_VERSION)) {
		binary_append_error(output, &request, BINARY_FORBIDDEN, NULL);
		return CLOSED;
	}
	if (input.length < request_bytes)
		return NEEDS_INPUT;
	if (is_sasl && request.opcode != OPCODE_SASL_LIST_MECHANISMS)
		return read_plain(&request, input);
	binary_append_success(output, &request, 0, is_sasl ? MECHANISM : SPAN(PROTOCOL_VERSION));
	return answered(request_bytes);
}

static bool is_binary(struct span input) {
	return (uint8_t)input.data[0] == BINARY_REQUEST_MAGIC;
}

struct login_step login_read(const struct serving_settings *settings, struct span input,
			     struct buffer *output) {
	if (input.length == 0)
		return NEEDS_INPUT;
	if (settings->protocol == (is_binary(input) ? PROTOCOL_ASCII : PROTOCOL_BINARY))
		return CLOSED;
	return is_binary(input) ? read_binary(settings->security.sasl, input, output)
				: read_text(input, output);
}

void login_answer(struct span input, bool is_right, struct buffer *output) {
	if (!is_binary(input))
		return reply_line(output,
				  is_right ? LOGIN_SUCCESS : "CLIENT_ERROR authentication failure");
	struct binary_request request;
	binary_parse(input, &request);
	if (is_right)
		binary_append_success(output, &request, 0, SPAN("Authenticated"));
	else
		binary_append_error(output, &request, BINARY_FORBIDDEN, NULL);
}
