// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memcached's UDP framing. A request is one datagram. A reply is cut at any byte into datagrams
// that are numbered as one message, however many keys it covers.

#pragma once

#include "common/base/macros.h"
#include "common/base/span.h"

#include <endian.h>

#define DATAGRAM_HEADER_BYTES 8
#define DATAGRAM_LIMIT_BYTES 1400
#define DATAGRAM_BODY_BYTES (DATAGRAM_LIMIT_BYTES - DATAGRAM_HEADER_BYTES)

// In host order. On the wire the fields are big-endian, and a reserved one follows them.
struct datagram_header {
	uint16_t request_id;
	uint16_t sequence;
	uint16_t total;
};

static inline struct datagram_header datagram_header_read(const char *datagram) {
	uint64_t word;
	memcpy(&word, datagram, sizeof(word));
	word = be64toh(word);
	return (struct datagram_header){word >> 48, word >> 32, word >> 16};
}

static inline void datagram_header_write(char *datagram, struct datagram_header header) {
	uint64_t word = htobe64((uint64_t)header.request_id << 48 |
				(uint64_t)header.sequence << 32 | (uint64_t)header.total << 16);
	memcpy(datagram, &word, sizeof(word));
}

// How many datagrams a reply takes. An empty one takes none.
static inline uint16_t datagram_count(size_t reply_bytes) {
	return (uint16_t)howmany(reply_bytes, DATAGRAM_BODY_BYTES);
}

// The part of a reply that follows the header with this sequence number.
static inline struct span datagram_body(struct span reply, uint16_t sequence) {
	struct span rest = span_skip(reply, (size_t)sequence * DATAGRAM_BODY_BYTES);
	return (struct span){rest.data, MIN(rest.length, DATAGRAM_BODY_BYTES)};
}
