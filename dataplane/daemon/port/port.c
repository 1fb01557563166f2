// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/port.h"

#include "plan/interface.h"
#include "port/xdp.h"

#include <errno.h>
#include <unistd.h>

#define DESCRIPTOR_COUNT 2048
#define POOL_CACHE_MBUFS 256
#define UMEM_FRAME_BYTES 4096

// The AF_XDP driver registers a pool as one gapless array, and a NIC cannot reach across two pages.
// Objects of exactly one page satisfy both.
static unsigned object_bytes(const struct port_plan *plan, unsigned flags) {
	struct rte_mempool_objsz empty;
	rte_mempool_calc_obj_size(0, flags, &empty);
	return plan->interface != NULL ? UMEM_FRAME_BYTES - empty.header_size
				       : sizeof(struct rte_mbuf) + RTE_MBUF_DEFAULT_BUF_SIZE;
}

static struct rte_mempool *pool_create(const struct port *port, const struct port_plan *plan,
				       uint16_t queue) {
	char name[RTE_MEMPOOL_NAMESIZE];
	snprintf(name, sizeof(name), "port%u_queue%u", port->id, queue);
	unsigned count = plan->mbuf_count != 0 ? plan->mbuf_count : DEFAULT_QUEUE_MBUFS;
	unsigned flags = 0;
	if (plan->interface != NULL)
		flags = RTE_MEMPOOL_F_NO_SPREAD;
	else if (!rte_eal_has_hugepages())
		flags = RTE_MEMPOOL_F_NO_IOVA_CONTIG;
	return rte_mempool_create(
		name, count, object_bytes(plan, flags), MIN(POOL_CACHE_MBUFS, count / 4),
		sizeof(struct rte_pktmbuf_pool_private), rte_pktmbuf_pool_init, NULL,
		rte_pktmbuf_init, NULL, rte_eth_dev_socket_id(port->id), flags);
}

static int configure(const struct port *port, uint16_t queue_count) {
	struct rte_eth_dev_info info;
	int status = rte_eth_dev_info_get(port->id, &info);
	if (status < 0)
		return status;
	struct rte_eth_conf conf = {0};
	conf.rx_adv_conf.rss_conf.rss_hf = info.flow_type_rss_offloads & RTE_ETH_RSS_UDP;
	if (queue_count > 1 && conf.rx_adv_conf.rss_conf.rss_hf != 0)
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
	else
		conf.rx_adv_conf.rss_conf.rss_hf = 0;
	return rte_eth_dev_configure(port->id, queue_count, queue_count, &conf);
}

static int set_up_queue(const struct port *port, uint16_t queue) {
	uint16_t receive_count = DESCRIPTOR_COUNT;
	uint16_t transmit_count = DESCRIPTOR_COUNT;
	unsigned node = (unsigned)rte_eth_dev_socket_id(port->id);
	int status = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &receive_count, &transmit_count);
	if (status == 0)
		status = rte_eth_rx_queue_setup(port->id, queue, receive_count, node, NULL,
						port->pools[queue]);
	if (status == 0)
		status = rte_eth_tx_queue_setup(port->id, queue, transmit_count, node, NULL);
	return status;
}

static int start(struct port *port, const struct port_plan *plan, struct error *error) {
	port->id = (uint16_t)rte_eth_find_next(0);
	if (rte_eth_dev_count_avail() != 1)
		return error_set(error, -ENODEV, "DPDK found %u ports; name exactly one",
				 rte_eth_dev_count_avail());
	int status = configure(port, plan->queue_count);
	for (uint16_t queue = 0; queue < plan->queue_count && status == 0; queue++) {
		port->pools[queue] = pool_create(port, plan, queue);
		if (port->pools[queue] == NULL)
			return error_set(error, -ENOMEM,
					 "no memory for the packet buffers of queue %u", queue);
		status = set_up_queue(port, queue);
	}
	if (status == 0)
		status = rte_eth_dev_start(port->id);
	if (status == 0)
		status = rte_eth_macaddr_get(port->id, &port->mac);
	if (status < 0)
		return error_set(error, status, "cannot start the port with %u queues: %s%s",
				 plan->queue_count, rte_strerror(-status),
				 plan->interface != NULL ? "; AF_XDP needs root" : "");
	return 0;
}

static int probe(const char *device, struct error *error) {
	int status = rte_dev_probe(device);
	if (status < 0)
		return error_set(error, status,
				 "DPDK cannot make the device '%s'; its log is above", device);
	return 0;
}

static int start_on_interface(struct port *port, const struct port_plan *plan,
			      struct error *error) {
	int image = xdp_open_image(error);
	if (image < 0)
		return image;
	char device[128];
	snprintf(device, sizeof(device),
		 "net_af_xdp,iface=%s,queue_count=%u,xdp_prog=/proc/self/fd/%d", plan->interface,
		 plan->queue_count, image);
	int status = probe(device, error);
	if (status == 0)
		status = start(port, plan, error);
	close(image);
	return status;
}

static int open_interface(struct port *port, const struct port_plan *plan, struct error *error) {
	int status = interface_check(plan->interface, plan->queue_count, error);
	if (status == 0)
		status = xdp_clear(plan->interface, error);
	if (status < 0)
		return status;
	status = start_on_interface(port, plan, error);
	if (status < 0) {
		struct error ignored;
		xdp_clear(plan->interface, &ignored);
		return status;
	}
	struct steering_ports ports = {plan->first_udp_port, plan->last_udp_port};
	port->xdp_link = xdp_adopt(plan->interface, plan->addresses, ports, error);
	return MIN(port->xdp_link, 0);
}

int port_open(struct port *port, const struct port_plan *plan, struct error *error) {
	*port = (struct port){.xdp_link = -1};
	if (plan->interface != NULL)
		return open_interface(port, plan, error);
	int status = plan->vdev != NULL ? probe(plan->vdev, error) : 0;
	return status < 0 ? status : start(port, plan, error);
}

void port_close(struct port *port) {
	rte_eth_dev_stop(port->id);
	// Closing an AF_XDP device would detach whichever program the interface has by then.
	if (port->xdp_link >= 0)
		close(port->xdp_link);
	else
		rte_eth_dev_close(port->id);
}
