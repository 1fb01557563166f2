// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A started port with pairs of queues, each pair with a pool of mbufs of its own.

#pragma once

#include "port/eal.h"
#include "port/xdp.h"

#include <rte_ethdev.h>

// With no interface, vdev or PCI address, the port is the one that DPDK's own arguments named.
struct port_plan {
	const char *interface; // a kernel interface, shared through AF_XDP
	const char *vdev; // as in DPDK's --vdev
	const char *pci; // in full; eal_start() has been given it
	bool bifurcated; // the kernel drives the PCI device too
	bool offloads; // use the device's checksum offloads
	uint16_t mtu_bytes; // 0 for Ethernet's
	uint16_t vlan; // 0 for none
	uint16_t queue_count;
	unsigned mbuf_count; // for each queue; 0 for the default
	// On a shared device, UDP to these addresses and ports comes to us, and the rest to the
	// kernel.
	const struct network_list *addresses;
	uint16_t first_udp_port;
	uint16_t last_udp_port;
};

// The arguments of rte_eth_rx_burst() and rte_eth_tx_burst(). A port may be several devices.
struct port_queue {
	uint16_t device;
	uint16_t number;
	uint16_t ring_frames; // the length of the receive ring
	struct rte_mempool *pool;
};

struct port {
	struct rte_ether_addr mac;
	bool verifies_checksums;
	bool finishes_checksums;
	struct xdp_hold xdp; // its link is negative unless the port is on an interface
	uint16_t queue_count;
	struct port_queue queues[CPU_LIST_LIMIT];
};

// Call it after eal_start(). After a failure, no port can be opened again in this process.
// -EMSGSIZE: an interface with a jumbo MTU has refused the XDP program.
int port_open(struct port *port, const struct port_plan *plan, struct error *error);

// A pool of the mbufs that the plan asks for one queue. NULL if there is no memory on that node.
struct rte_mempool *port_pool_create(const struct port_plan *plan, const char *name, int node);

// Needs no privileges.
void port_close(struct port *port);
