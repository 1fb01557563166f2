// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One request datagram, and what has come back of its reply.
//
// memlane numbers a whole reply as one message. memcached makes a message of each key, all numbered
// from 0 under the same request id, so after a loss two values' datagrams can fit together. Pieces
// are therefore joined only where they must belong to one message:
//
//   - the request has one key; or
//   - the message starts with the answer to the `mn` that leads every other request. memcached
//     sends that answer alone.
//
// Once a server has been seen to split, each key is asked for with an mg that echoes it, and one
// whose answer takes several datagrams is asked for again by itself.

#pragma once

#include "common/net/datagram.h"
#include "libmemlane/transport/parts.h"

struct flight {
	TAILQ_ENTRY(flight) link;
	struct server *server;
	struct command_list commands; // those without an answer
	size_t key_count;
	bool as_meta, expects_split;
	int socket;
	uint16_t id;
	uint64_t deadline_ms;
	uint64_t window_shrinks;
	bool heard; // some datagram has come
	uint16_t total, received; // of a message in several pieces
	size_t message_bytes;
	char *pieces; // room for `total` bodies, and then a flag for each
};

// Takes up to `key_limit` of the server's waiting gets, and writes their request.
void flight_compose(struct flight *flight, size_t key_limit, struct buffer *request);

// Answers commands, or submits them afresh. The flight is over when it has none left.
void flight_accept(struct flight *flight, struct datagram_header header, struct span body);

void flight_turn_to_tcp(struct flight *flight);
