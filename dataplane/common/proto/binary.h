// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The binary protocol on the wire: its opcodes, the parser of requests and the header of replies.

#pragma once

#include "common/base/buffer.h"
#include "common/proto/request.h"

#define BINARY_REQUEST_MAGIC 0x80
#define BINARY_REPLY_MAGIC 0x81
// As the exptime of an increment: fail on a miss rather than store the initial value.
#define EXPTIME_DO_NOT_CREATE UINT32_MAX

// On the wire, numbers are big-endian.
struct binary_header {
	uint8_t magic;
	uint8_t opcode;
	uint16_t key_bytes;
	uint8_t extras_bytes;
	uint8_t data_type;
	uint16_t status;
	uint32_t body_bytes; // extras, key and value
	uint32_t opaque;
	uint64_t cas;
};

enum binary_status {
	BINARY_OK = 0x00,
	BINARY_NOT_FOUND = 0x01,
	BINARY_EXISTS = 0x02,
	BINARY_TOO_LARGE = 0x03,
	BINARY_INVALID = 0x04,
	BINARY_NOT_STORED = 0x05,
	BINARY_NOT_NUMERIC = 0x06,
	BINARY_FORBIDDEN = 0x20,
	BINARY_UNKNOWN_COMMAND = 0x81,
	BINARY_NO_MEMORY = 0x82,
	BINARY_TEMPORARY_FAILURE = 0x86,
};

enum binary_trait {
	TRAIT_KNOWN = 1 << 0,
	TRAIT_QUIET = 1 << 1, // no reply to a get's miss, or to another command's success
	TRAIT_ECHOES_KEY = 1 << 2,
};

struct binary_request {
	enum command command; // the text command that does the same
	unsigned traits;
	uint8_t opcode;
	uint32_t opaque; // as on the wire
	uint64_t cas;
	struct span extras;
	struct span key;
	size_t head_bytes; // the header, the extras and the key
	size_t value_bytes; // they follow the head, and need not have arrived
	enum binary_status error; // BINARY_OK with PARSE_OVERSIZE: close without a reply
};

// Parses the head of the request at the front of `input`.
enum parse_status binary_parse(struct span input, struct binary_request *request);

static inline struct incoming_value binary_incoming_value(const struct binary_request *request) {
	return (struct incoming_value){
		.offset = request->head_bytes,
		.length = request->value_bytes,
		.request_bytes = request->head_bytes + request->value_bytes,
		.replaces = request->command == COMMAND_SET,
	};
}

// The big-endian number at `offset` in the extras, or 0 if they are too short to hold it.
uint64_t binary_extra(const struct binary_request *request, size_t offset, size_t width);

struct binary_reply {
	enum binary_status status;
	uint64_t cas;
	struct span extras;
	struct span key;
	struct span value;
	size_t later_bytes; // more of the value, which the caller appends
};

void binary_append_reply(struct buffer *output, const struct binary_request *request,
			 const struct binary_reply *reply);

// `text` may be NULL for the status's usual words.
void binary_append_error(struct buffer *output, const struct binary_request *request,
			 enum binary_status status, const char *text);

// These heed the request's traits. A hit's value is left to the caller, who gives its length.
void binary_append_success(struct buffer *output, const struct binary_request *request,
			   uint64_t cas, struct span value);
void binary_append_hit(struct buffer *output, const struct binary_request *request, uint64_t cas,
		       uint64_t flags, size_t value_bytes);
void binary_append_miss(struct buffer *output, const struct binary_request *request);
