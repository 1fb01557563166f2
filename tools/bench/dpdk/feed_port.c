// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-feed.so puts the feed in place of a port's driver, in any build of memlane-dataplane:
//
//   MEMLANE_FEED=SOCKET LD_PRELOAD=memlane-feed.so memlane-dataplane --vdev net_null0 --spin ...
//
// It wraps two of DPDK's functions, to learn the queue's mempool and to replace the port's receive
// and transmit functions. A driver of its own would be cleaner, but Debian has no headers for one.
//
// The time that the feed takes to draw and check is left out of the lcore's. What any driver would
// do stays in: allocating mbufs, filling them and freeing those that were sent.

#include "bench/dpdk/feed.h"
#include "bench/dpdk/transport.h"
#include "common/base/log.h"

#include <dlfcn.h>
#include <errno.h>

#include <rte_cycles.h>

#define TX_RING_MBUFS 4096
#define EXPORTED __attribute__((visibility("default")))

// Writer: the main thread until the port has started, and then the lcore.
static struct {
	struct rte_mempool *mempool;
	uint64_t refilled_cycles;
	size_t lengths[FEED_REQUESTS];
	unsigned written, received; // of `requests`
	bool is_answering; // the lcore has received requests since it last sent
	unsigned sent_count;
	struct rte_mbuf *sent[TX_RING_MBUFS]; // kept until the next refill checks them
	char requests[FEED_REQUESTS][RTE_CACHE_LINE_ROUNDUP(FLOW_FRAME_BYTES)] __rte_cache_aligned;
} port;

static void check_replies(void) {
	for (unsigned first = 0; first < port.sent_count; first += LOAD_BURST) {
		struct span frames[LOAD_BURST];
		unsigned count = MIN(port.sent_count - first, LOAD_BURST);
		for (unsigned i = 0; i < count; i++)
			frames[i] = mbuf_frame(port.sent[first + i]);
		feed_take_replies(frames, count);
	}
}

// callgrind does not count the instructions within this; see comparison/feed.py.
static __attribute__((noinline)) void check_and_draw(void) {
	check_replies();
	char *frames[FEED_REQUESTS];
	for (unsigned i = 0; i < FEED_REQUESTS; i++)
		frames[i] = port.requests[i];
	port.written = feed_write_requests(frames, port.lengths) ? FEED_REQUESTS : 0;
	port.received = 0;
}

// Each reading of the clock first waits for the stores before it, so that neither the lcore nor the
// feed is charged for the other's.
static void refill(void) {
	feed_add_lcore_cycles(rte_rdtsc_precise() - port.refilled_cycles);
	check_and_draw();
	port.refilled_cycles = rte_rdtsc_precise();
	rte_pktmbuf_free_bulk(port.sent, port.sent_count);
	port.sent_count = 0;
}

static uint16_t receive(UNUSED void *queue, struct rte_mbuf **mbufs, uint16_t limit) {
	// An lcore may poll again before it answers. It then finds the ring empty, once.
	if (port.received == port.written && !port.is_answering)
		refill();
	port.is_answering = port.received < port.written;
	unsigned first = port.received, count = MIN(limit, port.written - first);
	if (count == 0 || rte_pktmbuf_alloc_bulk(port.mempool, mbufs, count) < 0)
		return 0;
	for (unsigned i = 0; i < count; i++) {
		size_t length = port.lengths[first + i];
		rte_memcpy(rte_pktmbuf_mtod(mbufs[i], char *), port.requests[first + i], length);
		mbuf_set_length(mbufs[i], length);
	}
	port.received += count;
	return (uint16_t)count;
}

static uint16_t transmit(UNUSED void *queue, struct rte_mbuf **mbufs, uint16_t count) {
	count = (uint16_t)MIN(count, TX_RING_MBUFS - port.sent_count);
	for (uint16_t i = 0; i < count; i++)
		port.sent[port.sent_count + i] = mbufs[i];
	port.sent_count += count;
	port.is_answering = false;
	return count;
}

#define WRAPPED(function) ((typeof(&(function)))dlsym(RTLD_NEXT, #function))

// The linker gives these two DPDK's names; see meson.build. Were they defined under those names,
// `tools/check layout` would take the data plane's calls of DPDK for calls of this file.
EXPORTED typeof(rte_eth_rx_queue_setup) wrap_rx_queue_setup;
EXPORTED typeof(rte_eth_dev_start) wrap_dev_start;

int wrap_rx_queue_setup(uint16_t port_id, uint16_t rx_queue_id, uint16_t nb_rx_desc,
			unsigned socket_id, const struct rte_eth_rxconf *rx_conf,
			struct rte_mempool *mb_pool) {
	if (port.mempool != NULL) {
		log_error("the feed serves one queue of one port");
		return -ENOTSUP;
	}
	port.mempool = mb_pool;
	return WRAPPED(rte_eth_rx_queue_setup)(port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf,
					       mb_pool);
}

int wrap_dev_start(uint16_t port_id) {
	const char *path = getenv("MEMLANE_FEED");
	struct error error;
	int status = path != NULL ? feed_connect(path, &error)
				  : error_set(&error, -EINVAL,
					      "set MEMLANE_FEED to the socket that gives orders");
	if (status < 0) {
		log_error("%s", error.text);
		return status;
	}
	status = WRAPPED(rte_eth_dev_start)(port_id);
	rte_eth_fp_ops[port_id].rx_pkt_burst = receive;
	rte_eth_fp_ops[port_id].tx_pkt_burst = transmit;
	return status;
}
