// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

#include "bench/dpdk/transport.h"

#include "common/net/connection.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define INBOX_MBUFS 2048
// Below those that a kernel which shares the interface gives its own clients.
#define SOURCE_PORT_END 32768

// Only the destination port is read here. The owner checks the rest.
static struct dpdk_transport *owner_of(struct dpdk_transport *dpdk, const struct rte_mbuf *reply) {
	size_t header_bytes = packet_header_bytes(&dpdk->flow.source);
	if (reply->data_len < header_bytes)
		return dpdk;
	const packet_udp *udp = (const packet_udp *)(link_frame(reply).data + header_bytes) - 1;
	size_t owner = (uint16_t)(ntohs(udp->dest) - FLOW_FIRST_PORT) / dpdk->flow.port_count;
	return owner < dpdk->link->count ? &dpdk->link->transports[owner] : dpdk;
}

// Leaves in `replies` those that are this load's, from the queue and from its inbox.
static uint16_t sort_replies(struct dpdk_transport *dpdk, struct rte_mbuf **replies,
			     uint16_t count) {
	uint16_t kept = 0;
	for (uint16_t i = 0; i < count; i++) {
		struct dpdk_transport *owner = owner_of(dpdk, replies[i]);
		if (owner == dpdk)
			replies[kept++] = replies[i];
		else if (rte_ring_enqueue(owner->inbox, replies[i]) < 0)
			rte_pktmbuf_free(replies[i]);
	}
	return kept + rte_ring_dequeue_burst(dpdk->inbox, (void **)replies + kept,
					     LOAD_BURST - kept, NULL);
}

static int dpdk_receive(struct transport *transport, struct load *load,
			UNUSED struct error *error) {
	struct dpdk_transport *dpdk = (struct dpdk_transport *)transport;
	struct rte_mbuf *replies[LOAD_BURST];
	uint16_t count = rte_eth_rx_burst(dpdk->queue.device, dpdk->queue.number, replies,
					  dpdk->inbox != NULL ? LOAD_BURST / 2 : LOAD_BURST);
	if (dpdk->inbox != NULL)
		count = sort_replies(dpdk, replies, count);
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
	if (count == 0 || rte_pktmbuf_alloc_bulk(dpdk->queue.pool, dpdk->requests, count) < 0)
		return;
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
			rte_eth_tx_burst(dpdk->queue.device, dpdk->queue.number,
					 &dpdk->requests[dpdk->sent], dpdk->built - dpdk->sent);
	return 0;
}

// A thread that DPDK knows has its own cache of mbufs.
static void dpdk_start(struct transport *transport, const struct load *load) {
	rte_thread_register();
	flow_prepare(&((struct dpdk_transport *)transport)->flow, load);
}

static void dpdk_stop(UNUSED struct transport *transport) {
	rte_thread_unregister();
}

static void dpdk_close(struct transport *transport) {
	struct dpdk_link *link = ((struct dpdk_transport *)transport)->link;
	if (--link->open_count > 0)
		return;
	port_close(&link->port);
	free(link);
}

// The kernel knows which of the interface's addresses reaches the target.
static int borrow_source(struct flow *flow, const char *target, struct error *error) {
	int probe = connection_open(target, SOCK_DGRAM, error);
	if (probe < 0)
		return probe;
	struct sockaddr_storage address = {0};
	getsockname(probe, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
	close(probe);
	flow->source = endpoint_of(&address);
	flow->source.port = htons(FLOW_FIRST_PORT);
	return 0;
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

static int add_transport(struct dpdk_link *link, const struct flow *flow, struct error *error) {
	size_t position = link->open_count++;
	struct dpdk_transport *dpdk = &link->transports[position];
	*dpdk = (struct dpdk_transport){
		.transport = {.start = dpdk_start,
			      .stop = dpdk_stop,
			      .receive = dpdk_receive,
			      .send = dpdk_send,
			      .close = dpdk_close},
		.link = link,
		.queue = link->port.queues[position],
		.flow = *flow,
	};
	dpdk->flow.source.port = htons((uint16_t)(FLOW_FIRST_PORT + position * flow->port_count));
	memcpy(&dpdk->flow.source.mac, &link->port.mac, sizeof(dpdk->flow.source.mac));
	if (link->count == 1)
		return 0;
	char name[RTE_RING_NAMESIZE];
	snprintf(name, sizeof(name), "inbox%u", (uint16_t)position);
	dpdk->inbox = rte_ring_create(name, INBOX_MBUFS, SOCKET_ID_ANY, RING_F_SC_DEQ);
	return dpdk->inbox != NULL
		       ? 0
		       : error_set(error, -ENOMEM, "no memory for a load; name fewer --cores");
}

static int set_up(struct dpdk_link *link, const struct bench_settings *settings,
		  struct error *error) {
	struct flow flow = {.port_count = (uint16_t)settings->ports};
	unsigned port_count = (unsigned)(link->count * settings->ports);
	if (port_count > SOURCE_PORT_END - FLOW_FIRST_PORT)
		return error_set(error, -EINVAL,
				 "the loads have %d source ports in all; lower --ports",
				 SOURCE_PORT_END - FLOW_FIRST_PORT);
	int status = flow_aim(&flow, settings, error);
	if (status == 0 && settings->link.address == NULL)
		status = borrow_source(&flow, link_target(settings), error);
	if (status == 0)
		status = link_open(&link->port, &settings->link, link->count, &flow.source,
				   port_count, error);
	while (status == 0 && link->open_count < link->count)
		status = add_transport(link, &flow, error);
	return status < 0 ? status : await_link(&link->port, error);
}

int dpdk_transports_open(const struct bench_settings *settings, struct transport **transports,
			 size_t count, struct error *error) {
	struct dpdk_link *link = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*link));
	if (link == NULL)
		return error_set(error, -ENOMEM, "no memory for the port");
	link->count = count;
	link->open_count = 0;
	int status = set_up(link, settings, error);
	if (status < 0) {
		free(link);
		return status;
	}
	for (size_t i = 0; i < count; i++)
		transports[i] = &link->transports[i].transport;
	return 0;
}
