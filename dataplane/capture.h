// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A bounded recording of what the ports receive and send, which tcpdump cannot see. It hangs on
// DPDK's burst callbacks, so that it costs nothing while it is off.

#pragma once

#include "ports.h"

#include <limits.h>

#define CAPTURE_SNAP_BYTES 256

struct captured_frame {
	uint64_t time_ns;
	uint32_t length;
	char bytes[CAPTURE_SNAP_BYTES];
};

// Zero it to start. Writer: the main thread, but for `taken` and the frames, which lcores claim
// through it.
struct capture {
	struct captured_frame *frames; // NULL while nothing is being recorded
	size_t limit;
	_Atomic size_t taken;
	uint64_t deadline_ms;
	char path[PATH_MAX];
	const struct rte_eth_rxtx_callback *hooks[PORT_LIMIT][PORT_QUEUE_LIMIT][2];
};

// These log their own failures.
void capture_start(struct capture *capture, const struct harbor *harbor,
		   const struct polling_settings *settings);

// Ends a capture that is full or has had its time, and writes the file.
void capture_tick(struct capture *capture, const struct harbor *harbor);
