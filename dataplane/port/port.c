// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/port.h"

#include "common/base/log.h"
#include "common/topology/interface.h"
#include "common/topology/port_map.h"

#include <errno.h>
#include <unistd.h>

#include <rte_flow.h>

#define DESCRIPTOR_LIMIT 2048
#define MEMPOOL_CACHE_MBUFS 256
#define UMEM_CHUNK_BYTES 4096

// The AF_XDP driver registers a mempool with the kernel as one array without gaps, and a NIC cannot
// use a buffer that crosses a page boundary. Objects of exactly one page satisfy both.
static unsigned object_bytes(const struct port_conf *conf, unsigned flags) {
	struct rte_mempool_objsz empty;
	rte_mempool_calc_obj_size(0, flags, &empty);
	return conf->interface != NULL ? UMEM_CHUNK_BYTES - empty.header_size
				       : (unsigned)(sizeof(struct rte_mbuf) +
						    mbuf_data_room_bytes(conf->mtu_bytes));
}

struct rte_mempool *port_mempool_create(const struct port_conf *conf, const char *name, int node) {
	unsigned count = conf->mbuf_count != 0 ? conf->mbuf_count : DEFAULT_QUEUE_MBUFS;
	unsigned flags = 0;
	if (conf->interface != NULL)
		flags = RTE_MEMPOOL_F_NO_SPREAD;
	else if (!rte_eal_has_hugepages())
		flags = RTE_MEMPOOL_F_NO_IOVA_CONTIG;
	return rte_mempool_create(name, count, object_bytes(conf, flags),
				  MIN(MEMPOOL_CACHE_MBUFS, count / 4),
				  sizeof(struct rte_pktmbuf_pool_private), rte_pktmbuf_pool_init,
				  NULL, rte_pktmbuf_init, NULL, node, flags);
}

// A NIC may keep an mbuf for every descriptor of both rings, even when idle. So each ring gets a
// quarter of the mempool at most, which leaves half for the longest reply.
static uint16_t descriptor_count(const struct port_conf *conf, const struct rte_mempool *mempool) {
	uint32_t quarter = rte_align32prevpow2((mempool->size + 1) / 4);
	return conf->pci != NULL ? (uint16_t)MIN(quarter, DESCRIPTOR_LIMIT) : DESCRIPTOR_LIMIT;
}

static int set_up_queue(struct port_queue *queue, uint16_t descriptors) {
	uint16_t tx_descriptors = queue->rx_descriptors = descriptors;
	unsigned node = (unsigned)rte_eth_dev_socket_id(queue->port_id);
	int status = rte_eth_dev_adjust_nb_rx_tx_desc(queue->port_id, &queue->rx_descriptors,
						      &tx_descriptors);
	if (status == 0)
		status = rte_eth_rx_queue_setup(queue->port_id, queue->queue_id,
						queue->rx_descriptors, node, NULL, queue->mempool);
	if (status == 0)
		status = rte_eth_tx_queue_setup(queue->port_id, queue->queue_id, tx_descriptors,
						node, NULL);
	return status;
}

// virtio silently shortens a ring to its device's length, which shows only in how many mbufs it
// takes at its start. Load shedding needs the true length.
static void measure_ring(struct port_queue *queue) {
	unsigned taken = rte_mempool_in_use_count(queue->mempool);
	if (taken > 0)
		queue->rx_descriptors = (uint16_t)MIN(taken, queue->rx_descriptors);
}

static int check_capacity(const struct port_conf *conf, const struct rte_eth_dev_info *info,
			  struct error *error) {
	unsigned most = MIN(info->max_rx_queues, info->max_tx_queues);
	if ((info->flow_type_rss_offloads & RTE_ETH_RSS_UDP) == 0 && conf->queue_count > 1)
		return error_set(error, -ENOTSUP,
				 "%s cannot spread UDP over queues, for want of RSS; give it one",
				 conf->pci);
	if (conf->queue_count > most)
		return error_set(error, -ERANGE, "%s has %u queues, not %u; give --queues %u",
				 conf->pci, most, conf->queue_count, most);
	if (conf->mtu_bytes > info->max_mtu)
		return error_set(error, -ERANGE, "%s takes --mtu %u at most", conf->pci,
				 info->max_mtu);
	return 0;
}

