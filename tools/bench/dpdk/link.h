// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-load's one port.

#pragma once

#include "bench/scenario.h"
#include "common/net/packet.h"
#include "port/port.h"

// On an interface, the port takes the UDP that is addressed to `port_count` ports from `own` on.
int link_open(struct port *port, const struct link_settings *settings, size_t queue_count,
	      const struct endpoint *own, unsigned port_count, struct error *error);

static inline struct span link_frame(const struct rte_mbuf *mbuf) {
	return (struct span){rte_pktmbuf_mtod(mbuf, const char *), mbuf->data_len};
}

static inline void link_set_length(struct rte_mbuf *mbuf, size_t length) {
	mbuf->pkt_len = mbuf->data_len = (uint16_t)length;
}

int dpdk_echo(struct bench *bench, struct span reply, struct error *error);
