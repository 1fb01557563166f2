// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Turns a burst of Ethernet frames into replies. This is all that an lcore does between receiving
// and sending, and it knows nothing of DPDK. Any bytes may come in (invariant 5).

#pragma once

#include "store/reader.h"
#include "udp/gate.h"
#include "udp/packet.h"

#define BURST_FRAMES 32
// Every frame's memory is at least this long, so that a reply of one datagram can take its place.
#define FRAME_ROOM_BYTES (PACKET_HEADERS_LIMIT_BYTES + FRAME_LIMIT_BYTES)

// What all the lcores of a port share. It does not change once they run.
struct udp_service {
	struct udp_gate gate;
	struct network_list addresses;
	uint16_t port; // in network order
	struct ether_addr mac;
	uint64_t silence_limit_ms;
};

struct frame {
	char *data;
	size_t length;
};

// A reply of several datagrams. It is valid only during the call that is given it.
struct long_reply {
	const struct packet *request;
	uint16_t request_id;
	struct span text;
};

// Sends a long reply, and counts its request as answered or dropped.
typedef void long_reply_sender(void *context, const struct long_reply *reply);

struct responder {
	struct udp_service *service;
	struct reader reader;
	struct buffer scratch; // fixed, and as long as the longest reply
	long_reply_sender *send_long_reply;
	void *context;
};

// Each frame comes back as its own reply, whose request the caller counts as answered or dropped,
// or with the length 0 if its request has been counted. The caller is an online RCU reader.
void responder_serve(struct responder *responder, struct frame *frames, size_t count);

// Writes one frame of a long reply, and returns its length.
size_t long_reply_write(const struct long_reply *reply, uint16_t sequence, char *frame);
