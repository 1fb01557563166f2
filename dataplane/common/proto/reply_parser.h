// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Parses a server's replies in the text protocol: the classic commands, the meta commands and
// mcrouter's leases. It knows nothing of sockets and copies nothing: each span points into the
// input. Every client in the project uses it.

#pragma once

#include "common/base/span.h"

enum reply_progress {
	REPLY_COMPLETE,
	REPLY_INCOMPLETE, // more bytes may complete it
	REPLY_MALFORMED,
};

// Named after the reply's first word.
enum __attribute__((packed)) reply_type {
	// A data block follows the line of these three.
	REPLY_VALUE, // VALUE KEY FLAGS LENGTH [CAS]
	REPLY_LVALUE, // LVALUE KEY TOKEN FLAGS LENGTH: a miss of lease-get
	REPLY_META_VALUE, // VA LENGTH FLAG...

	REPLY_META_HEADER, // HD FLAG...
	REPLY_META_MISS, // EN FLAG...
	REPLY_NOOP, // MN
	REPLY_END,
	REPLY_STORED,
	REPLY_NOT_STORED, // also NS and STALE_STORED
	REPLY_EXISTS, // also EX
	REPLY_NOT_FOUND, // also NF
	REPLY_DELETED,
	REPLY_TOUCHED,
	REPLY_NUMBER, // the whole line, which answers incr or decr
	REPLY_META_DEBUG, // ME KEY ...
	REPLY_OK,
	REPLY_VERSION,
	REPLY_SERVER_ERROR, // also END_PARTIAL, which ends a reply that was cut short for UDP
	REPLY_CLIENT_ERROR, // also ERROR
};

// Whatever a reply does not hold is zero.
struct parsed_reply {
	struct span line; // without its CRLF
	struct span key;
	struct span data;
	uint64_t flags; // the client's, stored with the value
	uint64_t cas; // of LVALUE, the lease token
	uint64_t version; // meta's V, a memlane extension
	uint32_t ttl_s; // meta's t. 0 means no expiry, so a value in its last second has 1.
	enum reply_type type;
	bool won_lease; // meta's W, or LVALUE with a token
	bool lease_is_taken; // meta's Z, or LVALUE that says to wait: another client has the lease
	bool is_stale; // meta's X, or LVALUE with data
};

// Takes one reply, with its data block, from the front of `input`. The END after a get's values is
// a reply of its own. `input` moves only if the result is REPLY_COMPLETE.
enum reply_progress reply_parse(struct span *input, struct parsed_reply *reply);

// The same for the whole reply to a command with one key: it also takes the END that follows VALUE
// or LVALUE.
enum reply_progress reply_parse_single(struct span *input, struct parsed_reply *reply);

// Takes one line, for replies of other kinds, such as that to `stats`. `line` excludes the CRLF.
// A line that does not end within `limit_bytes` is malformed.
enum reply_progress reply_parse_line(struct span *input, size_t limit_bytes, struct span *line);

// Whether reply_parse() would call the line REPLY_SERVER_ERROR or REPLY_CLIENT_ERROR.
bool reply_line_is_error(struct span line);
