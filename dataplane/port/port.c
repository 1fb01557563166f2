// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/port.h"

#include "common/topology/interface.h"
#include "common/topology/layout.h"
#include "port/nic.h"

#include <errno.h>
#include <unistd.h>

#define DESCRIPTOR_LIMIT 2048
#define POOL_CACHE_MBUFS 256
#define UMEM_FRAME_BYTES 4096

// The AF_XDP driver registers a pool as one gapless array, and a NIC cannot reach across two pages.
// Objects of exactly one page satisfy both.
static unsigned object_bytes(const struct port_plan *plan, unsigned flags) {
	struct rte_mempool_objsz empty;
	rte_mempool_calc_obj_size(0, flags, &empty);
	return plan->interface != NULL
		       ? UMEM_FRAME_BYTES - empty.header_size
		       : (unsigned)(sizeof(struct rte_mbuf) + frame_room_bytes(plan->mtu_bytes));
}

struct rte_mempool *port_pool_create(const struct port_plan *plan, const char *name, int node) {
	unsigned count = plan->mbuf_count != 0 ? plan->mbuf_count : DEFAULT_QUEUE_MBUFS;
	unsigned flags = 0;
	if (plan->interface != NULL)
		flags = RTE_MEMPOOL_F_NO_SPREAD;
	else if (!rte_eal_has_hugepages())
		flags = RTE_MEMPOOL_F_NO_IOVA_CONTIG;
	return rte_mempool_create(name, count, object_bytes(plan, flags),
				  MIN(POOL_CACHE_MBUFS, count / 4),
				  sizeof(struct rte_pktmbuf_pool_private), rte_pktmbuf_pool_init,
				  NULL, rte_pktmbuf_init, NULL, node, flags);
}

// A NIC may keep an mbuf for every descriptor of both rings, even when idle. Half of the pool is
// left for the longest reply.
static uint16_t descriptor_count(const struct port_plan *plan, const struct rte_mempool *pool) {
	uint32_t quarter = rte_align32prevpow2((pool->size + 1) / 4);
	return plan->pci != NULL ? (uint16_t)MIN(quarter, DESCRIPTOR_LIMIT) : DESCRIPTOR_LIMIT;
}

static int set_up_queue(struct port_queue *queue, uint16_t descriptors) {
	uint16_t transmit_count = queue->ring_frames = descriptors;
	unsigned node = (unsigned)rte_eth_dev_socket_id(queue->device);
	int status = rte_eth_dev_adjust_nb_rx_tx_desc(queue->device, &queue->ring_frames,
						      &transmit_count);
	if (status == 0)
		status = rte_eth_rx_queue_setup(queue->device, queue->number, queue->ring_frames,
						node, NULL, queue->pool);
	if (status == 0)
		status = rte_eth_tx_queue_setup(queue->device, queue->number, transmit_count, node,
						NULL);
	return status;
}

// virtio silently shortens a ring to its device's length, which shows only in the mbufs it takes.
static void measure_ring(struct port_queue *queue) {
	unsigned taken = rte_mempool_in_use_count(queue->pool);
	if (taken > 0)
		queue->ring_frames = (uint16_t)MIN(taken, queue->ring_frames);
}

// Starts a device, and adds its queues to the port.
static int start(struct port *port, const struct port_plan *plan, uint16_t device,
		 uint16_t queue_count, struct error *error) {
	int status = nic_configure(port, plan, device, queue_count, error);
	if (status < 0)
		return status;
	for (uint16_t number = 0; number < queue_count && status == 0; number++) {
		char name[RTE_MEMPOOL_NAMESIZE];
		snprintf(name, sizeof(name), "port%u_queue%u", device, number);
		struct port_queue *queue = &port->queues[port->queue_count++];
		*queue = (struct port_queue){
			device, number,
			.pool = port_pool_create(plan, name, rte_eth_dev_socket_id(device))};
		if (queue->pool == NULL)
			return error_set(error, -ENOMEM,
					 "no memory for packet buffers; lower --packet-buffers%s",
					 plan->pci != NULL ? ", or run: memlane doctor" : "");
		status = set_up_queue(queue, descriptor_count(plan, queue->pool));
	}
	if (status == 0)
		status = rte_eth_dev_start(device);
	for (uint16_t i = 1; i <= queue_count && status == 0; i++)
		measure_ring(&port->queues[port->queue_count - i]);
	if (status == 0)
		status = rte_eth_macaddr_get(device, &port->mac);
	if (status < 0)
		return error_set(
			error, status, "cannot start the port with %u queues: %s%s",
			plan->queue_count, rte_strerror(-status),
			plan->interface != NULL
				? "; AF_XDP needs root, queues that nothing else holds, "
				  "and a driver that takes XDP at this MTU and count of queues "
				  "(a veth needs as many as its peer has)"
				: "");
	return nic_admit(plan, device, error);
}

