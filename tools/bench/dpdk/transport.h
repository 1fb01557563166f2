// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-load's one DPDK port, and the transport that carries a load over a queue of it.

#pragma once

#include "bench/scenario.h"
#include "port/port.h"

// Starts DPDK and opens the port. On an interface that the kernel shares, the port takes the UDP
// that is addressed to `own`, on any of `port_count` UDP ports from own->port upwards.
int dpdk_port_open(struct port *port, const struct dpdk_settings *settings, size_t queue_count,
		   const struct endpoint *own, unsigned port_count, struct error *error);

// Opens the port with a queue for each transport. The port closes with the last of them.
int dpdk_transports_open(const struct bench_settings *settings, struct transport **transports,
			 size_t count, struct error *error);

// For --unchecked: sends one get over and over, and only counts what comes back. A load that checks
// its replies is slower than the echo server, so it could not find the link's limit.
uint64_t dpdk_count_replies(struct transport *transport, struct load *load);

static inline struct span mbuf_frame(const struct rte_mbuf *mbuf) {
	return (struct span){rte_pktmbuf_mtod(mbuf, const char *), mbuf->data_len};
}

static inline void mbuf_set_length(struct rte_mbuf *mbuf, size_t length) {
	mbuf->pkt_len = mbuf->data_len = (uint16_t)length;
}
