// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What every part of udp/ works on: bursts of frames, the service that they are addressed to, and
// the lcore's responder.

#pragma once

#include "common/net/acl.h"
#include "common/net/path_mtu.h"

#define BURST_FRAMES 32
// An lcore that is behind answers several bursts together, since it then waits for memory less
// often (store/lookup.c).
#define SERVED_FRAMES (2 * BURST_FRAMES)
// The longest frame that may be a request. It is more than an mbuf holds at the greatest MTU.
#define FRAME_LIMIT_BYTES (16 * KIBIBYTE)
// Text is searched, summed and copied in whole blocks, which may reach this far past its end.
#define FRAME_SLACK_BYTES 32
// Every frame's memory is at least this long, so that a reply of one datagram can take its place.
#define FRAME_CAPACITY_BYTES (PACKET_HEADERS_LIMIT_BYTES + DATAGRAM_LIMIT_BYTES + FRAME_SLACK_BYTES)

// What all the lcores of a port share. The main thread does not change one that is in use: after a
// reload or a change of the network it publishes a new one, and waits for a grace period.
struct udp_service {
	struct udp_acl acl;
	struct network_list addresses;
	uint16_t port; // in network order
	uint16_t extra_ports; // how many of the ports after it are served too
	struct ether_addr mac;
	uint64_t silence_limit_ms; // the oldest heartbeat of the control plane at which we answer
	struct path_mtus mtus;
};

// `port` is in network order.
static inline bool service_has_port(const struct udp_service *service, uint16_t port) {
	return LIKELY(port == service->port) ||
	       (uint16_t)(ntohs(port) - ntohs(service->port)) <= service->extra_ports;
}

struct frame {
	char *data;
	size_t length;
};

// Whether memory of `room_bytes` will do for a frame of this length.
static inline bool frame_fits(size_t length, size_t room_bytes) {
	return room_bytes >= MAX(length + FRAME_SLACK_BYTES, FRAME_CAPACITY_BYTES) &&
	       length <= FRAME_LIMIT_BYTES;
}

struct long_reply;

// Sends a long reply, and counts its request as answered or dropped. The reply's memory is valid
// only during the call.
typedef void long_reply_sender(void *context, const struct long_reply *reply);

// One for each lcore, which is its only writer.
struct responder {
	struct udp_service *service;
	struct reader reader;
	struct responder_memory *memory; // see stages.h
	bool burst_is_verified; // the NIC has found all its checksums right
	long_reply_sender *send_long_reply;
	void *context;
};
