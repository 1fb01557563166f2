// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A flow carries a load's datagrams as whole Ethernet frames, from a range of source ports to one
// server. It serves where no kernel adds the headers: on a DPDK port, and in a pcap file.

#pragma once

#include "bench/load/load.h"
#include "common/net/packet.h"

#define FLOW_FRAME_BYTES (PACKET_HEADERS_LIMIT_BYTES + DATAGRAM_LIMIT_BYTES)
// Source ports start here, well below those that Linux gives to its own clients.
#define FLOW_FIRST_PORT 16384

struct flow {
	struct endpoint source, target;
	uint16_t port_count; // source ports, from source.port upwards
	uint16_t next_port; // counted from source.port
	// Where sizes are fixed, requests differ only in their source port, id and key digits. The
	// template has zeros in those places, and `sum` is its part of the UDP checksum.
	size_t template_bytes; // 0 if there is no template
	uint64_t sum;
	char frame_template[FLOW_FRAME_BYTES];
};

// Builds the template. Call it once the endpoints are set, and again for a load with another plan.
void flow_prepare(struct flow *flow, const struct load *load);

// Issues `count` requests, LOAD_BURST at most, into frames of FLOW_FRAME_BYTES.
void flow_issue(struct flow *flow, struct load *load, char *const *frames, size_t *lengths,
		unsigned count);

// Hands received frames to the load. One with a bad checksum is dropped, as a kernel would drop it.
void flow_take(const struct flow *flow, struct load *load, const struct span *frames,
	       unsigned count);
