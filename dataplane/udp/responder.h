// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Turns a burst of Ethernet frames into replies. This is all that an lcore does between receiving
// and sending, and it knows nothing of DPDK. Any bytes may come in (invariant 5).

#pragma once

#include "common/net/acl.h"
#include "common/net/path_mtu.h"
#include "common/store/reader.h"

#define BURST_FRAMES 32
// Every frame's memory is at least this long, so that a reply of one datagram can take its place.
#define FRAME_ROOM_BYTES (PACKET_HEADERS_LIMIT_BYTES + DATAGRAM_LIMIT_BYTES)

// What all the lcores of a port share. A reload or a change of the network replaces it whole.
struct udp_service {
	struct udp_acl acl;
	struct network_list addresses;
	uint16_t port; // in network order
	uint16_t extra_ports; // how many of the ports after it are served too
	struct ether_addr mac;
	bool nic_sums_replies; // so their UDP checksums may be left unmade
	uint64_t silence_limit_ms;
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

// A reply that may need several packets. It is valid only during the call that is given it.
struct long_reply {
	const struct packet *request;
	uint16_t request_id;
	struct span text;
	bool nic_sums;
	uint32_t mtu_bytes; // of the path to the client
};

// Sends a long reply, and counts its request as answered or dropped.
typedef void long_reply_sender(void *context, const struct long_reply *reply);

struct responder {
	struct udp_service *service;
	struct reader reader;
	struct buffer scratch; // fixed, and as long as the longest reply
	bool burst_is_verified; // the NIC has found all its checksums right
	long_reply_sender *send_long_reply;
	void *context;
};

// Each frame comes back as its own reply, whose request the caller counts as answered or dropped,
// or with the length 0 if its request has been counted. The caller is an online RCU reader.
void responder_serve(struct responder *responder, struct frame *frames, size_t count);

// How many frames a long reply takes: one for each datagram, or for each of its IP fragments.
size_t long_reply_frame_count(const struct long_reply *reply);

// Writes that many frames, each with FRAME_ROOM_BYTES, and sets their lengths. Each datagram that
// is cut into fragments takes the next number from `fragment_id`.
void long_reply_write(const struct long_reply *reply, uint32_t *fragment_id, struct frame *frames);