static int probe(const char *device, struct error *error) {
	int status = rte_dev_probe(device);
	if (status < 0)
		return error_set(error, status,
				 "DPDK cannot make the device '%s'; its log is above", device);
	return 0;
}

// DPDK does not pass on why a driver has refused the XDP program. A jumbo MTU is the usual reason.
static int blame_mtu(const char *interface, int status, struct error *error) {
	uint32_t mtu_bytes = interface_read(interface).mtu_bytes;
	if (status == -ENOMEM || mtu_bytes <= RTE_ETHER_MTU || xdp_is_present(interface))
		return status;
	return error_set(error, -EMSGSIZE,
			 "the driver of %s refuses XDP at its MTU of %u; for the fast path, run: "
			 "ip link set %s mtu 1500",
			 interface, mtu_bytes, interface);
}

static int start_af_xdp(struct port *port, const struct port_plan *plan, uint16_t queue_count,
			struct error *error) {
	int image = xdp_open_image(error);
	if (image < 0)
		return image;
	char name[32];
	char arguments[160];
	snprintf(name, sizeof(name), "net_af_xdp%u", port->queue_count);
	snprintf(arguments, sizeof(arguments),
		 "%s,iface=%s,start_queue=%u,queue_count=%u,xdp_prog=/proc/self/fd/%d", name,
		 plan->interface, port->queue_count, queue_count, image);
	uint16_t device;
	int status = probe(arguments, error);
	if (status == 0 && rte_eth_dev_get_port_by_name(name, &device) == 0)
		status = start(port, plan, device, queue_count, error);
	close(image);
	return status < 0 ? blame_mtu(plan->interface, status, error) : 0;
}

// The driver counts only combined channels. Where an interface has none, as a veth does not, each
// queue becomes a device.
static int start_on_interface(struct port *port, const struct port_plan *plan,
			      struct xdp_plan *steering, struct error *error) {
	uint16_t step = interface_has_combined_queues(plan->interface) ? plan->queue_count : 1;
	int status = start_af_xdp(port, plan, step, error);
	for (uint16_t queue = step; queue < plan->queue_count && status == 0; queue++) {
		status = xdp_set_aside(steering, error);
		if (status == 0)
			status = start_af_xdp(port, plan, 1, error);
	}
	return status < 0 ? status : xdp_adopt(steering, &port->xdp, error);
}

static int open_interface(struct port *port, const struct port_plan *plan, struct error *error) {
	int status = interface_check(plan->interface, plan->queue_count, error);
	if (status == 0)
		status = xdp_clear(plan->interface, error);
	if (status < 0)
		return status;
	struct xdp_plan steering = {
		.interface = plan->interface,
		.addresses = plan->addresses,
		.ports = {plan->first_udp_port, plan->last_udp_port},
	};
	status = start_on_interface(port, plan, &steering, error);
	for (uint32_t i = 0; i < steering.socket_map_count; i++)
		close(steering.socket_maps[i]);
	struct error ignored;
	if (status < 0)
		xdp_clear(plan->interface, &ignored);
	return status;
}

static int find_device(const char *text, uint16_t *device, struct error *error) {
	*device = (uint16_t)rte_eth_find_next(0);
	if (text == NULL)
		return rte_eth_dev_count_avail() == 1
			       ? 0
			       : error_set(error, -ENODEV, "DPDK found %u ports; name exactly one",
					   rte_eth_dev_count_avail());
	char name[RTE_ETH_NAME_MAX_LEN];
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(text, ","), text);
	if (rte_eth_dev_get_port_by_name(name, device) < 0)
		return error_set(
			error, -ENODEV,
			"DPDK made no port of %s; see its log above, and run: memlane doctor",
			name);
	return 0;
}

int port_open(struct port *port, const struct port_plan *plan, struct error *error) {
	*port = (struct port){.xdp.link = -1};
	if (plan->interface != NULL)
		return open_interface(port, plan, error);
	int status = plan->vdev != NULL ? probe(plan->vdev, error) : 0;
	if (status < 0)
		return status;
	uint16_t device;
	status = find_device(plan->pci != NULL ? plan->pci : plan->vdev, &device, error);
	return status < 0 ? status : start(port, plan, device, plan->queue_count, error);
}

void port_close(struct port *port) {
	// Closing an AF_XDP device would detach whichever program the interface has by then.
	if (port->xdp.link >= 0)
		close(port->xdp.link);
	else if (rte_eth_dev_stop(port->queues[0].device) == 0)
		rte_eth_dev_close(port->queues[0].device);
}
