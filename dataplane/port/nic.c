// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/nic.h"

#include "common/base/log.h"
#include "port/flows.h"

#include <errno.h>

#include <rte_flow.h>

static int check_capacity(const struct port_plan *plan, const struct rte_eth_dev_info *info,
			  struct error *error) {
	unsigned most = MIN(info->max_rx_queues, info->max_tx_queues);
	if ((info->flow_type_rss_offloads & RTE_ETH_RSS_UDP) == 0 && plan->queue_count > 1)
		return error_set(error, -ENOTSUP,
				 "%s cannot spread UDP over queues, for want of RSS; give it one",
				 plan->pci);
	if (plan->queue_count > most)
		return error_set(error, -ERANGE, "%s has %u queues, not %u; give --queues %u",
				 plan->pci, most, plan->queue_count, most);
	if (plan->mtu_bytes > info->max_mtu)
		return error_set(error, -ERANGE, "%s takes --mtu %u at most", plan->pci,
				 info->max_mtu);
	return 0;
}

static void choose_offloads(struct rte_eth_conf *conf, const struct port_plan *plan,
			    const struct rte_eth_dev_info *info) {
	uint64_t receive = plan->vlan != 0 ? RTE_ETH_RX_OFFLOAD_VLAN_FILTER : 0;
	if (plan->offloads) {
		receive |= RTE_ETH_RX_OFFLOAD_CHECKSUM;
		conf->txmode.offloads = info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
	}
	conf->rxmode.offloads = info->rx_offload_capa & receive;
}

int nic_configure(struct port *port, const struct port_plan *plan, uint16_t device,
		  uint16_t queue_count, struct error *error) {
	struct rte_eth_dev_info info;
	int status = rte_eth_dev_info_get(device, &info);
	if (status == 0 && plan->pci != NULL && check_capacity(plan, &info, error) < 0)
		return -ERANGE;
	// A smaller MTU is kept by those who send: the lcores and the kernel.
	struct rte_eth_conf conf = {.rxmode.mtu = MAX(plan->mtu_bytes, RTE_ETHER_MTU)};
	uint64_t hashes = status == 0 ? info.flow_type_rss_offloads & RTE_ETH_RSS_UDP : 0;
	if (queue_count > 1 && hashes != 0) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = hashes;
	}
	if (status == 0 && plan->bifurcated)
		status = rte_flow_isolate(device, true, &(struct rte_flow_error){0});
	if (status == 0) {
		choose_offloads(&conf, plan, &info);
		status = rte_eth_dev_configure(device, queue_count, queue_count, &conf);
	}
	port->verifies_checksums = conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
	port->finishes_checksums = conf.txmode.offloads & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
	if (status < 0)
		return error_set(
			error, status,
			"cannot configure the port with %u queues: %s; DPDK's log is above",
			queue_count, rte_strerror(-status));
	return 0;
}

int nic_admit(const struct port_plan *plan, uint16_t device, struct error *error) {
	if (plan->bifurcated)
		return flows_claim(device, plan, error);
	// A device without such a filter refuses, and lets every tag in.
	if (plan->vlan != 0)
		rte_eth_dev_vlan_filter(device, plan->vlan, true);
	if (plan->pci == NULL)
		return 0;
	if (rte_eth_allmulticast_enable(device) < 0)
		log_warning("%s takes no multicast, so IPv6 neighbours will not find it",
			    plan->pci);
	if (plan->last_udp_port > plan->first_udp_port && flows_claim(device, plan, error) < 0)
		log_warning("%s; RSS will spread the UDP ports instead", error->text);
	return 0;
}