// Asks the device for as much as it has of RSS, the VLAN filter and the checksum offloads.
static struct rte_eth_conf choose_eth_conf(const struct port_conf *conf, uint16_t queue_count,
					   const struct rte_eth_dev_info *info) {
	// The device need not know of a smaller MTU, since the lcores and the kernel keep to it.
	struct rte_eth_conf eth_conf = {.rxmode.mtu = MAX(conf->mtu_bytes, RTE_ETHER_MTU)};
	uint64_t hashes = info->flow_type_rss_offloads & RTE_ETH_RSS_UDP;
	if (queue_count > 1 && hashes != 0) {
		eth_conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		eth_conf.rx_adv_conf.rss_conf.rss_hf = hashes;
	}
	uint64_t rx_offloads = conf->vlan != 0 ? RTE_ETH_RX_OFFLOAD_VLAN_FILTER : 0;
	if (conf->offloads) {
		rx_offloads |= RTE_ETH_RX_OFFLOAD_CHECKSUM;
		eth_conf.txmode.offloads = info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
	}
	eth_conf.rxmode.offloads = info->rx_offload_capa & rx_offloads;
	return eth_conf;
}

static int configure_device(struct port *port, const struct port_conf *conf, uint16_t device,
			    uint16_t queue_count, struct error *error) {
	struct rte_eth_dev_info info;
	int status = rte_eth_dev_info_get(device, &info);
	if (status == 0 && conf->pci != NULL && check_capacity(conf, &info, error) < 0)
		return -ERANGE;
	// In isolated mode the kernel keeps whatever none of our flow rules matches.
	if (status == 0 && conf->bifurcated)
		status = rte_flow_isolate(device, true, &(struct rte_flow_error){0});
	if (status == 0) {
		struct rte_eth_conf eth_conf = choose_eth_conf(conf, queue_count, &info);
		port->rx_checksum_offload = eth_conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
		port->tx_checksum_offload = eth_conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
		status = rte_eth_dev_configure(device, queue_count, queue_count, &eth_conf);
	}
	if (status < 0)
		return error_set(
			error, status,
			"cannot configure the port with %u queues: %s; DPDK's log is above",
			queue_count, rte_strerror(-status));
	return 0;
}

// Sends UDP to one address and port to our queues. A service on one UDP port is spread over all the
// queues by RSS. With several, each has one queue, so that clients can choose the spread.
static int add_flow_rule(uint16_t device, const struct port_conf *conf,
			 const struct in6_addr *address, uint16_t udp_port, struct error *error) {
	struct rte_flow_item_vlan vlan = {.hdr.vlan_tci = htons(conf->vlan)};
	struct rte_flow_item_vlan vlan_mask = {.hdr.vlan_tci = htons(RTE_ETHER_MAX_VLAN_ID)};
	struct rte_flow_item_ipv4 ipv4 = {.hdr.dst_addr = address->s6_addr32[3]};
	struct rte_flow_item_ipv4 ipv4_mask = {.hdr.dst_addr = UINT32_MAX};
	struct rte_flow_item_ipv6 ipv6 = {0};
	struct rte_flow_item_ipv6 ipv6_mask = {0};
	memcpy(ipv6.hdr.dst_addr, address, sizeof(*address));
	memset(ipv6_mask.hdr.dst_addr, 0xff, sizeof(*address));
	struct rte_flow_item_udp udp = {.hdr.dst_port = htons(udp_port)};
	struct rte_flow_item_udp udp_mask = {.hdr.dst_port = UINT16_MAX};

	// A zeroed item ends the pattern, and a zeroed action the actions.
	struct rte_flow_item pattern[5] = {{.type = RTE_FLOW_ITEM_TYPE_ETH}};
	struct rte_flow_item *item = pattern + 1;
	if (conf->vlan != 0)
		*item++ = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_VLAN, &vlan, NULL, &vlan_mask};
	if (address_is_ipv4(address))
		*item++ = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_IPV4, &ipv4, NULL, &ipv4_mask};
	else
		*item++ = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_IPV6, &ipv6, NULL, &ipv6_mask};
	*item = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_UDP, &udp, NULL, &udp_mask};

	uint16_t queue_ids[CPU_LIST_LIMIT];
	for (uint16_t i = 0; i < conf->queue_count; i++)
		queue_ids[i] = i;
	struct rte_flow_action_rss rss = {
		.types = address_is_ipv4(address) ? RTE_ETH_RSS_NONFRAG_IPV4_UDP
						  : RTE_ETH_RSS_NONFRAG_IPV6_UDP,
		.queue_num = conf->queue_count,
		.queue = queue_ids,
	};
	struct rte_flow_action_queue queue = {(udp_port - conf->first_udp_port) %
					      MAX(conf->queue_count, 1)};
	struct rte_flow_action actions[2] = {{RTE_FLOW_ACTION_TYPE_QUEUE, &queue}};
	if (conf->first_udp_port == conf->last_udp_port && conf->queue_count > 1)
		actions[0] = (struct rte_flow_action){RTE_FLOW_ACTION_TYPE_RSS, &rss};
	struct rte_flow_error failure = {0};
	if (rte_flow_create(device, &(struct rte_flow_attr){.ingress = true}, pattern, actions,
			    &failure) != NULL)
		return 0;
	return error_set(error, -ENOTSUP, "the NIC refuses a rule for UDP port %u at %s: %s",
			 udp_port, address_format(address).text,
			 failure.message != NULL ? failure.message : rte_strerror(rte_errno));
}

