// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/dpdk/transport.h"

#include "bench/datagram.h"
#include "remote/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

// Where no kernel shares the port, any will do.
#define SOURCE_PORT 49152

static int dpdk_receive(struct transport *transport, struct load *load,
			UNUSED struct error *error) {
	const struct dpdk_transport *dpdk = (struct dpdk_transport *)transport;
	struct rte_mbuf *replies[LOAD_BURST];
	uint16_t count = rte_eth_rx_burst(dpdk->port.queues[0].device, 0, replies, LOAD_BURST);
	if (count == 0)
		return 0;
	load_read_clock(load);
	struct span frames[LOAD_BURST];
	for (uint16_t i = 0; i < count; i++)
		frames[i] = link_frame(replies[i]);
	flow_take(&dpdk->flow, load, frames, count);
	rte_pktmbuf_free_bulk(replies, count);
	return count;
}

static void build_requests(struct dpdk_transport *dpdk, struct load *load, unsigned count) {
	if (count == 0 ||
	    rte_pktmbuf_alloc_bulk(dpdk->port.queues[0].pool, dpdk->requests, count) < 0)
		return;
	if (load->tally.sent == 0)
		flow_prepare(&dpdk->flow, load);
	char *frames[LOAD_BURST];
	size_t lengths[LOAD_BURST];
	for (unsigned i = 0; i < count; i++)
		frames[i] = rte_pktmbuf_mtod(dpdk->requests[i], char *);
	flow_issue(&dpdk->flow, load, frames, lengths, count);
	for (unsigned i = 0; i < count; i++)
		link_set_length(dpdk->requests[i], lengths[i]);
	dpdk->built = (uint16_t)count;
	dpdk->sent = 0;
}

static int dpdk_send(struct transport *transport, struct load *load, unsigned count,
		     UNUSED struct error *error) {
	struct dpdk_transport *dpdk = (struct dpdk_transport *)transport;
	if (dpdk->sent == dpdk->built)
		build_requests(dpdk, load, count);
	if (dpdk->sent < dpdk->built)
		dpdk->sent +=
			rte_eth_tx_burst(dpdk->port.queues[0].device, 0,
					 &dpdk->requests[dpdk->sent], dpdk->built - dpdk->sent);
	return 0;
}

static void dpdk_close(struct transport *transport) {
	struct dpdk_transport *dpdk = (struct dpdk_transport *)transport;
	port_close(&dpdk->port);
	if (dpdk->placeholder >= 0)
		close(dpdk->placeholder);
	free(dpdk);
}

static struct endpoint endpoint_of(const struct sockaddr_storage *address) {
	// The port is in the same place in both families.
	return (struct endpoint){address_from_socket((const struct sockaddr *)address),
				 .port = ((const struct sockaddr_in *)address)->sin_port};
}

static int find_target(struct dpdk_transport *dpdk, const char *target, const char *mac,
		       struct error *error) {
	struct sockaddr_storage address;
	int status = connection_resolve(target, &address, error);
	if (status < 0)
		return status;
	dpdk->flow.target = endpoint_of(&address);
	if (mac == NULL ||
	    rte_ether_unformat_addr(mac, (struct rte_ether_addr *)&dpdk->flow.target.mac))
		return error_set(
			error, -EINVAL,
			"DPDK needs --target-mac, as in 02:00:00:00:00:01; see `ip neigh`");
	return 0;
}

static int borrow_source(struct dpdk_transport *dpdk, const char *target, struct error *error) {
	dpdk->placeholder = connection_open(target, SOCK_DGRAM, error);
	if (dpdk->placeholder < 0)
		return dpdk->placeholder;
	struct sockaddr_storage address = {0};
	getsockname(dpdk->placeholder, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	dpdk->flow.source = endpoint_of(&address);
	return 0;
}

static int parse_source(struct dpdk_transport *dpdk, const char *address, struct error *error) {
	if (address == NULL)
		return error_set(error, -EINVAL,
				 "a port that is not an --interface needs --address");
	struct network_list list = {0};
	int status = network_list_parse(&list, address, error);
	dpdk->flow.source = (struct endpoint){list.networks[0].address, .port = htons(SOURCE_PORT)};
	if (status == 0 && address_is_ipv4(&dpdk->flow.source.address) !=
				   address_is_ipv4(&dpdk->flow.target.address))
		return error_set(error, -EINVAL,
				 "--address and the target must both be IPv4 or IPv6");
	return status;
}

// A memif connects in the background, and a NIC negotiates.
static int await_link(const struct port *port, struct error *error) {
	for (uint64_t end_ms = clock_steady_ms() + REMOTE_TIMEOUT_S * 1000UL;
	     clock_steady_ms() < end_ms; bench_sleep_ms(1)) {
		struct rte_eth_link link;
		if (rte_eth_link_get_nowait(port->queues[0].device, &link) < 0 || link.link_status)
			return 0;
	}
	return error_set(error, -ENETDOWN, "the port's link is down; start its other end first");
}

static int set_up(struct dpdk_transport *dpdk, const struct bench_settings *settings,
		  struct error *error) {
	const struct link_settings *link = &settings->link;
	const char *target = link->target != NULL ? link->target : settings->server;
	int status = find_target(dpdk, target, link->target_mac, error);
	if (status == 0)
		status = link->interface != NULL && link->address == NULL
				 ? borrow_source(dpdk, target, error)
				 : parse_source(dpdk, link->address, error);
	if (status == 0)
		status = link_open(&dpdk->port, link, &dpdk->flow.source, error);
	memcpy(&dpdk->flow.source.mac, &dpdk->port.mac, sizeof(dpdk->flow.source.mac));
	return status < 0 ? status : await_link(&dpdk->port, error);
}

int dpdk_transport_open(const struct bench_settings *settings, struct transport **transport,
			struct error *error) {
	struct dpdk_transport *dpdk = malloc(sizeof(*dpdk));
	if (dpdk == NULL)
		return error_set(error, -ENOMEM, "no memory for the port");
	*dpdk = (struct dpdk_transport){{dpdk_receive, dpdk_send, NULL, dpdk_close},
					.placeholder = -1};
	int status = set_up(dpdk, settings, error);
	if (status < 0)
		free(dpdk);
	else
		*transport = &dpdk->transport;
	return status;
}
