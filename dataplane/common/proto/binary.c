// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "common/proto/binary.h"

#include <endian.h>

#define BODY_LIMIT_BYTES GIBIBYTE

struct opcode_row {
	enum command command;
	unsigned traits;
};

#define PLAIN TRAIT_KNOWN
#define QUIET (TRAIT_KNOWN | TRAIT_QUIET)

// Each opcode, as the text command that does the same.
static const struct opcode_row opcode_table[UINT8_MAX + 1] = {
	[0x00] = {COMMAND_GET, PLAIN},
	[0x01] = {COMMAND_SET, PLAIN},
	[0x02] = {COMMAND_ADD, PLAIN},
	[0x03] = {COMMAND_REPLACE, PLAIN},
	[0x04] = {COMMAND_DELETE, PLAIN},
	[0x05] = {COMMAND_INCR, PLAIN},
	[0x06] = {COMMAND_DECR, PLAIN},
	[0x07] = {COMMAND_QUIT, PLAIN},
	[0x08] = {COMMAND_FLUSH_ALL, PLAIN},
	[0x09] = {COMMAND_GET, QUIET},
	[0x0a] = {COMMAND_META_NOOP, PLAIN},
	[0x0b] = {COMMAND_VERSION, PLAIN},
	[0x0c] = {COMMAND_GET, PLAIN | TRAIT_ECHOES_KEY},
	[0x0d] = {COMMAND_GET, QUIET | TRAIT_ECHOES_KEY},
	[0x0e] = {COMMAND_APPEND, PLAIN},
	[0x0f] = {COMMAND_PREPEND, PLAIN},
	[0x10] = {COMMAND_STATS, PLAIN},
	[0x11] = {COMMAND_SET, QUIET},
	[0x12] = {COMMAND_ADD, QUIET},
	[0x13] = {COMMAND_REPLACE, QUIET},
	[0x14] = {COMMAND_DELETE, QUIET},
	[0x15] = {COMMAND_INCR, QUIET},
	[0x16] = {COMMAND_DECR, QUIET},
	[0x17] = {COMMAND_QUIT, QUIET},
	[0x18] = {COMMAND_FLUSH_ALL, QUIET},
	[0x19] = {COMMAND_APPEND, QUIET},
	[0x1a] = {COMMAND_PREPEND, QUIET},
	[0x1c] = {COMMAND_TOUCH, PLAIN},
	[0x1d] = {COMMAND_GAT, PLAIN},
	[0x1e] = {COMMAND_GAT, QUIET},
	[0x23] = {COMMAND_GAT, PLAIN | TRAIT_ECHOES_KEY},
	[0x24] = {COMMAND_GAT, QUIET | TRAIT_ECHOES_KEY},
};

static const uint8_t extras_bytes_of[COMMAND_UNKNOWN] = {
	[COMMAND_SET] = 8,   [COMMAND_ADD] = 8,   [COMMAND_REPLACE] = 8, // flags, exptime
	[COMMAND_INCR] = 20, [COMMAND_DECR] = 20, // delta, initial value, exptime
	[COMMAND_TOUCH] = 4, [COMMAND_GAT] = 4,   [COMMAND_FLUSH_ALL] = 4, // exptime
};

static bool header_fits_command(const struct binary_header *header,
				const struct binary_request *request) {
	const struct command_row *row = &command_table[request->command];
	bool extras_fit = header->extras_bytes == extras_bytes_of[request->command] ||
			  (request->command == COMMAND_FLUSH_ALL && header->extras_bytes == 0);
	bool key_fits = (header->key_bytes > 0) == (row->syntax != SYNTAX_WORDS) ||
			request->command == COMMAND_STATS;
	return extras_fit && key_fits && (request->value_bytes == 0 || row->length_word != 0);
}

static enum parse_status binary_fail(struct binary_request *request, enum binary_status error,
				     enum parse_status status) {
	request->error = error;
	return status;
}

// An unknown opcode can be skipped. After any other fault the lengths cannot be trusted, so it is
// PARSE_OVERSIZE, and the connection is closed.
static enum parse_status binary_check(const struct binary_header *header,
				      struct binary_request *request) {
	size_t key_bytes = be16toh(header->key_bytes);
	size_t body_bytes = be32toh(header->body_bytes);
	if (header->magic != BINARY_REQUEST_MAGIC)
		return PARSE_OVERSIZE;
	if (header->extras_bytes + key_bytes > body_bytes)
		return binary_fail(request, BINARY_UNKNOWN_COMMAND, PARSE_OVERSIZE);
	if (body_bytes > BODY_LIMIT_BYTES || key_bytes > KEY_LIMIT_BYTES)
		return binary_fail(request, BINARY_INVALID, PARSE_OVERSIZE);
	request->head_bytes = sizeof(*header) + header->extras_bytes + key_bytes;
	request->value_bytes = body_bytes - header->extras_bytes - key_bytes;
	if (request->command == COMMAND_UNKNOWN)
		return binary_fail(request, BINARY_UNKNOWN_COMMAND, PARSE_INVALID);
	if (!header_fits_command(header, request))
		return binary_fail(request, BINARY_INVALID, PARSE_OVERSIZE);
	return PARSE_OK;
}