static int add_flow_rules(uint16_t device, const struct port_conf *conf, struct error *error) {
	int status = 0;
	for (size_t i = 0; i < conf->addresses->count; i++)
		for (unsigned port = conf->first_udp_port;
		     port <= conf->last_udp_port && status == 0; port++)
			status = add_flow_rule(device, conf, &conf->addresses->networks[i].address,
					       (uint16_t)port, error);
	return status;
}

// Makes a started device accept our traffic.
static int set_up_filters(const struct port_conf *conf, uint16_t device, struct error *error) {
	if (conf->bifurcated)
		return add_flow_rules(device, conf, error);
	// A device without a VLAN filter fails this call, but then it lets every tag in anyway.
	if (conf->vlan != 0)
		rte_eth_dev_vlan_filter(device, conf->vlan, true);
	if (conf->pci == NULL)
		return 0;
	if (rte_eth_allmulticast_enable(device) < 0)
		log_warning("%s takes no multicast, so IPv6 neighbours will not find it",
			    conf->pci);
	if (conf->last_udp_port > conf->first_udp_port && add_flow_rules(device, conf, error) < 0)
		log_warning("%s; RSS will spread the UDP ports instead", error->text);
	return 0;
}

// Starts an ethdev, and adds its queues to the port.
static int start_device(struct port *port, const struct port_conf *conf, uint16_t device,
			uint16_t queue_count, struct error *error) {
	int status = configure_device(port, conf, device, queue_count, error);
	if (status < 0)
		return status;
	for (uint16_t number = 0; number < queue_count && status == 0; number++) {
		char name[RTE_MEMPOOL_NAMESIZE];
		snprintf(name, sizeof(name), "port%u_queue%u", device, number);
		struct port_queue *queue = &port->queues[port->queue_count++];
		*queue = (struct port_queue){
			device, number,
			.mempool = port_mempool_create(conf, name, rte_eth_dev_socket_id(device))};
		if (queue->mempool == NULL)
			return error_set(error, -ENOMEM,
					 "no memory for packet buffers; lower --packet-buffers%s",
					 conf->pci != NULL ? ", or run: memlane doctor" : "");
		status = set_up_queue(queue, descriptor_count(conf, queue->mempool));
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
			conf->queue_count, rte_strerror(-status),
			conf->interface != NULL
				? "; AF_XDP needs root, queues that nothing else holds, "
				  "and a driver that takes XDP at this MTU and count of queues "
				  "(a veth needs as many as its peer has)"
				: "");
	return set_up_filters(conf, device, error);
}

