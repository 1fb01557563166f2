// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// Opens one DPDK port, with pairs of receive and transmit queues and a mempool for each pair. The
// data plane and the DPDK load generator both use it.

#pragma once

#include "port/eal.h"
#include "port/xdp.h"

#include <rte_ethdev.h>

// With no interface, vdev or PCI address, the port is the one that EAL's own arguments named.
struct port_conf {
	const char *interface; // a kernel interface, shared through AF_XDP
	const char *vdev; // as in DPDK's --vdev
	const char *pci; // in full; eal_start() has been given it
	bool bifurcated; // the kernel drives the PCI device too
	bool offloads; // use the device's checksum offloads
	uint16_t mtu_bytes; // 0 for Ethernet's
	uint16_t vlan; // 0 for none
	uint16_t queue_count;
	unsigned mbuf_count; // for each queue; 0 for the default
	// On a device that the kernel shares, UDP to these addresses and ports comes to us, and all
	// else goes to the kernel.
	const struct network_list *addresses;
	uint16_t first_udp_port;
	uint16_t last_udp_port;
};

// A pair of queues. Each names its ethdev, since one port on AF_XDP may be several ethdevs.
struct port_queue {
	uint16_t port_id;
	uint16_t queue_id;
	uint16_t rx_descriptors;
	struct rte_mempool *mempool;
};

struct port {
	struct rte_ether_addr mac;
	bool rx_checksum_offload;
	bool tx_checksum_offload;
	struct xdp_attachment xdp;
	uint16_t queue_count;
	struct port_queue queues[CPU_LIST_LIMIT];
};

// Call it after eal_start(). After a failure, no port can be opened again in this process.
// -EMSGSIZE: an interface with a jumbo MTU has refused the XDP program.
int port_open(struct port *port, const struct port_conf *conf, struct error *error);

// Needs no privileges.
void port_close(struct port *port);

// A mempool for one of the port's queues. NULL if there is no memory on that node.
struct rte_mempool *port_mempool_create(const struct port_conf *conf, const char *name, int node);

static inline bool port_is_af_xdp(const struct port *port) {
	return port->xdp.link >= 0;
}
