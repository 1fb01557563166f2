// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The path of nearly all traffic: a well-formed "get KEY" over IPv4 from an allowed source. It
// makes every check that the general path makes, and leaves to that path any frame that fails one.

#pragma once

#include "udp/responder.h"

#define EXPRESS_TEXT_OFFSET \
	(ETH_HLEN + sizeof(packet_ipv4) + sizeof(packet_udp) + DATAGRAM_HEADER_BYTES)

struct express_outcome {
	uint32_t answered; // bit N: frame N is now its reply, and is counted as responder_serve()
			   // says
	// Where a frame's value was too long for one packet, the item, already counted as a hit.
	const struct item *long_items[BURST_FRAMES];
};

// The responder's clock is fresh, and its store current.
void express_serve(struct responder *responder, struct frame *frames, size_t count,
		   struct express_outcome *outcome);
