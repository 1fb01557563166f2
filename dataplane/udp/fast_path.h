// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The path of nearly all traffic: a well-formed "get KEY" over IPv4 from an allowed source. Its
// reply overwrites it in its own frame. The fast path makes every check that the general path in
// responder.c makes, and leaves a frame that fails one untouched, for that path to answer or count.

#pragma once

#include "udp/service.h"

struct fast_path_outcome {
	uint32_t answered; // bit N is set if frame N now holds its reply
	// For a frame whose value was too long for one packet: the item, already counted as a hit.
	const struct item *long_items[BURST_FRAMES];
};

// The reader's clock is fresh. `verified`: the NIC has found all the burst's checksums right.
void fast_path_serve(const struct udp_service *service, struct reader *reader, bool verified,
		     struct frame *frames, size_t count, struct fast_path_outcome *outcome);