static int probe(const char *device, struct error *error) {
	int status = rte_dev_probe(device);
	if (status < 0)
		return error_set(error, status,
				 "DPDK cannot make the device '%s'; its log is above", device);
	return 0;
}

// DPDK does not pass on why a driver has refused the XDP program. A jumbo MTU is the usual reason.
static int explain_xdp_refusal(const char *interface, int status, struct error *error) {
	uint32_t mtu_bytes = interface_read(interface).mtu_bytes;
	if (status == -ENOMEM || mtu_bytes <= RTE_ETHER_MTU || xdp_is_present(interface))
		return status;
	return error_set(error, -EMSGSIZE,
			 "the driver of %s refuses XDP at its MTU of %u; for the fast path, run: "
			 "ip link set %s mtu 1500",
			 interface, mtu_bytes, interface);
}

static int start_af_xdp(struct port *port, const struct port_conf *conf, uint16_t queue_count,
			struct error *error) {
	int object = xdp_open_object(error);
	if (object < 0)
		return object;
	char name[32];
	char arguments[160];
	snprintf(name, sizeof(name), "net_af_xdp%u", port->queue_count);
	snprintf(arguments, sizeof(arguments),
		 "%s,iface=%s,start_queue=%u,queue_count=%u,xdp_prog=/proc/self/fd/%d", name,
		 conf->interface, port->queue_count, queue_count, object);
	uint16_t device;
	int status = probe(arguments, error);
	if (status == 0 && rte_eth_dev_get_port_by_name(name, &device) == 0)
		status = start_device(port, conf, device, queue_count, error);
	close(object);
	return status < 0 ? explain_xdp_refusal(conf->interface, status, error) : 0;
}

// The AF_XDP driver counts only an interface's combined channels, and a veth has none. On such an
// interface the driver takes one queue at most, so each queue becomes an ethdev of its own.
static int start_on_interface(struct port *port, const struct port_conf *conf,
			      struct xdp_setup *setup, struct error *error) {
	uint16_t step = interface_read(conf->interface).has_combined_queues ? conf->queue_count : 1;
	int status = start_af_xdp(port, conf, step, error);
	for (uint16_t queue = step; queue < conf->queue_count && status == 0; queue++) {
		status = xdp_keep_sockets_and_detach(setup, error);
		if (status == 0)
			status = start_af_xdp(port, conf, 1, error);
	}
	return status < 0 ? status : xdp_take_over(setup, &port->xdp, error);
}

static int open_interface(struct port *port, const struct port_conf *conf, struct error *error) {
	int status = interface_check(conf->interface, conf->queue_count, NULL, error);
	if (status == 0)
		status = xdp_remove_leftover(conf->interface, error);
	if (status < 0)
		return status;
	struct xdp_setup setup = {
		.interface = conf->interface,
		.addresses = conf->addresses,
		.ports = {conf->first_udp_port, conf->last_udp_port},
	};
	status = start_on_interface(port, conf, &setup, error);
	for (uint32_t i = 0; i < setup.socket_map_count; i++)
		close(setup.socket_maps[i]);
	struct error ignored;
	if (status < 0)
		xdp_remove_leftover(conf->interface, &ignored);
	return status;
}

// `text` is a device's name with any arguments, or NULL for the one that EAL has found.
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

int port_open(struct port *port, const struct port_conf *conf, struct error *error) {
	*port = (struct port){.xdp.link = -1};
	if (conf->interface != NULL)
		return open_interface(port, conf, error);
	int status = conf->vdev != NULL ? probe(conf->vdev, error) : 0;
	if (status < 0)
		return status;
	uint16_t device;
	status = find_device(conf->pci != NULL ? conf->pci : conf->vdev, &device, error);
	return status < 0 ? status : start_device(port, conf, device, conf->queue_count, error);
}

void port_close(struct port *port) {
	// An AF_XDP ethdev is left open. Closing it would detach whichever XDP program the
	// interface has by then, even another's.
	if (port_is_af_xdp(port))
		close(port->xdp.link);
	else if (rte_eth_dev_stop(port->queues[0].port_id) == 0)
		rte_eth_dev_close(port->queues[0].port_id);
}
