// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Each load has a queue of the port and a run of source ports. RSS may bring its replies to another
// load's queue, and that load passes them on.

#pragma once

#include "bench/dpdk/link.h"
#include "bench/flow.h"

struct dpdk_transport {
	struct transport transport;
	struct dpdk_link *link;
	struct port_queue queue;
	struct rte_ring *inbox; // replies that other loads received; NULL for the only load
	struct flow flow;
	uint16_t built, sent; // of `requests`
	struct rte_mbuf *requests[LOAD_BURST];
} __rte_cache_aligned;

struct dpdk_link {
	struct port port;
	size_t count, open_count; // of `transports`
	struct dpdk_transport transports[CPU_LIST_LIMIT];
};

// The port closes with the last of them.
int dpdk_transports_open(const struct bench_settings *settings, struct transport **transports,
			 size_t count, struct error *error);

// The least that a client could do: send one ready get over and over, and count what comes back.
uint64_t dpdk_count_replies(struct transport *transport, struct load *load);