enum parse_status binary_parse(struct span input, struct binary_request *request) {
	struct binary_header header;
	if (input.length < sizeof(header))
		return PARSE_INCOMPLETE;
	memcpy(&header, input.data, sizeof(header));
	struct opcode_row row = opcode_table[header.opcode];
	*request = (struct binary_request){
		.command = row.traits & TRAIT_KNOWN ? row.command : COMMAND_UNKNOWN,
		.traits = row.traits,
		.opcode = header.opcode,
		.opaque = header.opaque,
		.cas = be64toh(header.cas),
	};
	enum parse_status status = binary_check(&header, request);
	if (status != PARSE_OK)
		return status;
	if (input.length < request->head_bytes)
		return PARSE_INCOMPLETE;
	request->extras = (struct span){input.data + sizeof(header), header.extras_bytes};
	request->key = (struct span){request->extras.data + header.extras_bytes,
				     be16toh(header.key_bytes)};
	return PARSE_OK;
}

uint64_t binary_extra(const struct binary_request *request, size_t offset, size_t width) {
	uint64_t number = 0;
	for (size_t i = 0; i < width && offset + width <= request->extras.length; i++)
		number = number << 8 | (uint8_t)request->extras.data[offset + i];
	return number;
}

void binary_append_reply(struct buffer *output, const struct binary_request *request,
			 const struct binary_reply *reply) {
	size_t body_bytes =
		reply->extras.length + reply->key.length + reply->value.length + reply->later_bytes;
	struct binary_header header = {
		.magic = BINARY_REPLY_MAGIC,
		.opcode = request->opcode,
		.key_bytes = htobe16((uint16_t)reply->key.length),
		.extras_bytes = (uint8_t)reply->extras.length,
		.status = htobe16(reply->status),
		.body_bytes = htobe32((uint32_t)body_bytes),
		.opaque = request->opaque,
		.cas = htobe64(reply->cas),
	};
	buffer_append(output, (struct span){(const char *)&header, sizeof(header)});
	buffer_append(output, reply->extras);
	buffer_append(output, reply->key);
	buffer_append(output, reply->value);
}

void binary_append_error(struct buffer *output, const struct binary_request *request,
			 enum binary_status status, const char *text) {
	static const char *const usual_texts[] = {
		[BINARY_NOT_FOUND] = "Not found",
		[BINARY_EXISTS] = "Data exists for key.",
		[BINARY_TOO_LARGE] = "Too large.",
		[BINARY_INVALID] = "Invalid arguments",
		[BINARY_NOT_STORED] = "Not stored.",
		[BINARY_NOT_NUMERIC] = "Non-numeric server-side value for incr or decr",
		[BINARY_FORBIDDEN] = "Auth failure.",
		[BINARY_UNKNOWN_COMMAND] = "Unknown command",
		[BINARY_NO_MEMORY] = "Out of memory",
		[BINARY_TEMPORARY_FAILURE] = "Temporary failure",
	};
	struct span value = span_of(text != NULL ? text : usual_texts[status]);
	binary_append_reply(output, request,
			    &(struct binary_reply){.status = status, .value = value});
}

void binary_append_success(struct buffer *output, const struct binary_request *request,
			   uint64_t cas, struct span value) {
	if (!(request->traits & TRAIT_QUIET))
		binary_append_reply(output, request,
				    &(struct binary_reply){.cas = cas, .value = value});
}

void binary_append_hit(struct buffer *output, const struct binary_request *request, uint64_t cas,
		       uint64_t flags, size_t value_bytes) {
	uint32_t low_flags = htobe32((uint32_t)flags);
	struct binary_reply reply = {
		.cas = cas,
		.extras = {(const char *)&low_flags, sizeof(low_flags)},
		.key = request->traits & TRAIT_ECHOES_KEY ? request->key : SPAN(""),
		.later_bytes = value_bytes,
	};
	binary_append_reply(output, request, &reply);
}

void binary_append_miss(struct buffer *output, const struct binary_request *request) {
	if (request->traits & TRAIT_QUIET)
		return;
	struct binary_reply reply = {.status = BINARY_NOT_FOUND, .key = request->key};
	if (request->traits & TRAIT_ECHOES_KEY)
		binary_append_reply(output, request, &reply);
	else
		binary_append_error(output, request, BINARY_NOT_FOUND, NULL);
}
