// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// What every part of udp/ works on: bursts of frames, and the service that they are addressed to.

#pragma once

#include "common/net/acl.h"
#include "common/net/path_mtu.h"

#define BURST_FRAMES 32
// Every frame's memory is at least this long, so that a reply of one datagram can take its place.
#define FRAME_CAPACITY_BYTES (PACKET_HEADERS_LIMIT_BYTES + DATAGRAM_LIMIT_BYTES)

// What all the lcores of a port share. The main thread does not change one that is in use: after a
// reload or a change of the network it publishes a new one, and waits for a grace period.
struct udp_service {
	struct udp_acl acl;
	struct network_list addresses;
	uint16_t port; // in network order
	uint16_t extra_ports; // how many of the ports after it are served too
	struct ether_addr mac;
	bool nic_sums_replies; // the NIC computes their UDP checksums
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
