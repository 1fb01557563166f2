// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load's requests as a pcap file, in the one dialect that Pktgen reads: microseconds, Ethernet.

#pragma once

#include "bench/flow.h"

#include <stdio.h>

struct capture {
	struct flow flow;
	uint64_t packet_count;
	const uint16_t *ports; // the packets take these source ports in turn
	unsigned port_count;
	uint64_t frame_bytes; // of all that has been written
};

// The file's error indicator tells of a failure.
void capture_write(struct capture *capture, struct load *load, FILE *file);
