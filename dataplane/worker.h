// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// The loop that serves one CPU's queues.

#pragma once

#include "tx_buffer.h"
#include "udp/shedder.h"

// One pair of queues, as its lcore sees it.
struct duty {
	struct port_queue queue;
	const struct border *border; // NULL if every frame is the responder's
	struct udp_service *_Atomic service; // writer: the main thread, under RCU
	bool pumps; // it also carries the frames of the port's exception port
	struct shedder shedder; // used only if the port has an exception port
	uint16_t port;
	uint16_t number;
};

// Writer of every field: the main thread before the launch and the lcore after it, unless another
// is named.
struct lcore {
	alignas(CACHE_LINE_BYTES) struct responder responder;
	uint64_t idle_sleep_us; // the longest; 0 to spin
	uint64_t busy_cycles; // not yet counted
	_Atomic bool stopping; // writer: the main thread
	size_t duty_count;
	struct duty duties[LANE_QUEUE_LIMIT];
	struct outbox outbox;
	struct lane probe_lane; // takes the counts of the health check's gets, and is never read
};

// For rte_eal_remote_launch(). Its argument is a struct lcore whose responder has its reader and
// its scratch.
int lcore_run(void *argument);
