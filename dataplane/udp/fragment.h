// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// IP fragments of our own datagrams, for a path with a small MTU. Shorter datagrams would not do:
// libmemlane finds a datagram's place in its reply by multiplying its number by the usual length.

#pragma once

#include "common/net/packet.h"

// How to cut one datagram.
struct fragmentation {
	bool is_ipv4;
	uint32_t mtu_bytes; // no less than the family's least
	uint32_t id; // the same in each fragment, and different from recent datagrams'
};

// How many packets carry a UDP payload of this length: 1 if it needs no fragments.
size_t fragment_count(const struct fragmentation *plan, size_t payload_bytes);

// Writes one of the fragments of `whole`, a frame from packet_seal() that needs several. Returns
// its length.
size_t fragment_write(const struct fragmentation *plan, struct span whole, size_t position,
		      char *frame);
