// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// One request datagram with gets, and the reassembly of its reply.
//
// memlane numbers a whole reply as one message. memcached makes a message of each key, all numbered
// from 0 under the same request id, so after a loss the datagrams of two values can seem to fit
// together. Datagrams are therefore joined only where they must belong to one message:
//
//   - the request has one key; or
//   - the message starts with the answer to the `mn` that opens every request of several keys.
//     memcached sends that answer as a message of its own.
//
// Once a server has been seen to split its replies, each key is asked for with an mg that echoes
// it, and a key whose answer takes several datagrams is asked for again by itself.

#pragma once

#include "common/net/datagram.h"
#include "libmemlane/transport/server.h"

struct udp_request {
	struct server *server;
	struct command_list commands; // those without an answer
	size_t key_count;
	bool as_meta; // it asks with mg, not with get
	bool details, with_cas; // one of its gets wants that
	bool expects_split; // it was made for a server that splits its replies
	bool heard; // some datagram of the reply has come

	// For a message of several datagrams.
	uint16_t total, received;
	size_t message_bytes;
	char *message; // space for `total` bodies, and then for each a flag that it has come

	// udp_gets.c writes these.
	TAILQ_ENTRY(udp_request) link;
	int socket;
	uint16_t id;
	uint64_t deadline_ms;
	uint64_t window_shrinks; // the window's count as the request left
};

// Takes up to `key_limit` gets from the server's udp_queue, and writes the request's text.
void udp_request_compose(struct udp_request *request, size_t key_limit, struct buffer *text);

// Takes a datagram of the reply, and answers commands or queues them afresh. The request is over
// when it has no commands left.
void udp_request_accept(struct udp_request *request, struct datagram_header header,
			struct span body);

// Gives up on UDP for the commands that have no answer yet.
void udp_request_move_to_tcp(struct udp_request *request, const char *cause);
