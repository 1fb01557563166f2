// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A load that checks its replies is slower than a bare echo, so it cannot find the link's limit.

#include "bench/datagram.h"
#include "bench/dpdk/transport.h"

static uint16_t send_copies(struct port_queue queue, struct span frame) {
	struct rte_mbuf *burst[LOAD_BURST];
	if (rte_pktmbuf_alloc_bulk(queue.pool, burst, LOAD_BURST) < 0)
		return 0;
	for (size_t i = 0; i < LOAD_BURST; i++) {
		rte_memcpy(rte_pktmbuf_mtod(burst[i], char *), frame.data, frame.length);
		link_set_length(burst[i], frame.length);
	}
	uint16_t sent = rte_eth_tx_burst(queue.device, queue.number, burst, LOAD_BURST);
	rte_pktmbuf_free_bulk(burst + sent, LOAD_BURST - sent);
	return sent;
}

static uint16_t discard_replies(struct port_queue queue) {
	struct rte_mbuf *burst[LOAD_BURST];
	uint16_t count = rte_eth_rx_burst(queue.device, queue.number, burst, LOAD_BURST);
	rte_pktmbuf_free_bulk(burst, count);
	return count;
}

uint64_t dpdk_count_replies(struct transport *transport, struct load *load) {
	const struct dpdk_transport *dpdk = (struct dpdk_transport *)transport;
	char storage[PACKET_HEADERS_LIMIT_BYTES + DATAGRAM_LIMIT_BYTES];
	size_t length = datagram_issue(load, storage + packet_header_bytes(&dpdk->flow.source));
	struct span frame = {storage,
			     packet_seal(storage, &dpdk->flow.source, &dpdk->flow.target, length)};
	uint64_t sent = 0, received = 0, end_ns = clock_steady_ns() + load->plan.duration_ns;
	while (clock_steady_ns() < end_ns) {
		if (sent < received + load->plan.window)
			sent += send_copies(dpdk->queue, frame);
		received += discard_replies(dpdk->queue);
	}
	return received;
}
