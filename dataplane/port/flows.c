// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "port/flows.h"

#include <rte_flow.h>

struct pattern {
	struct rte_flow_item_vlan vlan, vlan_mask;
	struct rte_flow_item_ipv4 ipv4, ipv4_mask;
	struct rte_flow_item_ipv6 ipv6, ipv6_mask;
	struct rte_flow_item_udp udp, udp_mask;
	struct rte_flow_item items[5]; // a zeroed item ends the list
};

static void pattern_fill(struct pattern *pattern, const struct in6_addr *address, uint16_t udp_port,
			 uint16_t vlan) {
	*pattern = (struct pattern){
		.vlan.hdr.vlan_tci = htons(vlan),
		.vlan_mask.hdr.vlan_tci = htons(RTE_ETHER_MAX_VLAN_ID),
		.ipv4.hdr.dst_addr = address->s6_addr32[3],
		.ipv4_mask.hdr.dst_addr = UINT32_MAX,
		.udp.hdr.dst_port = htons(udp_port),
		.udp_mask.hdr.dst_port = UINT16_MAX,
	};
	memcpy(pattern->ipv6.hdr.dst_addr, address, sizeof(*address));
	memset(pattern->ipv6_mask.hdr.dst_addr, 0xff, sizeof(*address));
	struct rte_flow_item *item = pattern->items;
	*item++ = (struct rte_flow_item){.type = RTE_FLOW_ITEM_TYPE_ETH};
	if (vlan != 0)
		*item++ = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_VLAN, &pattern->vlan, NULL,
						 &pattern->vlan_mask};
	if (address_is_ipv4(address))
		*item++ = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_IPV4, &pattern->ipv4, NULL,
						 &pattern->ipv4_mask};
	else
		*item++ = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_IPV6, &pattern->ipv6, NULL,
						 &pattern->ipv6_mask};
	*item = (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_UDP, &pattern->udp, NULL,
				       &pattern->udp_mask};
}

static int add_rule(uint16_t device, const struct port_plan *plan, const struct in6_addr *address,
		    uint16_t udp_port, struct error *error) {
	struct pattern pattern;
	pattern_fill(&pattern, address, udp_port, plan->vlan);
	uint16_t numbers[CPU_LIST_LIMIT];
	for (uint16_t i = 0; i < plan->queue_count; i++)
		numbers[i] = i;
	struct rte_flow_action_rss spread = {
		.types = address_is_ipv4(address) ? RTE_ETH_RSS_NONFRAG_IPV4_UDP
						  : RTE_ETH_RSS_NONFRAG_IPV6_UDP,
		.queue_num = plan->queue_count,
		.queue = numbers,
	};
	struct rte_flow_action_queue one = {(udp_port - plan->first_udp_port) %
					    MAX(plan->queue_count, 1)};
	struct rte_flow_action actions[2] = {{RTE_FLOW_ACTION_TYPE_QUEUE, &one}};
	if (plan->first_udp_port == plan->last_udp_port && plan->queue_count > 1)
		actions[0] = (struct rte_flow_action){RTE_FLOW_ACTION_TYPE_RSS, &spread};
	struct rte_flow_error failure = {0};
	if (rte_flow_create(device, &(struct rte_flow_attr){.ingress = true}, pattern.items,
			    actions, &failure) != NULL)
		return 0;
	return error_set(error, -ENOTSUP, "the NIC refuses a rule for UDP port %u at %s: %s",
			 udp_port, address_format(address).text,
			 failure.message != NULL ? failure.message : rte_strerror(rte_errno));
}

int flows_claim(uint16_t device, const struct port_plan *plan, struct error *error) {
	int status = 0;
	for (size_t i = 0; i < plan->addresses->count; i++)
		for (unsigned port = plan->first_udp_port;
		     port <= plan->last_udp_port && status == 0; port++)
			status = add_rule(device, plan, &plan->addresses->networks[i].address,
					  (uint16_t)port, error);
	return status;
}
