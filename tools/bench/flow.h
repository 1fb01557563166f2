// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load's datagrams as Ethernet frames, from a run of source ports to one server.

#pragma once

#include "bench/datagram.h"
#include "bench/settings.h"
#include "common/net/packet.h"

#define FLOW_FRAME_BYTES (PACKET_HEADERS_LIMIT_BYTES + DATAGRAM_LIMIT_BYTES)

struct flow {
	struct endpoint source, target;
	uint16_t port_count; // from the source's on
	uint16_t next_port;
	// Where sizes are fixed, every request is this frame but for its source port, id and
	// digits. They are 0 here, and `sum` is the checksum's sum without them.
	size_t mould_bytes;
	uint64_t sum;
	char mould[FLOW_FRAME_BYTES];
};

// Where no kernel shares the port, any source ports will do.
#define FLOW_FIRST_PORT 16384

struct endpoint endpoint_of(const struct sockaddr_storage *address);

// Reads the value of `option`.
int endpoint_parse_mac(struct endpoint *endpoint, const char *option, const char *text,
		       struct error *error);

// Sets the target from --target or --server and from --target-mac, and the source from any
// --address.
int flow_aim(struct flow *flow, const struct bench_settings *settings, struct error *error);

// Call it once the endpoints are set, and again for a load of another shape.
void flow_prepare(struct flow *flow, const struct load *load);

// Issues `count` requests, LOAD_BURST at most, into frames of FLOW_FRAME_BYTES.
void flow_issue(struct flow *flow, struct load *load, char *const *frames, size_t *lengths,
		unsigned count);

// A reply with a bad checksum is dropped, as a client's kernel would drop it.
void flow_take(const struct flow *flow, struct load *load, const struct span *frames,
	       unsigned count);
