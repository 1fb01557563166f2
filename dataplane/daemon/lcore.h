// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The loop that serves one pair of queues.

#pragma once

#include "port/port.h"
#include "udp/responder.h"

// Writer of every field: the main thread before the launch and the lcore after it, unless another
// is named.
struct lcore {
	alignas(CACHE_LINE_BYTES) struct responder responder;
	struct port_queue queue;
	uint64_t idle_sleep_us; // the longest; 0 to spin
	uint64_t busy_cycles; // not yet counted
	_Atomic bool stopping; // writer: the main thread
};

// For rte_eal_remote_launch(). Its argument is a struct lcore whose responder lacks only a sender.
int lcore_run(void *argument);
