// SPDX-License-Identifier: MIT
// Copyright (c) 2026 The memlane authors

// memlane-load: `memlane bench` with DPDK linked in. memlane runs it for `--transport dpdk`, which
// is in transport.c, and for `echo`, whose server is here.
//
// The echo server does the least that a server could do for a get: it copies a ready reply over the
// request. Its rate is therefore the limit of the link and the driver. It serves one client.

#include "bench/bench.h"
#include "bench/dpdk/transport.h"
#include "common/base/log.h"

#include <signal.h>

// Checking for a signal takes a system call, so it is done only once in this many polls.
#define POLLS_PER_CHECK 4096

struct echo {
	struct port port;
	struct span reply;
	uint64_t answered;
	struct endpoint client;
	size_t header_bytes, frame_bytes;
	char frame[FLOW_FRAME_BYTES]; // the reply, with a request id of 0
};

// Builds the reply's frame anew if `request` is from another client. False if it is not UDP.
static bool address_reply(struct echo *echo, const struct rte_mbuf *request) {
	struct packet packet;
	if (packet_parse(mbuf_frame(request), &packet) != PACKET_UDP)
		return false;
	if (echo->frame_bytes > 0 && packet.source.port == echo->client.port &&
	    address_equal(&packet.source.address, &echo->client.address))
		return true;
	echo->client = packet.source;
	echo->header_bytes = packet_header_bytes(&packet.source);
	char *payload = echo->frame + echo->header_bytes;
	datagram_header_write(payload, (struct datagram_header){.total = 1});
	memcpy(payload + DATAGRAM_HEADER_BYTES, echo->reply.data, echo->reply.length);
	echo->frame_bytes = packet_seal(echo->frame, &packet.destination, &packet.source,
					DATAGRAM_HEADER_BYTES + echo->reply.length);
	return true;
}

// Overwrites a request with the reply. It keeps the request's id, and adds that to the checksum.
static void write_reply(const struct echo *echo, struct rte_mbuf *mbuf) {
	char *frame = rte_pktmbuf_mtod(mbuf, char *);
	uint16_t id;
	memcpy(&id, frame + echo->header_bytes, sizeof(id));
	rte_memcpy(frame, echo->frame, echo->frame_bytes);
	memcpy(frame + echo->header_bytes, &id, sizeof(id));
	packet_udp *udp = (packet_udp *)(frame + echo->header_bytes) - 1;
	uint16_t check = (uint16_t)~checksum_fold((uint64_t)(uint16_t)~udp->check + id);
	udp->check = check != 0 ? check : UINT16_MAX;
	mbuf_set_length(mbuf, echo->frame_bytes);
}

static void answer_burst(struct echo *echo) {
	struct rte_mbuf *burst[LOAD_BURST];
	uint16_t device = echo->port.queues[0].port_id, sent = 0;
	uint16_t count = rte_eth_rx_burst(device, 0, burst, LOAD_BURST);
	if (count == 0)
		return;
	if (address_reply(echo, burst[0])) {
		for (uint16_t i = 0; i < count; i++)
			write_reply(echo, burst[i]);
		sent = rte_eth_tx_burst(device, 0, burst, count);
	}
	if (sent < count)
		rte_pktmbuf_free_bulk(burst + sent, count - sent);
	echo->answered += sent;
}

// Answers every request with `reply`, until a signal or the end of --seconds.
static int run_echo_server(struct bench *bench, struct span reply, struct error *error) {
	const struct bench_settings *settings = &bench->settings;
	sigset_t stops;
	sigemptyset(&stops);
	sigaddset(&stops, SIGINT);
	sigaddset(&stops, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &stops, NULL);
	struct echo echo = {.reply = reply};
	int status = dpdk_port_open(&echo.port, &settings->dpdk, 1, &echo.client, 1, error);
	if (status < 0)
		return status;
	log_info("serving an echo");
	uint64_t duration_ms = (uint64_t)(settings->seconds * 1000), start_ms = clock_steady_ms();
	while ((duration_ms == 0 || clock_steady_ms() - start_ms < duration_ms) &&
	       sigtimedwait(&stops, NULL, &(struct timespec){0}) < 0)
		for (int i = 0; i < POLLS_PER_CHECK; i++)
			answer_burst(&echo);
	port_close(&echo.port);
	report_count(bench->report, "answered", echo.answered);
	return 0;
}

int main(int argc, char **argv) {
	static const struct dpdk_calls calls = {dpdk_transports_open, dpdk_count_replies,
						run_echo_server};
	return bench_main_with_dpdk(argc, argv, &calls);
}
