// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// A full link, played by DPDK's ring driver.

#include "rxtx.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>
#include <rte_eth_ring.h>

#define WIRE_FRAMES 4

struct wiring {
	struct rte_ring *wire;
	struct port port;
};

static int open_wiring(void **state) {
	static struct wiring wiring;
	struct error error;
	assert_int_equal(eal_start(&(struct eal_conf){0}, &error), 0);
	wiring.wire = rte_ring_create("wire", WIRE_FRAMES, SOCKET_ID_ANY, RING_F_EXACT_SZ);
	assert_true(rte_eth_from_ring(wiring.wire) >= 0);
	*state = &wiring;
	return port_open(&wiring.port, &(struct port_conf){.queue_count = 1}, &error);
}

static void send_replies(struct tx_buffer *buffer) {
	struct rte_mbuf *replies[BURST_FRAMES];
	assert_int_equal(rte_pktmbuf_alloc_bulk(buffer->rxq->queue.mempool, replies, BURST_FRAMES),
			 0);
	tx_buffer_flush(buffer, replies, BURST_FRAMES);
}

static void *take_from_wire(const struct wiring *wiring) {
	void *frame = NULL;
	assert_int_equal(rte_ring_dequeue(wiring->wire, &frame), 0);
	return frame;
}

static void the_kernels_frames_get_the_first_room(void **state) {
	struct wiring *wiring = *state;
	struct exception exception = {0};
	struct rxq rxq = {
		.queue = wiring->port.queues[0], .exception = &exception, .polls_exception = true};
	struct counters counters = {0};
	struct tx_buffer buffer = {.rxq = &rxq, .counters = &counters};
	send_replies(&buffer);

	struct rte_mbuf *segments[2];
	assert_int_equal(rte_pktmbuf_alloc_bulk(rxq.queue.mempool, segments, 2), 0);
	for (size_t i = 0; i < 2; i++)
		exception.unsent[exception.unsent_count++] = segments[i];
	for (size_t i = 0; i < WIRE_FRAMES; i++) {
		take_from_wire(wiring);
		send_replies(&buffer);
	}
	assert_ptr_equal(take_from_wire(wiring), segments[0]);
	assert_ptr_equal(take_from_wire(wiring), segments[1]);
	assert_int_equal(counters.named[COUNTER_udp_answered_dataplane], 2 * WIRE_FRAMES - 2);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_kernels_frames_get_the_first_room),
	};
	return cmocka_run_group_tests(tests, open_wiring, NULL);
}
