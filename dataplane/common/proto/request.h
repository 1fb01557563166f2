// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The parser of text and meta command lines. It copies nothing: a request points into its input.

#pragma once

#include "common/proto/command.h"
#include "common/store/bounds.h"

// Lengths include the line's end. The longer limit holds 30,000 keys of the greatest length.
#define LINE_LIMIT_BYTES (8 * KIBIBYTE)
#define KEYS_LINE_LIMIT_BYTES (8 * MEBIBYTE)
#define ERROR_BAD_FORMAT "CLIENT_ERROR bad command line format"
#define ERROR_BAD_EXPTIME "CLIENT_ERROR invalid exptime argument"
#define ERROR_BAD_DELTA "CLIENT_ERROR invalid numeric delta argument"
#define ERROR_BAD_DELETE "CLIENT_ERROR usage: delete KEY [SECONDS] [noreply]"
#define ERROR_BAD_CHUNK "CLIENT_ERROR bad data chunk"
#define ERROR_NOT_NUMERIC "CLIENT_ERROR cannot increment or decrement non-numeric value"
#define ERROR_FLUSH_DISABLED "CLIENT_ERROR flush_all not allowed"
#define ERROR_TOO_LARGE "SERVER_ERROR object too large for cache"
#define ERROR_NO_MEMORY "SERVER_ERROR out of memory storing object"
#define ERROR_NO_BUFFER "SERVER_ERROR out of memory reading request"

enum parse_status {
	PARSE_OK,
	PARSE_INCOMPLETE, // more input may complete it
	PARSE_INVALID, // answer with the error, skip the request and go on
	PARSE_OVERSIZE, // too long, or no end can be trusted: answer with the error and close
};

struct request {
	enum command command;
	struct span key; // the first, if the command takes any
	struct span arguments; // what follows `key`, or else the name; without noreply
	int32_t exptime; // of gat and gats
	bool noreply;
	size_t line_bytes;
	size_t body_bytes; // the value that follows the line and its CRLF; 0 for none
	const char *error; // the reply to a bad request, without CRLF; NULL with PARSE_OK
};

// A value that follows a request's line or head.
struct incoming_value {
	size_t offset; // from the request's start
	size_t length;
	size_t request_bytes; // of the whole request
	bool replaces; // the old value must go even if this one is refused
};

static inline struct incoming_value text_incoming_value(const struct request *request,
							bool replaces) {
	return (struct incoming_value){
		.offset = request->line_bytes,
		.length = request->body_bytes - 2,
		.request_bytes = request->line_bytes + request->body_bytes,
		.replaces = replaces,
	};
}

// COMMAND_UNKNOWN has a row too.
extern const struct command_row command_table[COMMAND_UNKNOWN + 1];

enum command command_find(struct span name);

// Parses the line at the front of `input`, and checks the length of every key in it. The first
// `searched_bytes` are known to hold no line end.
enum parse_status request_parse_from(struct span input, size_t searched_bytes,
				     struct request *request);

static inline enum parse_status request_parse(struct span input, struct request *request) {
	return request_parse_from(input, 0, request);
}

// All the keys of a get, gets, gat or gats, with no space at either end.
static inline struct span request_keys(const struct request *request) {
	return (struct span){request->key.data, request->key.length + request->arguments.length};
}

// Reads decimal digits, which may follow a plus sign.
bool request_read_number(struct span word, uint64_t *number);

// Reads an exptime as memcached does: a signed number, cut to 32 bits.
bool request_read_exptime(struct span word, int32_t *exptime);

// What a storage command gives after its key: [TOKEN] FLAGS EXPTIME LENGTH [CAS|V<n> E<n>].
struct storage_line {
	uint64_t lease_token, flags, cas, version;
	uint64_t chosen_cas; // of a lease-set, as meta's E; 0 for none
	int32_t exptime;
	bool has_version; // only lease-set may have one
};

bool request_read_storage_line(const struct request *request, struct storage_line *line);

// Reads what may follow the key of a delete. 0 seconds is no hold-off.
bool request_read_holdoff(const struct request *request, int32_t *exptime);

// For a request at the front of `input` that is PARSE_INVALID. A web page can make a browser post
// to any port. Its connection must be closed at the HTTP request line, or the lines of the post's
// body would be run as commands.
bool request_is_http(const struct request *request, struct span input);

// The error for a command that may not come by UDP, or NULL if it may.
static inline const char *udp_refusal(enum access access, bool writes_are_allowed) {
	if (access == ACCESS_WRITE && !writes_are_allowed)
		return "CLIENT_ERROR writes over UDP are off: use TCP, or start with --udp-writes";
	return access == ACCESS_STREAM ? "CLIENT_ERROR this command needs TCP" : NULL;
}

// Every request starts with a small letter or the binary protocol's magic, and no reply does.
// A datagram that fails this test gets no answer, or a forged source address could make two
// servers answer each other's replies for ever.
static inline bool request_may_start(struct span input) {
	return input.length > 0 &&
	       ((input.data[0] >= 'a' && input.data[0] <= 'z') || input.data[0] == '\x80');
}
