// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#pragma once

#include "bench/dpdk/link.h"
#include "bench/flow.h"

struct dpdk_transport {
	struct transport transport;
	struct port port;
	struct flow flow;
	int placeholder; // on an interface, a socket that keeps others off the source port
	uint16_t built, sent; // of `requests`
	struct rte_mbuf *requests[LOAD_BURST];
};

int dpdk_transport_open(const struct bench_settings *settings, struct transport **transport,
			struct error *error);

// The least that a client could do: send one ready get over and over, and count what comes back.
uint64_t dpdk_count_replies(struct transport *transport, struct load *load);
