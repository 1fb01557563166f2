// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-load's one port, which it polls from its main thread. Pin that with taskset.

#pragma once

#include "bench/scenario.h"
#include "port/port.h"
#include "udp/packet.h"

// On an interface, the port takes the UDP that is addressed to `own`.
int link_open(struct port *port, const struct link_settings *settings, const struct endpoint *own,
	      struct error *error);

static inline struct span link_frame(const struct rte_mbuf *mbuf) {
	return (struct span){rte_pktmbuf_mtod(mbuf, const char *), mbuf->data_len};
}

static inline void link_set_length(struct rte_mbuf *mbuf, size_t length) {
	mbuf->pkt_len = mbuf->data_len = (uint16_t)length;
}

int dpdk_echo(struct bench *bench, struct span reply, struct error *error);
