// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A started port with pairs of queues, each pair with a pool of mbufs of its own.

#pragma once

#include "port/eal.h"
#include "udp/network.h"

#include <rte_ethdev.h>

// With neither an interface nor a vdev, the port is the one that DPDK's own arguments named.
struct port_plan {
	const char *interface; // a kernel interface, shared through AF_XDP
	const char *vdev; // as in DPDK's --vdev
	uint16_t queue_count;
	unsigned mbuf_count; // for each queue; 0 for the default
	// On an interface, UDP to these addresses and ports comes to us, and the rest to the
	// kernel.
	const struct network_list *addresses;
	uint16_t first_udp_port;
	uint16_t last_udp_port;
};

// The arguments of rte_eth_rx_burst() and rte_eth_tx_burst(). A port may be several devices.
struct port_queue {
	uint16_t device;
	uint16_t number;
	struct rte_mempool *pool;
};

struct port {
	struct rte_ether_addr mac;
	int xdp_link; // -1 unless the port is on an interface
	uint16_t queue_count;
	struct port_queue queues[CPU_LIST_LIMIT];
};

// Call it after eal_start(). After a failure, the process is to exit.
int port_open(struct port *port, const struct port_plan *plan, struct error *error);

// Needs no privileges.
void port_close(struct port *port);
